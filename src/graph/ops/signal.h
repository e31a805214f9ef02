// Signal processing.
#pragma once

#include "base/index.h"

namespace slipstream::ops {

// x [..., rows, columns], [(height, width)] -> complex y [..., height, width / 2 + 1]
// The Fourier transform of the last two axes, each cut or padded with zeros to a power of two.
struct RealFft {
  Index height = 0, width = 0;
};

}  // namespace slipstream::ops
