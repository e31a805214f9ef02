// Functions from tables of 32 floats, for the sets that look those up in one step. The compiler works the tables out.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr int kTableSize = 32;

struct FloatTable {
  float entries[kTableSize];

  // By the low five bits.
  SLIPSTREAM_INLINE F32 operator[](F32 bits) const { return pick_of_32(entries, as<I32>(bits)); }
};

// 2^(x factor - 1), for results that are normal floats, as the product of two parts.
struct HalfPower {
  F32 power, twice_rest;
};

SLIPSTREAM_INLINE HalfPower half_power_of_two(F32 x, float factor) {
  constexpr int kShift = 23 - 5;
  // Each entry lacks what its own number adds when that is shifted up with the exponent.
  static constexpr FloatTable kPowers = [] {
    constexpr double kRoot = 1.0218971486541166;  // 2^(1/32)
    FloatTable table = {};
    double power = 0.5;
    for (uint32_t i = 0; i < kTableSize; ++i, power *= kRoot) {
      table.entries[i] =
          __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, static_cast<float>(power)) - (i << kShift));
    }
    return table;
  }();
  constexpr float kMagic = 0x1.8p18F;  // Rounds to 32nds, and leaves their number in the low bits.
  const F32 shifted = fma(x, splat(factor), splat(kMagic)), rest = fma(x, splat(factor), kMagic - shifted);
  return {as<F32>(as<U32>(kPowers[shifted]) + (as<U32>(shifted) << kShift)),
          fma(fma(rest, splat(2 * 0.2402265F), splat(2 * 0.6931521F)), rest, splat(2.0F))};
}

// The share of the normal distribution that lies above x, by its series.
constexpr double normal_tail(double x) {
  double sum = 0, term = x;
  for (int n = 0; n < 90; ++n, term *= -x * x / (2 * n)) sum += term / (2 * n + 1);
  return 0.5 - 0.3989422804014327 * sum;
}

constexpr float kTailReach = 5.5F;  // From here on, the tail counts as 0.

struct Cubics {
  FloatTable coefficients[4];  // From the constant term up.
};

// One for each entry's surroundings, through Chebyshev's nodes.
constexpr Cubics normal_tail_cubics() {
  constexpr double kStep = kTailReach / (kTableSize - 1.0), kNodes[] = {-0.4619398, -0.1913417, 0.1913417, 0.4619398};
  Cubics cubics = {};
  for (int i = 0; i + 1 < kTableSize; ++i) {
    double sums[4] = {};
    for (const double node : kNodes) {
      double part[4] = {normal_tail((i + node) * kStep)};
      for (const double other : kNodes) {
        for (int k = 3; k >= 0 && other != node; --k)
          part[k] = ((k > 0 ? part[k - 1] : 0) - (i + other) * kStep * part[k]) / ((node - other) * kStep);
      }
      for (int k = 0; k < 4; ++k) sums[k] += part[k];
    }
    for (int k = 0; k < 4; ++k) cubics.coefficients[k].entries[i] = static_cast<float>(sums[k]);
  }
  return cubics;
}

inline constexpr Cubics kNormalTail = normal_tail_cubics();

// For x from 0 to kTailReach, within 3e-7.
SLIPSTREAM_INLINE F32 normal_tail_by_table(F32 x) {
  const F32 entry = fma(x, splat((kTableSize - 1) / kTailReach), splat(0x1.8p23F));
  const auto& [c0, c1, c2, c3] = kNormalTail.coefficients;
  return fma(fma(fma(c3[entry], x, c2[entry]), x, c1[entry]), x, c0[entry]);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
