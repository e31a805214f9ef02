#pragma once

#include <cstdint>

namespace slipstream::kernels {

// Stands for mantissa x 2^(exponent - 31).
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;
};

}  // namespace slipstream::kernels
