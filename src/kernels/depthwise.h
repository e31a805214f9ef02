// Depthwise convolution, a line of output at a time. It computes in float for every type: sums of 8-bit products are
// exact there, and a float multiply-add takes fewer instructions than interleaving taps for an integer one.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// A run of taps over one line of input. Output x has its first tap at column x x stride.
struct TapRow {
  const std::byte* input;  // Column 0, which need not exist.
  const float* weights;    // [tap][weight_step]
  Index begin, end;        // The columns that exist; the others count as zero.
  // Where two lines of output are made at once, those for the second. Either may then be null.
  const float* second_weights = nullptr;
};

struct DepthwiseCall {
  const TapRow* rows;
  Index row_count;
  Index taps;        // In each row, for the sliding kernels.
  Index input_step;  // Bytes between columns.
  Index weight_step;
  Index width;
  Index first_channel, end_channel;
  const float* initial;
  Walk out, residual;
  const Epilogue* epilogue;
};

using DepthwiseKernel = void (*)(const DepthwiseCall& call);

// One or two lines of output of a 3x3 window, with at least a vector of channels. Two share their lines of input as
// neighbours at the stride do.
struct ThreeByThreeCall {
  const std::byte* lines[5];     // The first column that exists. Null for a line of zeros.
  Index input_step;              // Bytes between columns.
  bool lacks_first, lacks_last;  // The first window has no first column, or the last no last.
  Index width;
  const float* weights;  // [tap][weight_step]
  Index weight_step;
  Index first_channel, end_channel;
  const float* initial;
  Walk out, residual;
  const Epilogue* epilogue;
};

// Both add a pixel's products in the same order.
struct ThreeByThreeKernels {
  void (*one_line)(const ThreeByThreeCall& call);
  void (*two_lines)(const ThreeByThreeCall& call);
};

// One output pixel, as a streaming model makes. No input is read twice, so it is taken as it is stored.
struct PixelCall {
  const std::byte* input;  // The first tap.
  Index tap_step;          // In bytes.
  Index taps;
  Storage storage;
  int32_t zero;
  const float* weights;  // [tap][weight_step]
  Index weight_step;
  Index first_channel, end_channel;
  const float* initial;
  std::byte* out;
  const std::byte* residual;
  const Epilogue* epilogue;
};

struct DepthwiseKernels {
  // For rows of this many taps at this stride, and at least a vector of channels. Null if there is none. All rows
  // must have the same columns, and each window at least one of them.
  DepthwiseKernel (*sliding)(Index taps, Index stride);
  // The same for two lines of output, a `line_step` apart, where there are registers for that. The rows come in the
  // order of their lines.
  DepthwiseKernel (*sliding_two_lines)(Index taps, Index stride);
  // For rows of one tap at stride 1, into which any window can be taken apart, and any number of channels.
  DepthwiseKernel general;
  void (*one_pixel)(const PixelCall& call);
  // At stride 1 or 2. Null unless the epilogue is of a common kind. Long lines do not stay in the cache.
  ThreeByThreeKernels (*three_by_three)(Index stride, const Epilogue& epilogue, Index channels, bool long_lines);
};

}  // namespace slipstream::kernels
