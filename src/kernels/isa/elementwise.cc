#include "kernels/elementwise.h"

#include "kernels/isa/fixed_point.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

struct Operands {
  F32 a, b, c;
  F32 alpha, beta, min, max;
  FunctionArguments arguments;  // A copy, or each store would have it read again.

  SLIPSTREAM_INLINE F32 bounded(F32 x) const { return clamp(x, min, max); }

  SLIPSTREAM_INLINE I32 whole_a() const { return round_to_int(a * alpha); }
  SLIPSTREAM_INLINE I32 whole_b() const { return round_to_int(b * beta); }
  SLIPSTREAM_INLINE I32 term(I32 x, int which) const {
    return fixed::rescale(x * (1 << kFixedSumBits), arguments.multipliers[which]);
  }
  SLIPSTREAM_INLINE F32 real(I32 steps) const { return bounded(to_float(steps)) * arguments.step; }
  SLIPSTREAM_INLINE F32 rescaled(I32 x) const { return real(fixed::rescale(x, arguments.multipliers[0])); }
};

SLIPSTREAM_INLINE F32 truth(I32 mask) { return as<F32>(mask & as<I32>(splat(1.0F))); }

SLIPSTREAM_INLINE Operands operands_with(const FunctionArguments& arguments) {
  return {
      F32{},    F32{}, F32{}, splat(arguments.alpha), splat(arguments.beta), splat(arguments.min), splat(arguments.max),
      arguments};
}

SLIPSTREAM_INLINE void store_results(Index count, float* out, auto evaluate) {
  // Two vectors at a time halve the loop's own cost, and give long formulas something to overlap with.
  Index i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const F32 first = evaluate(i), second = evaluate(i + kLanes);
    store(out + i, first);
    store(out + i + kLanes, second);
  }
  for (; i < count; i += kLanes) {
    const Index rest = least<Index>(count - i, kLanes);
    const F32 result = evaluate(i, rest);
    rest == kLanes ? store(out + i, result) : store(out + i, result, rest);
  }
}

template <int kArity, class Formula>
[[gnu::flatten]] void apply(const float* a, const float* b, const float* c, const FunctionArguments& arguments,
                            Index count, float* out) {
  leave_trail();
  Operands x = operands_with(arguments);
  store_results(count, out, [&](Index i, auto... rest) {
    x.a = load(a + i, rest...);
    if constexpr (kArity > 1) x.b = load(b + i, rest...);
    if constexpr (kArity > 2) x.c = load(c + i, rest...);
    return Formula{}(x);
  });
}

template <int kArity, class Formula>
ElementwiseKernel kernel(Formula) {
  return apply<kArity, Formula>;
}

template <class Formula>
[[gnu::flatten]] void apply_with_row_values(const RowValuesCall& given, const FunctionArguments& arguments) {
  const RowValuesCall call = given;
  Operands x = operands_with(arguments);
  const auto pass = [&](F32& value, F32& element) {
    for (Index row = 0; row < call.count; ++row) {
      value = splat(call.values[row * call.value_step]);
      store_results(call.columns, call.out + row * call.out_step, [&](Index i, auto... rest) {
        element = load(call.rows + row * call.row_step + i, rest...);
        return Formula{}(x);
      });
    }
  };
  call.value_is_first ? pass(x.a, x.b) : pass(x.b, x.a);
}

template <Function kFunction, class Formula>
RowValuesKernel row_values_kernel(Formula) {
  if constexpr (kFunction >= Function::add && kFunction <= Function::squared_difference)
    return apply_with_row_values<Formula>;
  return nullptr;
}

// For functions that are rare in models and hard to get right over their whole range.
template <class Scalar>
SLIPSTREAM_INLINE F32 by_lane(const Operands& x, Scalar scalar) {
  F32 result = {};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = scalar(x.a[lane], x.b[lane]);
  return result;
}

// Replaces the lanes of `usual` that are marked, of which there are mostly none.
template <class Scalar>
SLIPSTREAM_INLINE F32 unless_marked(F32 usual, I32 marks, const Operands& x, Scalar scalar) {
  if (all_lanes(~marks)) return usual;
  return marks ? by_lane(x, scalar) : usual;
}

template <int kQuarters>
SLIPSTREAM_INLINE F32 sine(const Operands& x) {
  return unless_marked(sine_within_reach<kQuarters>(x.a), abs(x.a) > kSineReach, x,
                       [](float a, float) { return kQuarters == 0 ? __builtin_sinf(a) : __builtin_cosf(a); });
}

SLIPSTREAM_INLINE F32 power(const Operands& x) {
  const F32 usual = ((x.a > 0) & (x.a < kInfinity)) ? power_within_range(x.a, x.b) : splat(__builtin_nanf(""));
  const F32 result = ((as<I32>(x.a) == 0) & (x.b > 0)) ? F32{} : usual;  // Rectifiers make many zeros.
  return unless_marked(result, is_nan(result), x, [](float a, float b) { return __builtin_powf(a, b); });
}

SLIPSTREAM_INLINE F32 round_up_from_half(F32 x) {
  const F32 nearest = round_even(x);
  return x - nearest == 0.5F ? nearest + 1.0F : nearest;
}

SLIPSTREAM_INLINE F32 nearest_half(F32 x) {
  Half halves[kLanes];
  store(halves, x);
  return load(halves);
}

// A quotient that only rounds up to a whole number must not count as that, so it takes doubles.
SLIPSTREAM_INLINE double whole_quotient(float a, float b) { return __builtin_floor(double{a} / b); }

// It has the divisor's sign.
SLIPSTREAM_INLINE float floor_remainder(float a, float b) {
  const double times = whole_quotient(a, b), rest = a - times * b;
  if (__builtin_fabs(times) < 0x1p28 && !__builtin_isnan(rest))
    return static_cast<float>(rest);  // The product was exact.
  const float cut = __builtin_fmodf(a, b);
  return cut != 0 && (cut < 0) != (b < 0) ? cut + b : cut;
}

ElementwiseKernel kernel_for(Function function) {
  switch (function) {
#define SLIPSTREAM_FUNCTION(name, arity, cycles, ...) \
  case Function::name:                                \
    return kernel<arity>([](const Operands& x) SLIPSTREAM_INLINE_LAMBDA { return __VA_ARGS__; });
#include "kernels/functions.inc"
  }
  return nullptr;
}

RowValuesKernel row_values_kernel_for(Function function) {
  switch (function) {
#define SLIPSTREAM_FUNCTION(name, arity, cycles, ...) \
  case Function::name:                                \
    return row_values_kernel<Function::name>([](const Operands& x) { return __VA_ARGS__; });
#include "kernels/functions.inc"
  }
  return nullptr;
}

}  // namespace

extern const ElementwiseKernels elementwise_kernels = {kernel_for, row_values_kernel_for};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
