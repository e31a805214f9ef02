// Winograd's algorithm along lines only: four outputs of a filter with 3, 4 or 5 taps from 6, 7 or 8 products. A longer
// filter is cut into pieces four taps apart, so that each piece meets a later tile's transform.
//
// The points are 1 and -1, 2 and -2, then 1/2 and -1/2 if there are more than six, 0 if their number is even, and
// infinity. Every division is left to the weights.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

constexpr int kLineTile = 4;
constexpr int kFewestLinePoints = 6, kMostLinePoints = 8;

[[gnu::always_inline]] constexpr int line_point_pairs(int points) { return (points - 1) / 2; }

// For all but the last, which is infinity.
[[gnu::always_inline]] constexpr float line_point(int points, int number) {
  const float size = number < 2 ? 1 : (number < 4 ? 2 : 0.5F);
  return number >= 2 * line_point_pairs(points) ? 0 : (number % 2 == 0 ? size : -size);
}

// Some tiles of one line. Pixel i of tile t is at t % dilation + (t / dilation x 4 + i) x dilation + shift, and exists
// if that is within the width. Transformed values lie as [point][tile][channel].
struct LineTiles {
  Index first, count;
  Index dilation, shift, width;
  Index channels;
  Index tile_step, point_step;  // In bytes.
};

struct LineWinogradKernels {
  // Both are indexed by the number of points less kFewestLinePoints. Transformed values are accessed in whole vectors.
  void (*transform_input[3])(const LineTiles& tiles, const std::byte* line, Index step, std::byte* to);
  void (*transform_output[3])(const LineTiles& tiles, const std::byte* sums, const float* initial,
                              const Epilogue& epilogue, const Walk& residual, const Walk& out);
  // y = the sum of `taps` consecutive runs of `count` weights, each times its factor.
  void (*combine_taps)(const float* runs, const float* factors, Index taps, Index count, float* y);
};

}  // namespace slipstream::kernels
