// Elementary functions on vectors. NaN passes through each. The stated errors are held by elementwise_test.cc.
#pragma once

#include "kernels/simd/vector.h"

#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
#include "kernels/simd/float_tables.h"
#endif

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The coefficients run from the constant term up.
template <class... Rest>
SLIPSTREAM_INLINE F32 polynomial(F32 x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return fma(polynomial(x, rest...), x, splat(first));
  }
}

SLIPSTREAM_INLINE F32 floor(F32 x) {
  const F32 nearest = round_even(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

// x = n ln 2 + rest, with |rest| <= ln 2 / 2.
struct ReducedExponent {
  F32 rest;
  F32 power;  // 2^(n + kShift)
};

template <int kShift>
SLIPSTREAM_INLINE ReducedExponent reduce_exponent(F32 x) {
  // Adding 1.5 x 2^23 rounds to an integer and leaves it, with the exponent's bias, in the low bits.
  constexpr float kMagic = 0x1.8p23F + 127 + kShift;
  const F32 shifted = fma(x, splat(1.44269504F), splat(kMagic));
  const F32 n = shifted - kMagic;
  const F32 rest = fma(n, splat(2.12194440e-4F), fma(n, splat(-0.693359375F), x));
  return {rest, as<F32>(as<U32>(shifted) << 23)};
}

// A minimax fit of (e^r - 1 - r) / r^2.
constexpr float kExp2 = 0.499992307F, kExp3 = 0.166671151F, kExp4 = 0.0418902787F, kExp5 = 0.00831251043F;

// Relative error under 3e-7. Results below 2e-38 are 0.
SLIPSTREAM_INLINE F32 exp(F32 x) {
  // Half the power and twice the polynomial, since 2^128 is no float but the product may be one.
  const auto [rest, power] = reduce_exponent<-1>(clamp(x, splat(-87.5F), splat(89.0F)));
  return polynomial(rest, 2, 2, 2 * kExp2, 2 * kExp3, 2 * kExp4, 2 * kExp5) * power;
}

// Makes each x <= 0 into e^x. The steps alternate between the vectors, whose chains are too long for a processor to
// overlap by itself. ln 2 needs no second part: its error grows only as the result vanishes.
template <int kCount>
SLIPSTREAM_INLINE void exp_of_negatives(F32 (&x)[kCount]) {
  F32 result[kCount];
  const auto each = [](auto step) __attribute__((always_inline)) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kCount; ++i) step(i);
  };
#ifdef SLIPSTREAM_HAS_EXPONENT_STEPS
  F32 rest[kCount];
  each([&](int i) { x[i] *= 1.44269504F; });
  each([&](int i) { rest[i] = above_floor(x[i]); });
  // A minimax fit of 2^rest, within 1e-7.
  each([&](int i) { result[i] = fma(rest[i], splat(0.00186713057F), splat(0.00901702925F)); });
  each([&](int i) { result[i] = fma(result[i], rest[i], splat(0.0557999139F)); });
  each([&](int i) { result[i] = fma(result[i], rest[i], splat(0.24016445F)); });
  each([&](int i) { result[i] = fma(result[i], rest[i], splat(0.693151312F)); });
  each([&](int i) { result[i] = fma(result[i], rest[i], splat(1.0F)); });
  each([&](int i) { x[i] = times_two_to_floor(result[i], x[i]); });
#else
  constexpr float kMagic = 0x1.8p23F + 127;  // Rounds to an integer, and leaves it in the low bits as an exponent.
  F32 shifted[kCount];
  each([&](int i) { x[i] = at_least(x[i], splat(-88.0F)); });
  each([&](int i) { shifted[i] = fma(x[i], splat(1.44269504F), splat(kMagic)); });
  each([&](int i) { x[i] = fma(shifted[i] - kMagic, splat(-0.693147181F), x[i]); });
  each([&](int i) { result[i] = fma(x[i], splat(kExp5), splat(kExp4)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(kExp3)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(kExp2)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(1.0F)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(1.0F)); });
  each([&](int i) { x[i] = result[i] * as<F32>(as<U32>(shifted[i]) << 23); });
#endif
}

// Makes each x into 2^(x factor), which must be a normal float, by a fit within 1e-7. The steps alternate as
// above.
template <int kCount>
SLIPSTREAM_INLINE void two_to_products(F32 (&x)[kCount], F32 factor) {
  constexpr float kMagic = 0x1.8p23F;
  F32 shifted[kCount], result[kCount];
  const auto each = [](auto step) __attribute__((always_inline)) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kCount; ++i) step(i);
  };
  each([&](int i) { shifted[i] = fma(x[i], factor, splat(kMagic)); });
  each([&](int i) { x[i] = fma(x[i], factor, kMagic - shifted[i]); });
  each([&](int i) { result[i] = fma(x[i], splat(0.00132647387F), splat(0.00967151667F)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(0.0555073375F)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(0.24022242F)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(0.693146978F)); });
  each([&](int i) { result[i] = fma(result[i], x[i], splat(1.0F)); });
  each([&](int i) { x[i] = as<F32>(as<U32>(result[i]) + (as<U32>(shifted[i]) << 23)); });
}

// e^x - 1 for x in [-87, 87], with relative error under 1e-6.
SLIPSTREAM_INLINE F32 expm1_within_range(F32 x) {
  const auto [rest, power] = reduce_exponent<0>(x);
  return fma(polynomial(rest, 1, kExp2, kExp3, kExp4, kExp5) * rest, power, power - 1.0F);
}

// 1 + e^-x. Working in powers of two saves steps, and costs accuracy only where the result is huge.
SLIPSTREAM_INLINE F32 logistic_divisor(F32 x) {
  constexpr float kMinusLog2E = -1.44269504F;
  const F32 near = clamp(x, splat(-89.0F), splat(87.0F));
#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
  const auto [power, twice_rest] = half_power_of_two(near, kMinusLog2E);
  return fma(twice_rest, power, splat(1.0F));
#else
  constexpr float kMagic = 0x1.8p23F + 126, kLn2 = 0.693147181F, kLn2Squared = kLn2 * kLn2;
  const F32 shifted = fma(near, splat(kMinusLog2E), splat(kMagic));
  const F32 rest = fma(near, splat(kMinusLog2E), kMagic - shifted);
  const F32 twice = polynomial(rest, 2, 2 * kLn2, 2 * kExp2 * kLn2Squared, 2 * kExp3 * kLn2Squared * kLn2,
                               2 * kExp4 * kLn2Squared * kLn2Squared, 2 * kExp5 * kLn2Squared * kLn2Squared * kLn2);
  return fma(twice, as<F32>(as<U32>(shifted) << 23), splat(1.0F));
#endif
}

// Relative error under 5e-7 from -4 up, and under 5e-6 below.
SLIPSTREAM_INLINE F32 logistic(F32 x) { return 1.0F / logistic_divisor(x); }
SLIPSTREAM_INLINE F32 silu(F32 x) { return x / logistic_divisor(x); }

// A rational fit up to 9, with relative error under 1e-6. By 12 it has safely passed 1, so large results are exact.
SLIPSTREAM_INLINE F32 tanh(F32 x) {
  const F32 near = clamp(x, splat(-12.0F), splat(12.0F)), square = near * near;
  const F32 above = near * polynomial(square, 1, 0.133839805F, 0.00349899634F, 2.0661267e-5F, 1.34198283e-8F);
  const F32 below = polynomial(square, 1, 0.46717302F, 0.0258902074F, 3.29103881e-4F, 7.80473195e-7F);
  return clamp(above / below, splat(-1.0F), splat(1.0F));
}

// x = 2^n m, with m in [sqrt(1/2), sqrt(2)). Then log m = 2 artanh((m - 1) / (m + 1)), whose series is short.
struct ReducedLogarithm {
  I32 n;
  F32 m;
};

SLIPSTREAM_INLINE ReducedLogarithm reduce_for_logarithm(F32 x) {
  const I32 n = as<I32>(as<U32>(x) - 0x3F3504F3U) >> 23;
  return {n, as<F32>(as<U32>(x) - (as<U32>(n) << 23))};
}

// Relative error under 4e-7. Subnormal numbers count as zero.
SLIPSTREAM_INLINE F32 log(F32 x) {
  const auto [n, m] = reduce_for_logarithm(x);
  const F32 s = (m - 1.0F) / (m + 1.0F);
  const F32 result =
      fma(to_float(n), splat(0.693147181F), s * polynomial(s * s, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  const F32 special = x == 0 ? splat(-kInfinity) : x < 0 ? splat(__builtin_nanf("")) : x;
  return ((x > 0) & (x < kInfinity)) ? result : special;
}

// x tanh(log(1 + e^x)), from one exponential.
SLIPSTREAM_INLINE F32 mish(F32 x) {
  const auto [rest, power] = reduce_exponent<0>(clamp(x, splat(-88.0F), splat(20.0F)));
  const F32 grown = polynomial(rest, 1, 1, kExp2, kExp3, kExp4, kExp5) * power, above = grown * (grown + 2.0F);
  return x * (above / (above + 2.0F));
}

constexpr float kSineReach = 6000;

// sin(x + kQuarters x pi / 2) for |x| up to kSineReach, with an error under 1e-7.
template <int kQuarters>
SLIPSTREAM_INLINE F32 sine_within_reach(F32 x) {
  constexpr float kMagic = 0x1.8p23F;
  const F32 shifted = fma(x, splat(0.636619772F), splat(kMagic)), n = shifted - kMagic;
  // Of these parts of pi / 2, all but the last have so few bits that their products with n are exact.
  const F32 rest = fma(n, splat(-0x1.68c234p-39F),
                       fma(n, splat(-0x1.444p-24F), fma(n, splat(-0x1.fb4p-12F), fma(n, splat(-0x1.92p0F), x))));
  const F32 square = rest * rest;
  const F32 sine = fma(polynomial(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880) * square, rest, rest);
  const F32 cosine = polynomial(square, 1, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const U32 quarter = as<U32>(shifted) + kQuarters;
  return as<F32>(as<U32>((quarter & 1) != 0 ? cosine : sine) ^ (quarter >> 1 << 31));
}

// The angle of the point (x, y), with relative error under 3e-7.
SLIPSTREAM_INLINE F32 atan2(F32 y, F32 x) {
  const I32 is_steep = abs(y) > abs(x);
  const F32 low = is_steep ? abs(x) : abs(y), high = is_steep ? abs(y) : abs(x);
  // Two zeros or two infinities have an angle, though no quotient.
  const F32 slope = low == high ? (high == 0 ? F32{} : splat(1.0F)) : low / high, square = slope * slope;
  F32 angle = fma(polynomial(square, -0.333331527F, 0.199937728F, -0.142110551F, 0.106660039F, -0.0755221241F,
                             0.0432118364F, -0.0163679116F, 0.00292068779F) *
                      square,
                  slope, slope);
  angle = is_steep ? 1.57079633F - angle : angle;
  angle = as<I32>(x) < 0 ? 3.14159265F - angle : angle;
  return as<F32>(as<U32>(angle) | (as<U32>(y) & 0x80000000U));
}

// x^y for positive, normal x, and NaN where that is not well within the normal floats. It works in double, so that a
// result that is a float, as 9^0.5 is, comes out exactly.
SLIPSTREAM_INLINE F32 power_within_range(F32 x, F32 y) {
  typedef double Doubles __attribute__((vector_size(2 * kVectorBytes)));  // NOLINT(modernize-use-using)
  const auto [n, m] = reduce_for_logarithm(x);
  const Doubles wide = __builtin_convertvector(m, Doubles), s = (wide - 1.0) / (wide + 1.0);
  // Both series are summed in pairs of terms, since one long chain would keep the processor waiting.
  const Doubles s2 = s * s, s4 = s2 * s2;
  const Doubles artanh = s * ((1.0 + s2 * (1.0 / 3)) + s4 * (1.0 / 5 + s2 * (1.0 / 7)) +
                              s4 * s4 * ((1.0 / 9 + s2 * (1.0 / 11)) + s4 * (1.0 / 13 + s2 * (1.0 / 15))));
  constexpr double kLn2 = 0.6931471805599453;
  const Doubles exponent =
      __builtin_convertvector(y, Doubles) * (artanh * (2 / kLn2) + __builtin_convertvector(n, Doubles));
  const F32 whole = round_even(__builtin_convertvector(exponent, F32));
  const Doubles r = (exponent - __builtin_convertvector(whole, Doubles)) * kLn2, r2 = r * r, r4 = r2 * r2;
  const Doubles sum = (1.0 + r) + r2 * (0.5 + r * (1.0 / 6)) +
                      r4 * ((1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)) + r4 * (1.0 / 40320));
  const F32 result = as<F32>(as<U32>(__builtin_convertvector(sum, F32)) + (as<U32>(round_to_int(whole)) << 23));
  return abs(whole) <= 125 ? result : splat(__builtin_nanf(""));
}

// x times the normal distribution function, which is fitted within 4e-7.
SLIPSTREAM_INLINE F32 gelu(F32 x) {
#ifdef SLIPSTREAM_HAS_FLOAT_TABLES
  const F32 tail = normal_tail_by_table(at_most(abs(x), splat(kTailReach)));
  return x * (as<I32>(x) < 0 ? tail : 1.0F - tail);
#else
  constexpr float kReach = 5.5F;
  const F32 near = clamp(x, splat(-kReach), splat(kReach)), square = near * near;
  const F32 above =
      near * polynomial(square, 0.398941579F, 0.0581672977F, 0.00614577491F, 4.09681452e-4F, 7.35092402e-6F);
  const F32 below = polynomial(square, 1, 0.312459303F, 0.0425018129F, 0.00325884309F, 1.47145874e-4F, 6.0378311e-7F);
  return x * (x < -kReach ? F32{} : above / below + 0.5F);
#endif
}

// (1 + tanh u) / 2 is the logistic function of 2u.
SLIPSTREAM_INLINE F32 gelu_tanh(F32 x) {
  return x / logistic_divisor(x * polynomial(x * x, 1.59576912F, 1.59576912F * 0.044715F));
}

SLIPSTREAM_INLINE F32 hard_swish(F32 x) { return x * clamp(fma(x, splat(1.0F / 6), splat(0.5F)), F32{}, splat(1.0F)); }

SLIPSTREAM_INLINE F32 prelu(F32 x, F32 slope) { return as<I32>(x) < 0 ? x * slope : x; }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
