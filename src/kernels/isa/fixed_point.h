// LiteRT's 16-bit fixed-point functions, bit for bit, in 32-bit lanes. "Qn" has n integer and 15 - n fraction bits.
#pragma once

#include "kernels/multiplier.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA::fixed {

constexpr int32_t kOne = 32767;  // In Q0.
constexpr int32_t kOneInQ2 = 1 << 13;

SLIPSTREAM_INLINE I32 within(I32 x, int32_t min, int32_t max) { return least(greatest(x, splat(min)), splat(max)); }
SLIPSTREAM_INLINE I32 saturate(I32 x) { return within(x, INT16_MIN, INT16_MAX); }
SLIPSTREAM_INLINE I32 magnitude(I32 x) { return x < 0 ? -x : x; }
SLIPSTREAM_INLINE I32 multiply(I32 a, I32 b) { return (a * b + (1 << 14)) >> 15; }

// Ties go away from zero. `bits` is one number, or a U32 with one for each lane.
SLIPSTREAM_INLINE I32 shift_right(I32 x, auto bits) {
  const I32 size = as<I32>((as<U32>(magnitude(x)) + ((1U << bits) >> 1)) >> bits);
  return x < 0 ? -size : size;
}

// x times a positive mantissa in Q0 of 32 bits, rounded.
SLIPSTREAM_INLINE I32 multiply_wide(I32 x, I32 mantissas) {
  using U64 = uint64_t __attribute__((vector_size(kVectorBytes)));
  // Adding 2^31 makes the products unsigned, and adds the mantissa to each result.
  const U64 pairs = as<U64>(x ^ INT32_MIN), by = as<U64>(mantissas);
  const auto high_half = [](U64 a, U64 b) { return (a * b + (1U << 30)) >> 31; };
  const U64 halves = high_half(pairs & UINT32_MAX, by & UINT32_MAX) | high_half(pairs >> 32, by >> 32) << 32;
  return as<I32>(as<U32>(halves) - as<U32>(mantissas));
}

SLIPSTREAM_INLINE I32 rescale(I32 x, Multiplier by) {
  if (by.exponent > 0) x = within(x, -(1 << (30 - by.exponent)), 1 << (30 - by.exponent)) * (1 << by.exponent);
  return shift_right(multiply_wide(x, splat(by.mantissa)), greatest(-by.exponent, 0));
}

// The same with a multiplier for each lane, whose shifts are slow before AVX2.
SLIPSTREAM_INLINE I32 rescale(I32 x, I32 mantissas, I32 exponents) {
  const I32 up = greatest(exponents, I32{}), limit = splat(1 << 30) >> up;
  const I32 raised = as<I32>(as<U32>(least(greatest(x, -limit), limit)) << as<U32>(up));
  return shift_right(multiply_wide(raised, mantissas), as<U32>(up - exponents));
}

// x times a gate, which goes from 0 at -3 to 1 at 3. The multipliers take 128 x to the output's steps and to the gate.
SLIPSTREAM_INLINE I32 hard_swish(I32 x, Multiplier to_output, Multiplier to_gate) {
  const auto narrow = [](Multiplier by) { return splat(least(((by.mantissa >> 15) + 1) >> 1, kOne)); };
  const I32 fine = x * 128;
  I32 gate = multiply(saturate(fine * (1 << least(greatest(to_gate.exponent - 1, 0), 15))), narrow(to_gate));
  gate = to_gate.exponent > 0 ? saturate(2 * gate) : shift_right(gate, -to_gate.exponent);
  const I32 gated = ((gate + 32768) >> 1) * multiply(fine, narrow(to_output)) / 32768;
  return to_output.exponent > 0 ? gated * (1 << least(to_output.exponent, 15))
                                : shift_right(gated, -to_output.exponent);
}

// exp(-size) in Q0, for sizes above 0: a series about -1/8 for the lowest bits, and a factor for each of the others.
SLIPSTREAM_INLINE I32 decay(I32 size, int integer_bits) {
  constexpr int32_t kAtAnEighth = 28918, kThird = 10923;
  constexpr int32_t kFactors[] = {25520, 19875, 12055, 4435, 600, 11};  // exp(-1/4), exp(-1/2)...
  const int low_bits = 13 - integer_bits;
  const I32 quarters = (size - 1) >> low_bits;
  const I32 x = (1 << 12) - ((size - (quarters << low_bits)) << integer_bits);
  const I32 x2 = multiply(x, x), x3 = multiply(x2, x), x4 = multiply(x2, x2);
  const I32 higher_terms = (multiply(((x4 + 2) >> 2) + x3, splat(kThird)) + x2 + 1) >> 1;
  I32 result = least(kAtAnEighth + multiply(splat(kAtAnEighth), x + higher_terms), splat(kOne));
  SLIPSTREAM_UNROLL for (int bit = 0; bit < 6; ++bit) {
    if (bit < integer_bits + 2)
      result = multiply(result, (quarters & (1 << bit)) == 0 ? splat(1 << 15) : splat(kFactors[bit]));
  }
  return integer_bits > 4 ? result & (quarters < 64) : result;
}

// 2 / (1 + x) from Q0 to Q2, by Newton's steps from the line 48/17 - 32/17 d.
SLIPSTREAM_INLINE I32 two_over_one_plus(I32 x) {
  const I32 divisor = (x + kOne + 1) >> 1;
  I32 estimate = 23130 + multiply(divisor, splat(-15420));
  SLIPSTREAM_UNROLL for (int step = 0; step < 3; ++step) {
    estimate += 4 * multiply(estimate, kOneInQ2 - multiply(divisor, estimate));
  }
  return estimate;
}

// Q3 to Q0.
SLIPSTREAM_INLINE I32 logistic(I32 x) {
  const I32 above = least(2 * two_over_one_plus(decay(greatest(magnitude(x), splat(1)), 3)), splat(kOne));
  return x == 0 ? splat(1 << 14) : (x > 0 ? above : kOne - above);
}

// To Q0.
SLIPSTREAM_INLINE I32 tanh(I32 x, int integer_bits) {
  const I32 ratio = two_over_one_plus(decay(greatest(magnitude(x), splat(1)), integer_bits + 1));
  const I32 above = least(4 * (ratio - kOneInQ2), splat(kOne));
  return x == 0 ? I32{} : (x > 0 ? above : -above);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA::fixed
