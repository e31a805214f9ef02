// Elementwise operators and reductions.
#include "backends/nnapi/lowering.h"
#include "graph/quantized.h"

namespace slipstream::nnapi_backend {
namespace {

using ops::Binary;
using ops::Unary;

template <class Kind>
struct Counterpart {
  Kind kind;
  Code code;
};

template <class Kind, size_t kCount>
Code counterpart(const Counterpart<Kind> (&table)[kCount], Kind kind) {
  for (const Counterpart<Kind>& row : table) {
    if (row.kind == kind) return row.code;
  }
  fail("NNAPI has no such operation");
}

void express(Lowering& l, const ops::Clamp& op) {
  constexpr Counterpart<ops::Clamp> kClamps[] = {
      {{.min = 0}, Code::relu}, {{-1, 1}, Code::relu1}, {{0, 6}, Code::relu6}};
  l.emit(counterpart(kClamps, op), {l.in()}, {l.out()});
}

// As 1 - 2 sin(x / 2)^2, since shifting x by a quarter turn would round it.
void lower_cosine(Lowering& l, OperandId x) {
  const Dims shape = l.shape(x);
  const OperandId none = l.activation({});
  const OperandId sine = l.apply(Code::sin, {l.apply(Code::mul, {x, l.one_real(0.5F, x), none}, shape)}, shape);
  const OperandId square = l.apply(Code::mul, {sine, sine, none}, shape);
  l.emit(Code::sub, {l.one_real(1, x), l.apply(Code::add, {square, square, none}, shape), none}, {l.out()});
}

void express(Lowering& l, const Unary& op) {
  constexpr Counterpart<Unary::Kind> kFunctions[] = {
      {Unary::abs, Code::abs},
      {Unary::neg, Code::neg},
      {Unary::sqrt, Code::sqrt},
      {Unary::rsqrt, Code::rsqrt},
      {Unary::exp, Code::exp},
      {Unary::log, Code::log},
      {Unary::sin, Code::sin},
      {Unary::floor, Code::floor},
      {Unary::logistic, Code::logistic},
      {Unary::tanh, Code::tanh},
      {Unary::hard_swish, Code::hard_swish},
      {Unary::logical_not, Code::logical_not},
  };
  const OperandId x = l.in();
  switch (op.kind) {
    case Unary::cos:
      return lower_cosine(l, x);
    case Unary::square:
      return l.emit(Code::mul, {x, x, l.activation({})}, {l.out()});
    case Unary::elu:
      return l.emit(Code::elu, {x, l.real(1, x)}, {l.out()});
    case Unary::leaky_relu:
      return l.emit(Code::prelu, {x, l.one_real(op.alpha, x)}, {l.out()});
    default:
      return l.emit(counterpart(kFunctions, op.kind), {x}, {l.out()});
  }
}

void lower_squared_difference(Lowering& l) {
  const DType type = l.input().type;
  if (l.has_extensions() && type == DType::f32) {
    return l.emit(Code::squared_difference_ex, {l.in(0), l.in(1)}, {l.out()});
  }
  require(!is_narrow_integer(type), "the difference has no scale");
  const OperandId none = l.activation({});
  const OperandId difference = l.apply(Code::sub, {l.in(0), l.in(1), none}, l.output().shape);
  l.emit(Code::mul, {difference, difference, none}, {l.out()});
}

void express(Lowering& l, const Binary& op) {
  constexpr Counterpart<Binary::Kind> kOperators[] = {
      {Binary::add, Code::add},
      {Binary::sub, Code::sub},
      {Binary::mul, Code::mul},
      {Binary::div, Code::div},
      {Binary::min, Code::minimum},
      {Binary::max, Code::maximum},
      {Binary::pow, Code::pow},
      {Binary::prelu, Code::prelu},
      {Binary::bitwise_and, Code::logical_and},
      {Binary::bitwise_or, Code::logical_or},
  };
  const bool is_integer = l.input().type == DType::i32;
  const bool can_fuse = op.kind <= Binary::div;
  require((can_fuse && !is_integer) || op.activation == ops::Clamp{}, "NNAPI cannot fuse an activation here");
  require(op.kind != Binary::div || !is_integer, "NNAPI rounds integer quotients down, not towards zero");
  if (op.kind == Binary::squared_difference) return lower_squared_difference(l);
  OperandIds inputs = {l.in(0), l.in(1)};
  if (can_fuse) inputs.push_back(l.activation(op.activation));
  l.emit(counterpart(kOperators, op.kind), inputs, {l.out()});
}

void express(Lowering& l, const ops::Compare& op) {
  constexpr Code kByKind[] = {Code::equal,      Code::not_equal, Code::less,
                              Code::less_equal, Code::greater,   Code::greater_equal};
  l.emit(kByKind[op.kind], {l.in(0), l.in(1)}, {l.out()});
}

void express(Lowering& l, const ops::Cast& /*op*/) {
  require(l.input().type != DType::i32 || l.output().type != DType::u8, "NNAPI's CAST saturates, and does not wrap");
  l.emit(Code::cast, {l.in()}, {l.out()});
}

void express(Lowering& l, const ops::Convert& /*op*/) {
  const bool from_float = is_floating(l.input().type), to_float = is_floating(l.output().type);
  if (from_float) return l.emit(to_float ? Code::cast : Code::quantize, {l.in()}, {l.out()});
  if (to_float) return l.emit(Code::dequantize, {l.in()}, {l.out()});
  l.emit(Code::quantize, {l.real_in(0)}, {l.out()});
}

void express(Lowering& l, const ops::Reduce& op) {
  using ops::Reduce;
  constexpr Counterpart<Reduce::Kind> kReductions[] = {
      {Reduce::sum, Code::reduce_sum}, {Reduce::mean, Code::mean},      {Reduce::product, Code::reduce_prod},
      {Reduce::min, Code::reduce_min}, {Reduce::max, Code::reduce_max}, {Reduce::any, Code::reduce_any},
  };
  const Tensor& x = l.input();
  require(op.kind != Reduce::mean || is_floating(x.type) || is_quantized(x), "NNAPI has no mean of plain integers");
  Dims axes;
  for (int axis = 0; axis < x.shape.size(); ++axis) {
    if ((op.axes >> axis & 1) != 0) axes.push_back(axis);
  }
  require(!axes.empty(), "it reduces no axis");
  const OperandId keep_dims = op.kind == Reduce::mean ? l.integer(op.keep_dims ? 1 : 0) : l.flag(op.keep_dims);
  l.emit(counterpart(kReductions, op.kind), {l.in(), l.integers(axes), keep_dims}, {l.out()});
}

void express(Lowering& l, const ops::ArgReduce& op) {
  l.emit(op.kind == ops::ArgReduce::max ? Code::argmax : Code::argmin, {l.in(), l.integer(op.axis)}, {l.out()});
}

void express(Lowering& l, const ops::TopK& /*op*/) {
  l.emit(Code::topk_v2, {l.in(), l.integer(l.output().shape.back())}, {l.out(0), l.out(1)});
}

void express(Lowering& l, const ops::Softmax& op) {
  require(op.beta > 0, "NNAPI needs a positive beta");
  OperandIds inputs = {l.in(), l.real(op.beta, l.in())};
  if (op.log) inputs.push_back(l.integer(-1));
  l.emit(op.log ? Code::log_softmax : Code::softmax, inputs, {l.out()});
}

void express(Lowering& l, const ops::Normalize& op) {
  require(op.kind == ops::Normalize::l2 && !l.node().has_input(1) && !l.node().has_input(2),
          "NNAPI has no such operation");
  l.emit(Code::l2_normalization, {l.in()}, {l.out()});
}

void express(Lowering& l, const ops::LocalResponseNorm& op) {
  const OperandId x = l.in();
  require(op.bias != 0, "NNAPI needs a bias other than 0");
  l.emit(Code::local_response_normalization,
         {x, l.integer(op.radius), l.real(op.bias, x), l.real(op.alpha, x), l.real(op.beta, x)}, {l.out()});
}

constexpr Rule kArithmeticRules[] = {
    rule<ops::Clamp, express>(),   rule<Unary, express>(),          rule<Binary, express>(),
    rule<ops::Compare, express>(), rule<ops::Cast, express>(),      rule<ops::Convert, express>(),
    rule<ops::Reduce, express>(),  rule<ops::ArgReduce, express>(), rule<ops::TopK, express>(),
    rule<ops::Softmax, express>(), rule<ops::Normalize, express>(), rule<ops::LocalResponseNorm, express>(),
};

}  // namespace

std::span<const Rule> arithmetic_rules() { return kArithmeticRules; }

}  // namespace slipstream::nnapi_backend
