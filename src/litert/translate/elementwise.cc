// Activations, arithmetic, comparisons and conversions.
#include <algorithm>
#include <cmath>

#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::Binary;
using ops::Compare;
using ops::Unary;

// Every operand has the output's type, which is one of `types`.
void check_uniform(const Translation& t, size_t inputs, std::initializer_list<DType> types) {
  t.expect(inputs);
  t.allow(t.out(), types);
  for (size_t i = 0; i < inputs; ++i) t.same_type(t.in(i), t.out());
}

// All operands are quantised, or none is.
void check_scales(const Translation& t, bool must_be_quantized) {
  std::vector<TensorId> operands(t.host.inputs.begin(), t.host.inputs.end());
  operands.push_back(t.out());
  const auto quantized = [&](TensorId id) { return is_quantized(t.graph[id]); };
  if (!must_be_quantized && std::none_of(operands.begin(), operands.end(), quantized)) return;
  for (const TensorId id : operands) t.quantized_if_narrow(id);
}

// For kernels that work on the stored numbers, whatever the quantisation says.
void emit_on_stored(Translation& t, const Op& op) {
  std::vector<TensorId> inputs;
  for (const TensorId id : t.host.inputs) inputs.push_back(t.relabeled(id, {}));
  if (!is_quantized(t.output())) return t.emit(op, inputs, {t.out()});
  const TensorId result = t.temporary(t.output().type);
  t.emit(op, inputs, {result});
  t.emit(ops::Bitcast{}, {result}, {t.out()});
}

void activation(Translation& t, const Op& op) {
  check_uniform(t, 1, {f32, f16, i8, u8, i16});
  check_scales(t, true);
  t.emit(op);
}

template <Unary::Kind kKind>
void real_function(Translation& t) {
  activation(t, Unary{kKind});
}

template <Unary::Kind kKind>
void signed_function(Translation& t) {
  check_uniform(t, 1, {f32, f16, f64, i8, i16, i32, i64});
  if (kKind == Unary::neg) return emit_on_stored(t, Unary{kKind});
  check_scales(t, false);
  t.emit(Unary{kKind});
}

void leaky_relu(Translation& t) { activation(t, Unary{Unary::leaky_relu, t.params<abi::FactorParams>().factor}); }

void gelu(Translation& t) {
  activation(t, Unary{t.params<abi::FlagParams>().set != 0 ? Unary::gelu_tanh : Unary::gelu});
}

void logical_not(Translation& t) {
  check_uniform(t, 1, {boolean});
  t.emit(Unary{Unary::logical_not});
}

template <Unary::Kind kKind>
void complex_part(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {complex64});
  t.allow(t.out(), {f32});
  t.emit(Unary{kKind});
}

template <Binary::Kind kKind>
void arithmetic(Translation& t) {
  if (kKind == Binary::mul && t.output().type == complex64) {
    check_uniform(t, 2, {complex64});
    return t.emit(Binary{kKind});
  }
  check_uniform(t, 2, {f32, f16, i8, u8, i16, i32, u32, i64});
  check_scales(t, bit_width(t.output().type) == 8 || kKind == Binary::div);
  const bool has_params = t.host.params != nullptr;
  t.emit(Binary{kKind, has_params ? fused_clamp(t.params<abi::ActivationParams>().activation) : ops::Clamp{}});
}

template <Binary::Kind kKind>
void real_binary(Translation& t) {
  check_uniform(t, 2, {f32, f16, f64, i8, u8, i16, i32});
  check_scales(t, true);
  t.emit(Binary{kKind});
}

template <Binary::Kind kKind>
void float_binary(Translation& t) {
  check_uniform(t, 2, {f32, f16, f64});
  t.emit(Binary{kKind});
}

// LiteRT picks among the stored numbers.
template <Binary::Kind kKind>
void extreme(Translation& t) {
  check_uniform(t, 2, {f32, f16, i8, u8, i16, i32, i64});
  if (is_quantized(t.output())) t.quantized_if_narrow(t.out());
  const TensorId a = t.relabeled(t.in(0), t.output().quantization);
  const TensorId b = t.relabeled(t.in(1), t.output().quantization);
  t.emit(Binary{kKind}, {a, b}, {t.out()});
}

template <Binary::Kind kKind>
void floor_division(Translation& t) {
  check_uniform(t, 2, {f32, i8, i16, i32, i64});
  emit_on_stored(t, Binary{kKind});
}

template <Binary::Kind kKind>
void bitwise(Translation& t) {
  check_uniform(t, 2, {i8, u8, i16, u16, i32, u32});
  emit_on_stored(t, Binary{kKind});
}

template <Binary::Kind kKind>
void logical(Translation& t) {
  check_uniform(t, 2, {boolean});
  t.emit(Binary{kKind});
}

void add_n(Translation& t) {
  const size_t count = std::max<size_t>(t.host.inputs.size(), 2);
  check_uniform(t, count, {f32, i32});
  TensorId sum = t.in(0);
  for (size_t i = 1; i < count; ++i) {
    const TensorId next = i + 1 == count ? t.out() : t.temporary(t.output().type);
    t.emit(Binary{Binary::add}, {sum, t.in(i)}, {next});
    sum = next;
  }
}

template <Compare::Kind kKind>
void compare(Translation& t) {
  t.expect(2);
  t.allow(t.in(0), {f32, f16, i8, u8, i16, i32, i64, boolean});
  t.same_type(t.in(0), t.in(1));
  t.allow(t.out(), {boolean});
  check_scales(t, false);
  // Some of LiteRT's 16-bit comparisons read the scales, and some do not.
  require(t.input(0).type != i16 || t.input(0).quantization == t.input(1).quantization, "its inputs' scales differ");
  t.emit(Compare{kKind});
}

template <bool kConditionPicksRows>
void select(Translation& t) {
  t.expect(3);
  t.allow(t.in(0), {boolean});
  t.whole_bytes(t.out());
  t.same_type(t.in(1), t.out());
  t.same_type(t.in(2), t.out());
  const TensorId a = t.relabeled(t.in(1), t.output().quantization);
  const TensorId b = t.relabeled(t.in(2), t.output().quantization);
  t.emit(ops::Select{kConditionPicksRows}, {t.in(0), a, b}, {t.out()});
}

void cast(Translation& t) {
  t.expect(1);
  t.whole_bytes(t.out());
  require(t.input().type != u64 && t.output().type != u64, "uint64 cannot be cast");
  t.emit(ops::Cast{});
}

// The integer side of a conversion, which alone among activations may have a scale for each channel.
void check_converted(const Translation& t, TensorId id) {
  const Quantization& quantization = t.graph[id].quantization;
  if (!quantization.varying) {
    require(quantization.scale > 0 && std::isfinite(quantization.scale), "tensor ", id,
            " needs a finite, positive scale, not ", quantization.scale);
    return t.quantized_if_narrow(id);
  }
  for (Index i = 0; i < quantization.scale_count(); ++i) {
    const float scale = quantization.scale_at(i);
    require(scale > 0 && std::isfinite(scale), "tensor ", id, " needs finite, positive scales, not ", scale);
  }
}

void quantize(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {f32, i8, u8, i16, i32});
  t.allow(t.out(), {i4, i8, u8, i16, i32});
  if (t.input().type != f32) check_converted(t, t.in());
  check_converted(t, t.out());
  t.emit(ops::Convert{});
}

void dequantize(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {f16, i2, i4, i8, u8, i16});
  t.allow(t.out(), {f32});
  if (t.input().type != f16) check_converted(t, t.in());
  t.emit(ops::Convert{});
}

void fake_quant(Translation& t) {
  check_uniform(t, 1, {f32});
  const auto& params = t.params<abi::FakeQuantParams>();
  require(params.narrow_range == 0, "a narrow range is for weights only");
  require(params.num_bits >= 1 && params.num_bits <= 16, "it rounds to ", params.num_bits, " bits, not 1 to 16");
  require(params.min < params.max && std::isfinite(params.max - params.min), "its range is empty or infinite");
  t.emit(ops::FakeQuant{params.min, params.max, params.num_bits});
}

void bucketize(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {f32, f64, i32, i64});
  t.allow(t.out(), {i32});
  const auto& params = t.params<abi::BucketizeParams>();
  require(params.count == 0 || (params.count > 0 && params.boundaries != nullptr), "its boundaries are missing");
  const TensorId boundaries = t.graph.add_constant(f32, {params.count}, params.boundaries);
  const float* values = t.graph[boundaries].constant->as<float>();
  require(std::is_sorted(values, values + params.count), "its boundaries are not sorted");
  t.emit(ops::Bucketize{}, {t.in(), boundaries}, {t.out()});
}

constexpr Rule kElementwiseRules[] = {
    {"RELU", 3, [](Translation& t) { activation(t, ops::Clamp{.min = 0}); }},
    {"RELU6", 3,
     [](Translation& t) {
       activation(t, ops::Clamp{0, 6});
     }},
    {"RELU_N1_TO_1", 1,
     [](Translation& t) {
       activation(t, ops::Clamp{-1, 1});
     }},
    {"RELU_0_TO_1", 1,
     [](Translation& t) {
       activation(t, ops::Clamp{0, 1});
     }},
    {"LEAKY_RELU", 2, leaky_relu},
    {"GELU", 3, gelu},
    {"ELU", 1, real_function<Unary::elu>},
    {"HARD_SWISH", 1, real_function<Unary::hard_swish>},
    {"LOGISTIC", 3, real_function<Unary::logistic>},
    {"TANH", 3, real_function<Unary::tanh>},
    {"EXP", 2, real_function<Unary::exp>},
    {"LOG", 2, real_function<Unary::log>},
    {"SQRT", 2, real_function<Unary::sqrt>},
    {"RSQRT", 3, real_function<Unary::rsqrt>},
    {"SQUARE", 1, real_function<Unary::square>},
    {"SIN", 2, real_function<Unary::sin>},
    {"COS", 2, real_function<Unary::cos>},
    {"FLOOR", 1, real_function<Unary::floor>},
    {"CEIL", 1, real_function<Unary::ceil>},
    {"ROUND", 1, real_function<Unary::round>},
    {"ABS", 5, signed_function<Unary::abs>},
    {"NEG", 1, signed_function<Unary::neg>},
    {"SIGN", 2, signed_function<Unary::sign>},
    {"LOGICAL_NOT", 1, logical_not},
    {"REAL", 1, complex_part<Unary::real>},
    {"IMAG", 1, complex_part<Unary::imag>},
    {"COMPLEX_ABS", 1, complex_part<Unary::complex_abs>},
    {"ADD", 6, arithmetic<Binary::add>},
    {"SUB", 5, arithmetic<Binary::sub>},
    {"MUL", 8, arithmetic<Binary::mul>},
    {"DIV", 2, arithmetic<Binary::div>},
    {"ADD_N", 1, add_n},
    {"MAXIMUM", 4, extreme<Binary::max>},
    {"MINIMUM", 4, extreme<Binary::min>},
    {"POW", 1, real_binary<Binary::pow>},
    {"PRELU", 1, real_binary<Binary::prelu>},
    {"SQUARED_DIFFERENCE", 2, real_binary<Binary::squared_difference>},
    {"SquaredDifference", 1, real_binary<Binary::squared_difference>, Rule::custom},
    {"ATAN2", 1, float_binary<Binary::atan2>},
    {"FLOOR_DIV", 3, floor_division<Binary::floor_div>},
    {"FLOOR_MOD", 2, floor_division<Binary::floor_mod>},
    {"BITWISE_XOR", 1, bitwise<Binary::bitwise_xor>},
    {"RIGHT_SHIFT", 1, bitwise<Binary::shift_right>},
    {"LOGICAL_AND", 1, logical<Binary::bitwise_and>},
    {"LOGICAL_OR", 1, logical<Binary::bitwise_or>},
    {"EQUAL", 5, compare<Compare::equal>},
    {"NOT_EQUAL", 4, compare<Compare::not_equal>},
    {"LESS", 3, compare<Compare::less>},
    {"LESS_EQUAL", 2, compare<Compare::less_equal>},
    {"GREATER", 2, compare<Compare::greater>},
    {"GREATER_EQUAL", 3, compare<Compare::greater_equal>},
    {"SELECT", 4, select<true>},
    {"SELECT_V2", 2, select<false>},
    {"CAST", 9, cast},
    {"QUANTIZE", 6, quantize},
    {"DEQUANTIZE", 9, dequantize},
    {"FAKE_QUANT", 2, fake_quant},
    {"BUCKETIZE", 1, bucketize},
};

}  // namespace

std::span<const Rule> elementwise_rules() { return kElementwiseRules; }

}  // namespace slipstream::litert
