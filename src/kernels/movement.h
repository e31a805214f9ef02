// Copies between strided arrays, and between stored numbers and floats.
#pragma once

#include <cstddef>

#include "base/index.h"

namespace slipstream::kernels {

// `rows` x `columns` units of `bytes` each. Strides are in bytes, and those of the source may be zero or negative.
struct CopyBlock {
  Index rows, columns, bytes;
  Index from_row, from_column;
  Index to_row, to_column;
};

using CopyKernel = void (*)(const CopyBlock& block, const std::byte* from, std::byte* to);

// How numbers are stored. All kernels take the first four; only `widen` takes the rest.
enum class Number { f32, i8, u8, i16, f16, i4 };

struct MovementKernels {
  CopyKernel copy;
  // Units of 1, 2 or 4 bytes, where from_row = to_column = bytes.
  CopyKernel transpose;
  // Units of 1, 2, 4 or 8 bytes, where from_column = 0 and to_column = bytes.
  CopyKernel fill;
  // Copies the unit at each of `count` byte offsets, and lays them side by side.
  void (*gather)(const std::byte* from, const Index* offsets, Index count, Index bytes, std::byte* to);
  // y = (x - zero_point) x scale. int4 must start on a byte.
  void (*widen)(Number type, const void* x, Index count, float scale, float zero_point, float* y);
  // y = round(x / divisor) + zero_point, saturated, with ties to even and NaN as 0. Floats are only divided.
  void (*narrow)(Number type, const float* x, Index count, float divisor, float zero_point, void* y);
};

}  // namespace slipstream::kernels
