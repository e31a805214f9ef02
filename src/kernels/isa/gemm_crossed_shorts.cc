// Exact crossed products of small shorts, as kernels/crossing.h describes them.
#include "kernels/isa/crossed_tile.h"
#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

template <int kRows>
SLIPSTREAM_INLINE void cross_some_rows(const std::byte* rows, Index row_step, Index steps, int32_t* minus_crosses) {
  U32 sums[4] = {};  // Unsigned, since they are meant to wrap around.
  for (Index i = 0; i < steps_in_groups(steps); i += kLanes) {
    const I32 is_first = starts_of_pairs(i, steps);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const I32 x = load_raw<I32>(rows + r * row_step + 4 * i);
      sums[r] = as<U32>(dot_pairs(as<I32>(sums[r]), as<I16>(x & is_first), as<I16>(shuffle<SwapLanes<1>>(x, x))));
    }
  }
  const U32 totals = -sum_lanes_of_four(sums);
  __builtin_memcpy(minus_crosses, &totals, kRows * sizeof(int32_t));
}

void cross_rows(const GemmCall& call, int32_t* minus_crosses) {
  const Walk rows = call.activations;
  const Index count = call.rows, steps = call.segment_steps;
  Index row = 0;
  for (; row + 4 <= count; row += 4)
    cross_some_rows<4>(rows.first + row * rows.step, rows.step, steps, minus_crosses + row);
  for (; row < count; ++row) cross_some_rows<1>(rows.first + row * rows.step, rows.step, steps, minus_crosses + row);
}

void cross_columns(const GemmCall& call, int32_t* minus_crosses) {
  for (Index column = 0; column < call.columns; column += kLanes) {
    const auto [weights, step_bytes] = weights_of_column(call, column, call.columns);
    I32 sums = {};
    for (Index step = 0; step < call.segment_steps; step += 2) {
      if (!starts_crossed_pair(step, call.segment_steps)) continue;
      const std::byte* const pair = weights + step * step_bytes;
      sums = dot_pairs(sums, load_raw<I16>(pair), load_raw<I16>(pair + step_bytes));
    }
    store_raw(minus_crosses + column, -as<U32>(sums));
  }
}

template <int kRows, int kVectors>
[[gnu::noinline]] void multiply_short_tile(const GemmCall& call, const int32_t* of_rows, Index row, Index column,
                                           Fetcher& fetcher) {
  constexpr int kStepBytes = kVectors * kVectorBytes;
  const std::byte* a[kRows];
  hold_rows(a, SpacedRows{{}, {call.activations.first + row * call.activations.step, call.activations.step}, {}, {}});
  const int32_t* const of_columns = static_cast<const int32_t*>(call.initial) + column;
  I32 sums[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE sums[r][v] =
      as<I32>(load_raw<U32>(of_columns + v * kLanes) + as<U32>(load_splat(of_rows + row + r)));
  const std::byte* const weights = call.weights + column * call.column_bytes;
  const std::byte* const ahead = fetcher.take_share();
  add_crossed_slice<kStepBytes>(
      sums, a, {0, call.segment_steps}, weights,
      [](const std::byte* step, int v) { return load_raw<I16>(step + v * kVectorBytes); },
      ahead != nullptr ? ahead : weights);
  const EvenAddresses out = {call.out.first + row * call.out.step + 4 * column, call.out.step};
  SLIPSTREAM_EACH_IN_TILE store_raw(out[r] + v * kVectorBytes, sums[r][v]);
}

using ShortTile = void (*)(const GemmCall&, const int32_t*, Index, Index, Fetcher&);

template <int kRows>
constexpr ShortTile kShortTiles[kPanelVectors] = {multiply_short_tile<kRows, 1>, multiply_short_tile<kRows, 2>,
                                                  multiply_short_tile<kRows, 3>, multiply_short_tile<kRows, 4>};

void multiply_shorts(const GemmCall& call, const int32_t* of_rows) {
  static constexpr const ShortTile* kByRows[kTileRows] = {kShortTiles<1>, kShortTiles<2>, kShortTiles<3>,
                                                          kShortTiles<4>, kShortTiles<5>, kShortTiles<6>};
  Fetcher fetcher(call);
  for (Index column = 0; column < call.columns; column += kPanelColumns) {
    const Index vectors = ceil_div(least<Index>(call.columns - column, kPanelColumns), kLanes);
    for (Index row = 0, rows = 0; row < call.rows; row += rows) {
      const Index left = call.rows - row;
      rows = left <= kTileRows ? left : least<Index>((left + 1) / 2, kTileRows);  // The last two tiles are alike.
      kByRows[rows - 1][vectors - 1](call, of_rows, row, column, fetcher);
    }
  }
}

}  // namespace

extern constexpr ShortCrossingKernels short_crossing_kernels = {cross_rows, cross_columns, multiply_shorts};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
