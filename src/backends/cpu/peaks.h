#pragma once

#include "kernels/table.h"

namespace slipstream::cpu {

// What one core can do at best, per second: the limits that a profile holds each step against.
struct Peaks {
  double f32_macs, int8_macs, int16_macs;
  double bytes;  // Read and written in a copy that is too large for the core's own caches.
};

// Takes about 50 ms.
Peaks measure_peaks(const kernels::Table& kernels);

}  // namespace slipstream::cpu
