// Batches of float matrix products that are too small to pay for packing. Both sides are read where they lie.
#pragma once

#include "base/index.h"

namespace slipstream::kernels {

// Steps count floats. A right side's columns are neighbours, and the results are dense.
struct SmallProducts {
  Index count, rows, depth, columns;
  Index left_matrix_step, left_row_step, left_depth_step;
  Index right_matrix_step, right_depth_step;
};

struct SmallProductKernels {
  void (*multiply)(const SmallProducts& products, const float* left, const float* right, float* out);
};

}  // namespace slipstream::kernels
