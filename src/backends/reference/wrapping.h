// Sums and products for both of CpuRef's kinds of number. Integers wrap around.
#pragma once

#include <cstdint>

#include "base/index.h"

namespace slipstream::reference {

inline double add(double a, double b) { return a + b; }
inline double multiply(double a, double b) { return a * b; }
inline Index add(Index a, Index b) { return static_cast<Index>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b)); }
inline Index multiply(Index a, Index b) {
  return static_cast<Index>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace slipstream::reference
