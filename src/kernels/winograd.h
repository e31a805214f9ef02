// Winograd's F(4x4, 3x3) and F(5x5, 2x2): a tile of a convolution from 36 products in place of 144 or 100, at the
// points 0, 1, -1, 2, -2 and infinity. The transforms are here; the 36 products over all channels are GEMMs.
//
// Every fraction is left to the output transform, so the other two are exact on 16-bit integers made from 8-bit ones.
// The integer output transform gives 576 times the sum, modulo 2^32, from which any sum within 2^25 follows exactly.
// At any one position, a transformed input plus a transformed weight fits 16 bits too, as crossed products need.
#pragma once

#include "kernels/gemm.h"

namespace slipstream::kernels {

constexpr int kWinogradSide = 6;
constexpr Index kWinogradLargestSum = (Index{1} << 25) - 1;

struct WinogradOutput {
  const std::byte* sums;  // Of the first position.
  Index position_step;
  Index channels;
  int height, width;  // Of the part of the tile that exists.
  Walk out, residual;
  const void* initial;  // As in GemmCall, but never null.
  float factor;         // For integer sums, before the epilogue.
  const Epilogue* epilogue;
};

struct WinogradTransforms {
  // Both are indexed by whether the numbers are integers. They write whole vectors, and integers are read so too.
  void (*input[2])(const std::byte* const* pixels, Index channels, std::byte* to, Index position_step,
                   Index vector_step);
  void (*output[2])(const WinogradOutput& tile);
  // One row of six positions, from a GEMM panel that holds `vectors` for each tap, as f32 or i16_pairs panels.
  void (*weights)(WeightKind kind, int32_t zero, const std::byte* panel, Index vectors, int row, std::byte* to,
                  Index position_step);
};

// By the number of taps less two. A tile along one axis is a single row, of six positions.
struct WinogradKernels {
  WinogradTransforms two_axes[2], one_axis[2];
  const struct FewTilesKernels* few_tiles;  // Only with 16 lanes.
};

// All 36 products of a few tiles of F(4x4, 3x3), for one vector of columns and straight from its weights. The sums are
// those that the transform of the weights and the GEMMs give.
struct FewTilesCall {
  const std::byte* weights;  // [tap][step], in a panel of one vector.
  Index steps;
  const std::byte* inputs;  // [tile][vector of steps][position]
  Index tile_step;
  Index tiles;  // At least kLeastTilesAtOnce.
  std::byte* sums;
  Index sums_position_step, sums_tile_step;
};
constexpr Index kLeastTilesAtOnce = 3, kMostTilesAtOnce = 4;

struct FewTilesKernels {
  ByKind<void (*)(const FewTilesCall& call)>
      multiply;  // For f32 and f16. Shorts would be no faster than byte products.
};

}  // namespace slipstream::kernels
