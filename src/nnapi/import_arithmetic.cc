// Elementwise operations and reductions.
#include <utility>

#include "nnapi/import.h"

namespace slipstream::nnapi {
namespace {

using ops::Binary;
using ops::Compare;
using ops::Reduce;
using ops::Unary;

template <Unary::Kind kKind>
void unary(Import& m) {
  m.give(Unary{kKind}, {m.in()});
}

void rectify(Import& m) {
  const float unbounded = ops::Clamp{}.max;
  const float max = m.code() == Code::relu ? unbounded : m.code() == Code::relu6 ? 6 : 1;
  m.give(ops::Clamp{m.code() == Code::relu1 ? -1.F : 0.F, max}, {m.in()});
}

void elu(Import& m) {
  const TensorId y = m.apply(Unary{Unary::elu}, {m.in()});
  m.give(m.real(1) == 1 ? y : m.apply(Unary{Unary::leaky_relu, m.real(1)}, {y}));
}

template <Binary::Kind kKind>
void binary(Import& m) {
  const bool is_integer = m.result().type == DType::i32;
  const ops::Clamp activation = m.activation(2);
  require(!is_integer || activation == ops::Clamp{}, "integers take no activation");
  m.give(Binary{kKind == Binary::div && is_integer ? Binary::floor_div : kKind, activation}, {m.in(0), m.in(1)});
}

template <Binary::Kind kKind>
void extreme(Import& m) {
  m.give(Binary{kKind}, {m.converted(m.in(0), m.result()), m.converted(m.in(1), m.result())});
}

template <Compare::Kind kKind>
void compare(Import& m) {
  m.give(Compare{kKind}, {m.in(0), m.in(1)});
}

void choose(Import& m) {
  const TensorId condition = m.in(0), a = m.converted(m.in(1), m.result()), b = m.converted(m.in(2), m.result());
  require(m.shape(condition) == m.shape(a) && m.shape(a) == m.shape(b), "the inputs must have one shape");
  m.give(ops::Select{}, {condition, a, b});
}

void cast(Import& m) {
  TensorId x = m.in();
  if (m.declared(0).type == m.declared_output().type) return m.give(ops::Bitcast{}, {x});
  if (m.result().type == DType::u8) x = m.apply(ops::Clamp{0, UINT8_MAX}, {m.apply(ops::Cast{}, {x}, {DType::f32})});
  if (m.declared_output().type == nn::Type::tensor_float16) x = m.apply(ops::Cast{}, {x}, {DType::f16});
  m.give(ops::Cast{}, {x});
}

void convert(Import& m) {
  const TensorId x = m.in();
  const bool is_weights = m.code() == Code::dequantize && m[x].constant;
  m.give(is_weights ? m.widened(x) : m.apply(ops::Convert{}, {x}, m.result()));
}

template <Reduce::Kind kKind>
void reduce(Import& m) {
  m.give(Reduce{kKind, kKind == Reduce::mean ? m.integer(2) > 0 : m.flag(2)}, {m.in(0), m.in(1)});
}

template <ops::ArgReduce::Kind kKind>
void arg_reduce(Import& m) {
  m.give(ops::ArgReduce{kKind}, {m.in(), m.integers({m.integer(1)})});
}

void top_k(Import& m) {
  const auto results = m.apply_many(ops::TopK{}, {m.in(), m.integers({m.positive(1)})}, {m.result(0), m.result(1)});
  m.give(results[0], 0);
  m.give(results[1], 1);
}

// The graph's operators work along the last axis, so another is swapped with it.
void along_axis(Import& m, const Op& op, std::vector<TensorId> inputs, size_t axis_position) {
  const int rank = m.shape(inputs[0]).size(), axis = normalized_axis(m.integer(axis_position, -1), rank);
  if (axis == rank - 1) return m.give(op, std::move(inputs));
  ops::Transpose swap;
  for (int i = 0; i < rank; ++i) swap.permutation.push_back(i);
  std::swap(swap.permutation[axis], swap.permutation.back());
  inputs[0] = m.apply(swap, {inputs[0]});
  m.give(swap, {m.apply(op, std::move(inputs), m.result())});
}

void softmax(Import& m) {
  const float beta = m.real(1);
  require(beta > 0, "beta must be positive");
  if (m.code() == Code::softmax) return along_axis(m, ops::Softmax{beta}, {m.in()}, 2);
  const TensorId x = beta == 1 ? m.in() : m.apply(Binary{Binary::mul}, {m.in(), m.constant(DType::f32, {1}, &beta)});
  along_axis(m, ops::Softmax{.log = true}, {x}, 2);
}

void l2_normalization(Import& m) {
  along_axis(m, ops::Normalize{ops::Normalize::l2, 1e-6F}, {m.in(), kNoTensor, kNoTensor}, 1);
}

void local_response_normalization(Import& m) {
  require(m.integer(1) >= 0, "the radius is negative");
  along_axis(m, ops::LocalResponseNorm{m.integer(1), m.real(2), m.real(3), m.real(4)}, {m.in()}, 5);
}

constexpr Rule kArithmeticRules[] = {
    {Code::abs, unary<Unary::abs>},
    {Code::neg, unary<Unary::neg>},
    {Code::exp, unary<Unary::exp>},
    {Code::log, unary<Unary::log>},
    {Code::sin, unary<Unary::sin>},
    {Code::sqrt, unary<Unary::sqrt>},
    {Code::rsqrt, unary<Unary::rsqrt>},
    {Code::floor, unary<Unary::floor>},
    {Code::logistic, unary<Unary::logistic>},
    {Code::tanh, unary<Unary::tanh>},
    {Code::hard_swish, unary<Unary::hard_swish>},
    {Code::logical_not, unary<Unary::logical_not>},
    {Code::relu, rectify},
    {Code::relu1, rectify},
    {Code::relu6, rectify},
    {Code::elu, elu},
    {Code::add, binary<Binary::add>},
    {Code::sub, binary<Binary::sub>},
    {Code::mul, binary<Binary::mul>},
    {Code::div, binary<Binary::div>},
    {Code::pow, binary<Binary::pow>},
    {Code::prelu, binary<Binary::prelu>},
    {Code::logical_and, binary<Binary::bitwise_and>},
    {Code::logical_or, binary<Binary::bitwise_or>},
    {Code::squared_difference_ex, binary<Binary::squared_difference>},
    {Code::maximum, extreme<Binary::max>},
    {Code::minimum, extreme<Binary::min>},
    {Code::equal, compare<Compare::equal>},
    {Code::not_equal, compare<Compare::not_equal>},
    {Code::less, compare<Compare::less>},
    {Code::less_equal, compare<Compare::less_equal>},
    {Code::greater, compare<Compare::greater>},
    {Code::greater_equal, compare<Compare::greater_equal>},
    {Code::select, choose},
    {Code::cast, cast},
    {Code::quantize, convert},
    {Code::dequantize, convert},
    {Code::mean, reduce<Reduce::mean>},
    {Code::reduce_sum, reduce<Reduce::sum>},
    {Code::reduce_prod, reduce<Reduce::product>},
    {Code::reduce_max, reduce<Reduce::max>},
    {Code::reduce_min, reduce<Reduce::min>},
    {Code::reduce_any, reduce<Reduce::any>},
    {Code::argmax, arg_reduce<ops::ArgReduce::max>},
    {Code::argmin, arg_reduce<ops::ArgReduce::min>},
    {Code::topk_v2, top_k},
    {Code::softmax, softmax},
    {Code::log_softmax, softmax},
    {Code::l2_normalization, l2_normalization},
    {Code::local_response_normalization, local_response_normalization},
};

}  // namespace

std::span<const Rule> arithmetic_rules() { return kArithmeticRules; }

}  // namespace slipstream::nnapi
