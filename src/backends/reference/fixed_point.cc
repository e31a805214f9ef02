#include "backends/reference/fixed_point.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace slipstream::reference::fixed {
namespace {

Index constant(double value, int integer_bits) { return std::lround(std::ldexp(value, 15 - integer_bits)); }

// Q0 in [-1/4, 0) to Q0, by a Taylor series about -1/8.
Index exp_near_zero(Index value) {
  const Index x = value + constant(0.125, 0), x2 = multiply(x, x), x3 = multiply(x2, x), x4 = multiply(x2, x2);
  const Index higher_terms = shift_right(multiply(shift_right(x4, 2) + x3, constant(1.0 / 3, 0)) + x2, 1);
  const Index centre = constant(std::exp(-0.125), 0);
  return saturate16(centre + multiply(centre, x + higher_terms));
}

// exp(-magnitude) in Q0: a series for the lowest bits, and one factor for each of the others.
Index exp_of_negative(Index magnitude, int integer_bits) {
  const int fraction_bits = 15 - integer_bits;
  if (magnitude > (Index{32} << fraction_bits)) return 0;
  const Index quarter = Index{1} << (fraction_bits - 2);
  const Index quarters = (magnitude - 1) / quarter;
  Index result = exp_near_zero((quarters * quarter - magnitude) * (Index{1} << integer_bits));
  for (int bit = 0; quarters >> bit != 0; ++bit) {
    if ((quarters >> bit) & 1) result = multiply(result, constant(std::exp(-std::ldexp(0.25, bit)), 0));
  }
  return result;
}

// 2 / (1 + x) from Q0 to Q2, by three of Newton's steps.
Index two_over_one_plus(Index x) {
  const Index divisor = shift_right(x + kOne, 1);
  Index estimate = constant(48.0 / 17, 2) + multiply(divisor, constant(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) estimate += 4 * multiply(estimate, constant(1, 2) - multiply(divisor, estimate));
  return estimate;
}

}  // namespace

Index saturate16(Index value) { return std::clamp<Index>(value, INT16_MIN, INT16_MAX); }

Index shift_right(Index value, int bits) {
  const Index magnitude = (std::abs(value) + ((Index{1} << bits) >> 1)) >> bits;
  return value < 0 ? -magnitude : magnitude;
}

Index multiply(Index a, Index b) { return saturate16((a * b + (1 << 14)) >> 15); }

Index rescale(Index value, double factor) {
  int exponent = 0;
  const Index multiplier = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
  if (exponent < -31) return 0;
  const auto saturate32 = [](Index wide) { return std::clamp<Index>(wide, INT32_MIN, INT32_MAX); };
  const Index shifted = saturate32(saturate32(value) * (Index{1} << std::clamp(exponent, 0, 31)));
  return shift_right((shifted * multiplier + (1 << 30)) >> 31, std::max(-exponent, 0));
}

Index logistic(Index x) {
  if (x == 0) return constant(0.5, 0);
  const Index of_magnitude = saturate16(2 * two_over_one_plus(exp_of_negative(std::abs(x), 3)));
  return x > 0 ? of_magnitude : kOne - of_magnitude;
}

Index tanh(Index x, int integer_bits) {
  if (x == 0) return 0;
  // Reading x with one more integer bit doubles it.
  const Index decay = exp_of_negative(std::abs(x), integer_bits + 1);
  const Index of_magnitude = saturate16(4 * (two_over_one_plus(decay) - constant(1, 2)));
  return x > 0 ? of_magnitude : -of_magnitude;
}

}  // namespace slipstream::reference::fixed
