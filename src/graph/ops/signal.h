// Signal processing.
#pragma once

#include "base/index.h"

namespace slipstream::ops {

// x [..., rows, columns], [(height, width)] -> complex y [..., height, width / 2 + 1]
// The Fourier transform of the last two axes, each cut or padded with zeros to a power of two.
struct RealFft {
  Index height = 0, width = 0;
};

// x -> y
// The Walsh-Hadamard transform of each run of `size` along the last axis: y[i] = scale x the sum of all x[j], each
// negated if i and j have an odd number of bits in common. The size is a power of two.
struct Hadamard {
  Index size = 1;
  float scale = 1;
};

}  // namespace slipstream::ops
