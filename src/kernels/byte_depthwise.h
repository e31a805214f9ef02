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

// A square window of 3 or 5 takes a whole vector of bytes from each line at once: 64 channels, or 32 or 16 channels for
// each of two or four lines of output. That makes four vectors of sums, in which a byte has this place.
constexpr Index kSlabBytes = 64;
constexpr Index place_in_slab(Index byte) { return byte / 4 % 4 * 16 + byte / 16 * 4 + byte % 4; }

// One product takes each column of the window's first four lines. Two more take a fifth line, by quads along it: those
// that the previous window ended with, and then its own last four columns.
constexpr Index slab_products(Index size) { return size == 3 ? 3 : 7; }
// Where a tap is among a slab's weights, for place 0.
constexpr Index slab_tap_offset(Index row, Index column, Index stride) {
  if (row < 4) return column * 4 * kSlabBytes + row;
  return column == 0 ? 20 * kSlabBytes + stride - 1 : 24 * kSlabBytes + column - 1;
}

// Neighbouring channels of that kind. The last slab of a layer overlaps the one before it. If the only one is not
// full, the bytes after it are read and ignored.
struct ChannelSlab {
  Index channel, count;
  const int8_t* weights;  // [part][product][place][4]
  int parts;
};

// What the sums of a slab start from, and are scaled by.
struct alignas(kSlabBytes) SlabNumbers {
  int32_t initial[kSlabBytes];
  float scale[kSlabBytes];
};

struct SlabCall {
  const std::byte* lines[5][4];  // [line of the window][line of output], as in ByteDepthwiseCall.
  std::byte* out[4];
  Index input_step, out_step;
  Index input_width, first_column, width;
  uint8_t zero;
  const ChannelSlab *slabs, *slabs_end;
  const SlabNumbers* numbers;  // Of each of those.
  const Epilogue* epilogue;
};

using SlabKernel = void (*)(const SlabCall& call);

struct ByteDepthwiseKernels {
  // For rows of this many taps, at this stride both ways. Null if there is none.
  ByteDepthwiseKernel (*sliding)(Index taps, Index stride);
  // For 3x3 and 5x5 windows, a stride of 1 or 2 along the lines, and 1, 2 or 4 lines of output.
  SlabKernel (*by_slabs)(Index size, Index stride, Index lines);
  // For 3x3 windows at stride 1 over dense lines of 8 or 16 channels. The slab holds neighbouring pixels of one line,
  // which the epilogue and `out_step` take for one pixel. It reads nothing beyond the lines.
  SlabKernel (*by_pixel_slabs)(Index channels);
};

}  // namespace slipstream::kernels
