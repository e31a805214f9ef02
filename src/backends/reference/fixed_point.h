// Arithmetic that gives the very bits of LiteRT's kernels: for Rounding::fixed_point, and always for integer recurrent
// cells, which feed their rounding errors back. "Qn" is a 16-bit number with n integer and 15 - n fraction bits.
#pragma once

#include <cstdint>

#include "base/index.h"

namespace slipstream::reference::fixed {

constexpr Index kOne = 32767;  // In Q0, as nearly as it can be had.

Index saturate16(Index value);

// value / 2^bits, with ties away from zero.
Index shift_right(Index value, int bits);

// a x b / 2^15, with ties upwards.
Index multiply(Index a, Index b);

// value x factor, through a 31-bit multiplier and two roundings.
Index rescale(Index value, double factor);

Index logistic(Index x);                // Q3 to Q0.
Index tanh(Index x, int integer_bits);  // Any format to Q0.

}  // namespace slipstream::reference::fixed
