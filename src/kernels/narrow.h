// Float convolutions with too few outputs to fill a vector. The lanes run along the window instead.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// One output channel of some pixels of a line.
struct WindowDots {
  Index pixels;
  Index step;             // Between windows, in bytes.
  const Index* segments;  // Where each run of a window starts, in bytes.
  Index segment_count;
  Index length;          // Of a run, in floats.
  const float* weights;  // Each run's are padded to whole vectors.
  float initial;
  Index y_step;  // In floats.
};

struct NarrowKernels {
  void (*dots)(const WindowDots& dots, const std::byte* x, float* y);
  // Applies the epilogue to dense pixels. Its arrays must cover `period` sums, a whole number of vectors and of pixels.
  void (*finish)(const float* sums, Index count, Index period, const Epilogue& epilogue, const std::byte* residual,
                 std::byte* out);
};

}  // namespace slipstream::kernels
