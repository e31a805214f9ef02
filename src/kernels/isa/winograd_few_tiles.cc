// The float products of a few Winograd tiles, at 512 bits. Each weight then serves so few of them that storing it
// transformed would take longer than they do. So it is transformed in registers, again for every three or four tiles.
#include "kernels/isa/winograd_points.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kSide = kWinogradSide, kTaps = 3;

// One row of positions in some neighbouring tiles.
struct Pass {
  const std::byte* inputs;
  std::byte* sums;
  const std::byte* ahead;  // Weights to ask for, `ahead_step` bytes at each step.
  Index ahead_step;
};

template <class Weights, int kTiles, int kRow>
void multiply_row(const FewTilesCall& call, const Pass& pass) {
  leave_trail();
  const Index tap_step = call.steps * Weights::kBytes, ahead_step = pass.ahead_step;
  const std::byte *lines[kTaps], *ahead = pass.ahead, *tiles[kTiles];
  SLIPSTREAM_UNROLL for (int y = 0; y < kTaps; ++y) lines[y] = call.weights + y * kTaps * tap_step;
  SLIPSTREAM_UNROLL for (int t = 0; t < kTiles; ++t) tiles[t] = pass.inputs + t * call.tile_step;
  F32 sums[kSide][kTiles] = {};
  for (Index left = call.steps; left > 0; left -= kLanes) {
    for (Index k = 0, end = 4 * least<Index>(left, kLanes); k != end; k += 4) {
      __builtin_prefetch(ahead, 0, 2);
      if constexpr (Weights::kBytes == kVectorBytes) __builtin_prefetch(ahead + 64, 0, 2);
      ahead += ahead_step;
      for_each_in_row<Weights, kTaps, kTaps, kRow>([&](int y, int x) { return lines[y] + x * tap_step; }, I16{},
                                                   [&](int x, F32 weights) SLIPSTREAM_INLINE_LAMBDA {
                                                     SLIPSTREAM_UNROLL for (int t = 0; t < kTiles; ++t) sums[x][t] =
                                                         Weights::add(sums[x][t], tiles[t] + x * kVectorBytes + k,
                                                                      weights);
                                                   });
      SLIPSTREAM_UNROLL for (const std::byte*& line : lines) {
        line += Weights::kBytes;
        asm("" : "+r"(line));  // There are no registers for the offset of each tap.
      }
    }
    SLIPSTREAM_UNROLL for (const std::byte*& tile : tiles) tile += kSide * kSide * kVectorBytes;
  }
  EvenAddresses out = {pass.sums, call.sums_tile_step};
  SLIPSTREAM_UNROLL for (const auto& position : sums) {
    SLIPSTREAM_UNROLL for (int t = 0; t < kTiles; ++t) store_raw(out[t], position[t]);
    out = offset_by(out, call.sums_position_step);
  }
}

template <class Weights, int kTiles>
constexpr void (*kRows[kSide])(const FewTilesCall&, const Pass&) = {
    multiply_row<Weights, kTiles, 0>, multiply_row<Weights, kTiles, 1>, multiply_row<Weights, kTiles, 2>,
    multiply_row<Weights, kTiles, 3>, multiply_row<Weights, kTiles, 4>, multiply_row<Weights, kTiles, 5>};

template <class Weights>
void multiply_few_tiles(const FewTilesCall& call) {
  const Index groups = ceil_div(call.tiles, kMostTilesAtOnce);
  // The next vector's weights follow these, and arrive at an even pace.
  const Index ahead_step = ceil_div(kTaps * kTaps * Weights::kBytes, kSide * groups);
  const std::byte* ahead = call.weights + kTaps * kTaps * call.steps * Weights::kBytes;
  for (Index group = 0, next = 0; group < groups; ++group) {
    const Index count = greatest(kLeastTilesAtOnce, ceil_div(call.tiles - next, groups - group));
    const Index first = least(next, call.tiles - count);  // Of five tiles, one is taken twice.
    for (int row = 0; row < kSide; ++row, ahead += call.steps * ahead_step) {
      (count == kMostTilesAtOnce ? kRows<Weights, kMostTilesAtOnce> : kRows<Weights, kLeastTilesAtOnce>)[row](
          call, {call.inputs + first * call.tile_step + row * kSide * kVectorBytes,
                 call.sums + first * call.sums_tile_step + row * kSide * call.sums_position_step, ahead, ahead_step});
    }
    next += count;
  }
}

}  // namespace

extern constexpr FewTilesKernels few_tiles_kernels = {
    {{WeightKind::f32, multiply_few_tiles<FloatWeights>}, {WeightKind::f16, multiply_few_tiles<HalfWeights>}}};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
