// 3x3 and 5x5 depthwise convolution of bytes, for processors with byte dot products. A slab is a whole vector of bytes
// from each line of input: neighbouring channels, or a half or a quarter as many for each of two or four lines of
// output.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

constexpr Index kLeastSlabChannels = 16, kMostSlabBytes = 64;

// A slab makes four vectors of sums, in which a byte has this place.
constexpr Index place_in_slab(Index byte, Index lanes) { return byte / 4 % 4 * lanes + byte / 16 * 4 + byte % 4; }

// One product takes each column of the window's first four lines. Two more take a fifth line, by quads along it: those
// that the previous window ended with, and then its own last four columns.
constexpr Index slab_products(Index size) { return size == 3 ? 3 : 7; }
// Where a tap is among a slab's weights, for place 0.
constexpr Index slab_tap_offset(Index row, Index column, Index stride, Index slab_bytes) {
  if (row < 4) return column * 4 * slab_bytes + row;
  return column == 0 ? 20 * slab_bytes + stride - 1 : 24 * slab_bytes + column - 1;
}

// The last slab of a layer overlaps the one before it. If the only one is not full, the bytes after it are read and
// ignored. It has fewer than kLeastSlabChannels only with 16 lanes.
struct ChannelSlab {
  Index channel, count;
  const int8_t* weights;        // [part][product][place][4]
  int parts;                    // Weights that do not fit a byte are the sum of several.
  unsigned split_products = 0;  // A bit for each product that has such a weight.
};

// What the sums of a slab start from, and are scaled by.
struct alignas(kMostSlabBytes) SlabNumbers {
  int32_t initial[kMostSlabBytes];
  float scale[kMostSlabBytes];
};

struct SlabCall {
  const std::byte* lines[5][4];  // [line of the window][line of output]. Column 0 of each, in uint8.
  std::byte* out[4];
  Index input_step, out_step;
  Index input_width;   // Other columns hold `zero`.
  Index first_column;  // Of the first window.
  Index width;
  uint8_t zero;
  const ChannelSlab *slabs, *slabs_end;
  const SlabNumbers* numbers;  // Of each of those.
  const Epilogue* epilogue;
};

using SlabKernel = void (*)(const SlabCall& call);

struct SlabKernels {
  // For a stride of 1 or 2 along the lines.
  SlabKernel (*of_channels)(Index size, Index stride, Index lines);
  // For 3x3 windows at stride 1 over dense lines of 8 or 16 channels. The slab holds neighbouring pixels of one line,
  // which the epilogue and `out_step` take for one pixel. It reads nothing beyond the lines. Only with 16 lanes.
  SlabKernel (*of_pixels)(Index channels);
};

}  // namespace slipstream::kernels
