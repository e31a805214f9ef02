// Copies between strided arrays, and between stored numbers and floats.
#pragma once

#include <cstddef>

#include "kernels/storage.h"

namespace slipstream::kernels {

// `rows` x `columns` units of `bytes` each. Strides are in bytes, and those of the source may be zero or negative.
struct CopyBlock {
  Index rows, columns, bytes;
  Index from_row, from_column;
  Index to_row, to_column;
};

using CopyKernel = void (*)(const CopyBlock& block, const std::byte* from, std::byte* to);

struct MovementKernels {
  CopyKernel copy;
  // Units of 1, 2 or 4 bytes, where from_row = to_column = bytes.
  CopyKernel transpose;
  // Units of 1, 2, 4 or 8 bytes, where from_column = 0 and to_column = bytes.
  CopyKernel fill;
  // Copies the unit at each of `count` byte offsets, and lays them side by side.
  void (*gather)(const std::byte* from, const Index* offsets, Index count, Index bytes, std::byte* to);
  // y = (x - zero_point) x scale, for integers of 4 or 2 bits.
  void (*widen_packed)(const uint8_t* x, int bits, Index count, float scale, float zero_point, float* y);
  // y = (x - offset) / divisor. For i8, u8 and i16 that is rounded, with ties to even and NaN as 0, and added to `zero`
  // with saturation. A true division keeps the ties of a mean.
  void (*store_quotients)(Storage type, const float* x, Index count, float offset, float divisor, int32_t zero,
                          void* y);
};

}  // namespace slipstream::kernels
