// LiteRT's 16-bit fixed-point functions, bit for bit. "Qn" has n integer and 15 - n fraction bits.
#pragma once

#include "kernels/multiplier.h"
#include "kernels/simd/fractions.h"

namespace slipstream::kernels::SLIPSTREAM_ISA::fixed {

constexpr int16_t kOne = 32767;  // In Q0.
constexpr int16_t kOneInQ2 = 1 << 13;

SLIPSTREAM_INLINE I32 within(I32 x, int32_t min, int32_t max) { return least(greatest(x, splat(min)), splat(max)); }
SLIPSTREAM_INLINE I32 saturate(I32 x) { return within(x, INT16_MIN, INT16_MAX); }
SLIPSTREAM_INLINE I32 magnitude(I32 x) { return x < 0 ? -x : x; }
SLIPSTREAM_INLINE I32 multiply(I32 a, I32 b) { return (a * b + (1 << 14)) >> 15; }

// Ties go away from zero. `bits` is one number, or a U32 with one for each lane; `half` is half of 2^bits.
SLIPSTREAM_INLINE I32 shift_right(I32 x, auto bits, auto half) {
  return with_sign_of(as<I32>((as<U32>(magnitude(x)) + half) >> bits), x);
}
SLIPSTREAM_INLINE I32 shift_right(I32 x, int bits) { return shift_right(x, bits, (1U << bits) >> 1); }

SLIPSTREAM_INLINE I32 rescale(I32 x, Multiplier by) {
  if (by.exponent > 0) x = within(x, -(1 << (30 - by.exponent)), 1 << (30 - by.exponent)) * (1 << by.exponent);
  return shift_right(multiply_fractions(x, splat(by.mantissa)), greatest(-by.exponent, 0));
}

// x times a gate, which goes from 0 at -3 to 1 at 3. The multipliers take 128 x to the output's steps and to the gate.
SLIPSTREAM_INLINE I32 hard_swish(I32 x, Multiplier to_output, Multiplier to_gate) {
  const auto narrow = [](Multiplier by) { return splat(least(((by.mantissa >> 15) + 1) >> 1, int32_t{kOne})); };
  const I32 fine = x * 128;
  I32 gate = multiply(saturate(fine * (1 << least(greatest(to_gate.exponent - 1, 0), 15))), narrow(to_gate));
  gate = to_gate.exponent > 0 ? saturate(2 * gate) : shift_right(gate, -to_gate.exponent);
  const I32 gated = ((gate + 32768) >> 1) * multiply(fine, narrow(to_output)) / 32768;
  return to_output.exponent > 0 ? gated * (1 << least(to_output.exponent, 15))
                                : shift_right(gated, -to_output.exponent);
}

SLIPSTREAM_INLINE I16 splat_short(int value) { return I16{} + static_cast<int16_t>(value); }
SLIPSTREAM_INLINE I16 times(I16 x, int fraction) { return multiply_fractions(x, splat_short(fraction)); }

// exp(-|x|) in Q0, for x other than 0: a series about -1/8 for the lowest bits, and a factor for each of the others.
SLIPSTREAM_INLINE I16 decay(I16 x, int integer_bits) {
  constexpr int16_t kAtAnEighth = 28918, kThird = 10923;
  constexpr int16_t kFactors[] = {25520, 19875, 12055, 4435, 600, 11};  // exp(-1/4), exp(-1/2)...
  const I16 below_size = greatest(as<I16>(as<U16>(x) - 1), ~x);         // |x| - 1
  const int low_bits = 13 - integer_bits;
  const I16 quarters = below_size >> low_bits;
  const I16 y = (1 << 12) - ((below_size - (quarters << low_bits) + 1) << integer_bits);
  const I16 y2 = multiply_fractions(y, y), y3 = multiply_fractions(y2, y), y4 = multiply_fractions(y2, y2);
  const I16 higher_terms = (times(((y4 + 2) >> 2) + y3, kThird) + y2 + 1) >> 1;
  I16 result = kAtAnEighth + least(times(y + higher_terms, kAtAnEighth), splat_short(kOne - kAtAnEighth));
  SLIPSTREAM_UNROLL for (int bit = 0; bit < 6; ++bit) {
    if (bit < integer_bits + 2)
      result = (quarters & splat_short(1 << bit)) == 0 ? result : times(result, kFactors[bit]);
  }
  return integer_bits > 4 ? result & (quarters < 64) : result;
}

// 2 / (1 + x) from Q0 to Q2, by Newton's steps from the line 48/17 - 32/17 d.
SLIPSTREAM_INLINE I16 two_over_one_plus(I16 x) {
  const I16 divisor = (x >> 1) + (1 << 14);
  I16 estimate = 23130 + times(divisor, -15420);
  SLIPSTREAM_UNROLL for (int step = 0; step < 3; ++step) {
    estimate += 4 * multiply_fractions(estimate, kOneInQ2 - multiply_fractions(divisor, estimate));
  }
  return estimate;
}

// x times 2^kBits, but at most kOne.
template <int kBits>
SLIPSTREAM_INLINE I16 raised(I16 x) {
  return x > splat_short(kOne >> kBits) ? splat_short(kOne) : as<I16>(as<U16>(x) << kBits);
}

// Q3 to Q0.
SLIPSTREAM_INLINE I16 logistic(I16 x) {
  const I16 above = raised<1>(two_over_one_plus(decay(x, 3)));
  return x == 0 ? splat_short(1 << 14) : (x > 0 ? above : kOne - above);
}

// To Q0.
SLIPSTREAM_INLINE I16 tanh(I16 x, int integer_bits) {
  const I16 above = raised<2>(two_over_one_plus(decay(x, integer_bits + 1)) - kOneInQ2);
  return x == 0 ? I16{} : (x > 0 ? above : -above);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA::fixed
