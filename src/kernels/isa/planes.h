// Many short rows fill vectors only once they are transposed: each column is then a plane, and each lane a row.
#pragma once

#include "kernels/movement.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

extern const MovementKernels movement_kernels;

// y[column][row] = x[row][column]
inline void transpose_floats(const float* x, Index rows, Index columns, Index x_stride, float* y, Index y_stride) {
  constexpr Index kFloat = sizeof(float);
  movement_kernels.transpose({columns, rows, kFloat, kFloat, x_stride * kFloat, y_stride * kFloat, kFloat},
                             reinterpret_cast<const std::byte*>(x), reinterpret_cast<std::byte*>(y));
}

// The same, and the lanes that the rows leave in their last vector are zero.
SLIPSTREAM_INLINE void transpose_to_lanes(const float* x, Index rows, Index columns, Index x_stride, float* y,
                                          Index y_stride) {
  for (Index column = 0; column < columns && rows % kLanes != 0; ++column)
    store(y + column * y_stride + rows / kLanes * kLanes, F32{});
  transpose_floats(x, rows, columns, x_stride, y, y_stride);
}

constexpr Index kMostPlanes = kLanes == 16 ? 15 : 7, kPlane = 128;

// Lets `body` change a vector of rows at a time, whose columns lie kPlane apart. `y` may be `x`.
SLIPSTREAM_INLINE void map_by_planes(const float* x, Index rows, Index columns, float* y, auto body) {
  alignas(kVectorBytes) float planes[kMostPlanes * kPlane];
  for (Index first = 0; first < rows; first += kPlane) {
    const Index count = least(kPlane, rows - first);
    transpose_to_lanes(x + first * columns, count, columns, columns, planes, kPlane);
    for (Index row = 0; row < count; row += kLanes) body(planes + row);
    transpose_floats(planes, columns, count, kPlane, y + first * columns, columns);
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
