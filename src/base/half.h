// IEEE binary16, as a storage format.
#pragma once

#include <cstdint>

namespace slipstream {

struct Half {
  uint16_t bits;
};

float to_float(Half value);
Half to_half(float value);  // Rounds to nearest, ties to even.

}  // namespace slipstream
