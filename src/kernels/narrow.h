// Float convolutions with too few outputs to fill a vector. The lanes run along the window or the line instead.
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
  Index taps;            // So many runs, a `step` apart, start at each segment. Always 1 for `long_dots`.
  const float* weights;  // [segment][vector of a run][tap][lane]
  float initial;
  Index y_step;  // In floats.
};

// Floats that are added to the start of each block. Up to a vector past them is read, and ignored.
struct SummedRun {
  const std::byte* first;  // For the first block.
  Index length;
};

struct RunSums {
  const SummedRun* runs;
  Index run_count;
  Index step;  // From one block's run to the next's, in bytes.
  Index blocks;
  Index length;          // Of a block, in floats.
  const float* initial;  // Of a block, with slack.
};

// The epilogue of dense pixels takes this many vectors at a time.
constexpr int kDenseVectors = 4;

struct NarrowKernels {
  void (*dots)(const WindowDots& dots, const std::byte* x, float* y);
  // The same a pixel at a time, for a few long windows. It adds in another order.
  void (*long_dots)(const WindowDots& dots, const std::byte* x, float* y);
  // Lays the blocks side by side, and may write up to a vector past them.
  void (*sum_runs)(const RunSums& sums, float* y);
  // Applies the epilogue to dense pixels. Its arrays must cover `period` sums: whole pixels, and a multiple of
  // kDenseVectors vectors.
  void (*finish)(const float* sums, Index count, Index period, const Epilogue& epilogue, const std::byte* residual,
                 std::byte* out);
};

}  // namespace slipstream::kernels
