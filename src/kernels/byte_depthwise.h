// Depthwise convolution of bytes, for processors with byte dot products. A lane holds one channel's bytes from four
// lines of input, so one instruction takes up to four rows of taps.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// At stride 1, two lines of output share their quads.
constexpr int byte_depthwise_lines(Index stride) { return stride == 1 ? 2 : 1; }
constexpr Index kLeastByteDepthwiseWidth = 2;

// A vector of channels. The last of a layer overlaps the one before it.
struct ChannelVector {
  Index channel;
  const int8_t* weights;  // [part][quad of lines][line of output][tap][lane][line of input]
  int parts;              // Weights that do not fit a byte are the sum of two.
};

struct ByteDepthwiseCall {
  const std::byte* const* lines;  // Column 0 of each. They hold uint8.
  int quads;                      // Of lines.
  Index input_step;               // Bytes between columns.
  Index input_width;              // Other columns hold `zero`.
  uint8_t zero;
  Index first_column;  // Of the first window.
  Index width;
  const ChannelVector *vectors, *vectors_end;
  const int32_t* initial;
  Walk out;  // With a `line_step` of 0, the first line is all that stays.
  const Epilogue* epilogue;
};

using ByteDepthwiseKernel = void (*)(const ByteDepthwiseCall& call);

struct ByteDepthwiseKernels {
  // For rows of this many taps, at this stride both ways. Null if there is none.
  ByteDepthwiseKernel (*sliding)(Index taps, Index stride);
};

}  // namespace slipstream::kernels
