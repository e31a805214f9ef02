// Convolutions that no chain takes: those over three axes, and those whose filter or bias arrives at run time, as
// in trackers and style generators. An image counts as a volume of one plane.
#pragma once

#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/tasks.h"
#include "kernels/convert.h"

namespace slipstream::cpu {

struct Volume {
  enum Kind { plain, depthwise, transposed };
  Kind kind;
  const kernels::Table* kernels;
  Dims in, padded, out;  // [batch, depth, height, width, channels]
  ops::Window window;
  ops::Clamp activation;
  // The filter as matrices: one for each group, or for each tap if it is transposed. Distances are in elements.
  Index matrices, columns, depth;
  Index matrix_stride, column_stride, depth_stride;
  // Where each run of a window starts in the padded volume, in bytes, and how many taps a run has.
  std::vector<Index> segments = {};
  Index joined_taps = 1;
  kernels::Encoding input_encoding = {};

  // Of one packed matrix.
  Index matrix_floats() const { return round_up(columns, kernels::kColumnSlack) * depth; }
};

struct VolumeOperands {
  std::byte* input;  // Padded.
  const float* weights;
  const float* bias;  // With slack.
  std::byte* output;
  std::byte* scratch;  // Room for a kernels::TapRow for each segment.
};

// Panels of columns for the matrix kernels, or a depthwise filter's rows of taps.
void pack_filter(const Volume& volume, const float* filter, float* packed);

// Planes count over the batch and the depth. Bytes become floats.
void pad_plane(const Volume& volume, const std::byte* input, Index plane, float* padded);
void convolve_lines(const Volume& volume, const VolumeOperands& operands, Index plane, Range lines);

}  // namespace slipstream::cpu
