#include "kernels/elementwise.h"

#include "kernels/isa/fixed_point.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

struct Operands {
  F32 a, b, c;
  F32 alpha, beta, min, max;
  const FunctionArguments& arguments;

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

template <int kArity, class Formula>
[[gnu::flatten]] void apply(const float* a, const float* b, const float* c, const FunctionArguments& arguments,
                            Index count, float* out) {
  Operands x{
      {}, {}, {}, splat(arguments.alpha), splat(arguments.beta), splat(arguments.min), splat(arguments.max), arguments};
  const auto evaluate = [&](Index i, auto... rest) {
    x.a = load(a + i, rest...);
    if constexpr (kArity > 1) x.b = load(b + i, rest...);
    if constexpr (kArity > 2) x.c = load(c + i, rest...);
    return Formula{}(x);
  };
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
ElementwiseKernel kernel(Formula) {
  return apply<kArity, Formula>;
}

// For functions that are rare in models and hard to get right over their whole range.
template <class Scalar>
SLIPSTREAM_INLINE F32 by_lane(const Operands& x, Scalar scalar) {
  F32 result = {};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = scalar(x.a[lane], x.b[lane]);
  return result;
}

#define SLIPSTREAM_FUNCTION(name, arity, ...) \
  case Function::name:                        \
    return kernel<arity>([](const Operands& x) { return __VA_ARGS__; })

ElementwiseKernel kernel_for(Function function) {
  switch (function) {
    SLIPSTREAM_FUNCTION(clamp, 1, x.bounded(x.a));
    SLIPSTREAM_FUNCTION(abs, 1, abs(x.a));
    SLIPSTREAM_FUNCTION(neg, 1, -x.a);
    SLIPSTREAM_FUNCTION(sign, 1, truth(x.a > 0) - truth(x.a < 0));
    SLIPSTREAM_FUNCTION(square, 1, x.a * x.a);
    SLIPSTREAM_FUNCTION(sqrt, 1, sqrt(x.a));
    SLIPSTREAM_FUNCTION(rsqrt, 1, 1.0F / sqrt(x.a));
    SLIPSTREAM_FUNCTION(exp, 1, exp(x.a));
    SLIPSTREAM_FUNCTION(log, 1, log(x.a));
    SLIPSTREAM_FUNCTION(sin, 1, by_lane(x, [](float a, float) { return __builtin_sinf(a); }));
    SLIPSTREAM_FUNCTION(cos, 1, by_lane(x, [](float a, float) { return __builtin_cosf(a); }));
    SLIPSTREAM_FUNCTION(floor, 1, floor(x.a));
    SLIPSTREAM_FUNCTION(ceil, 1, -floor(-x.a));
    SLIPSTREAM_FUNCTION(round, 1, round_even(x.a));
    SLIPSTREAM_FUNCTION(logistic, 1, logistic(x.a));
    SLIPSTREAM_FUNCTION(silu, 1, silu(x.a));
    SLIPSTREAM_FUNCTION(tanh, 1, tanh(x.a));
    SLIPSTREAM_FUNCTION(elu, 1, x.a < 0 ? expm1_within_range(clamp(x.a, splat(-80.0F), F32{})) : x.a);
    SLIPSTREAM_FUNCTION(gelu, 1, gelu(x.a));
    SLIPSTREAM_FUNCTION(gelu_tanh, 1, gelu_tanh(x.a));
    SLIPSTREAM_FUNCTION(hard_swish, 1, hard_swish(x.a));
    SLIPSTREAM_FUNCTION(logical_not, 1, truth(x.a == 0));
    SLIPSTREAM_FUNCTION(is_nonzero, 1, truth(x.a != 0));
    SLIPSTREAM_FUNCTION(leaky_relu, 1, prelu(x.a, x.alpha));
    SLIPSTREAM_FUNCTION(requantize, 1, round_even(x.bounded(x.a * x.alpha)) * x.beta);
    SLIPSTREAM_FUNCTION(add, 2, x.bounded(x.a + x.b));
    SLIPSTREAM_FUNCTION(sub, 2, x.bounded(x.a - x.b));
    SLIPSTREAM_FUNCTION(mul, 2, x.bounded(x.a * x.b));
    SLIPSTREAM_FUNCTION(div, 2, x.bounded(x.a / x.b));
    SLIPSTREAM_FUNCTION(min, 2, minimum(x.a, x.b));
    SLIPSTREAM_FUNCTION(max, 2, maximum(x.a, x.b));
    SLIPSTREAM_FUNCTION(squared_difference, 2, (x.a - x.b) * (x.a - x.b));
    SLIPSTREAM_FUNCTION(prelu, 2, prelu(x.a, x.b));
    SLIPSTREAM_FUNCTION(pow, 2, by_lane(x, [](float a, float b) { return __builtin_powf(a, b); }));
    SLIPSTREAM_FUNCTION(equal, 2, truth(x.a == x.b));
    SLIPSTREAM_FUNCTION(not_equal, 2, truth(x.a != x.b));
    SLIPSTREAM_FUNCTION(less, 2, truth(x.a < x.b));
    SLIPSTREAM_FUNCTION(less_equal, 2, truth(x.a <= x.b));
    SLIPSTREAM_FUNCTION(select, 3, x.a != 0 ? x.b : x.c);
    SLIPSTREAM_FUNCTION(fixed_rescale, 1, x.rescaled(x.whole_a()));
    SLIPSTREAM_FUNCTION(fixed_mul, 2, x.rescaled(x.whole_a() * x.whole_b()));
    SLIPSTREAM_FUNCTION(fixed_add, 2, x.rescaled(x.term(x.whole_a(), 1) + x.term(x.whole_b(), 2)));
    SLIPSTREAM_FUNCTION(fixed_sub, 2, x.rescaled(x.term(x.whole_a(), 1) - x.term(x.whole_b(), 2)));
    SLIPSTREAM_FUNCTION(fixed_hard_swish, 1,
                        x.real(fixed::hard_swish(x.whole_a(), x.arguments.multipliers[0], x.arguments.multipliers[1])));
  }
  return nullptr;
}

}  // namespace

extern const ElementwiseKernels elementwise_kernels = {.kernel_for = kernel_for};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
