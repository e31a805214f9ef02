// One kernel does all data movement: it walks a nest of axes, each of which has its own way through the source.
#pragma once

#include <vector>

#include "backends/opencl/builder.h"

namespace slipstream::opencl {

constexpr Index kFilled = -1;

struct CopyAxis {
  Index extent;
  Index from_stride;
  std::vector<Index> sources = {};  // The source's coordinate for each place, or kFilled. Empty if it is the same.
  Index to_stride = 0;              // 0 for just outside the next axis.
};

// `extent` places, of which those after the first `filled_from` are filled.
CopyAxis padded_axis(Index filled_from, Index extent, Index from_stride);

// An axis for each of `shape`'s.
std::vector<CopyAxis> strided_axes(const Dims& shape, const Dims& from_strides);

struct Copy {
  Operand from, to;
  std::vector<CopyAxis> axes;  // The outermost first.
  Index from_first = 0, to_first = 0;
  float fill = 0;  // As stored.
};

void add_copy(Builder& builder, Copy copy);

// Copies into a new dense array.
Operand rearranged(Builder& builder, Operand from, std::vector<CopyAxis> axes, Index from_first = 0, float fill = 0);

}  // namespace slipstream::opencl
