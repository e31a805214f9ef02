// Stages the rows of a crossed product: their values, scaled, and then a tail with what was found out about them.
#pragma once

#include "kernels/isa/crossed_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The places in a row's tail: its scale, and minus its crosses.
constexpr int kRowScale = 0, kRowCrosses = 1;

// A row comes in so many pieces of so many values, which start at these bytes.
struct Segments {
  const Index* starts;
  Index count, steps;
};

// Copies rows, each vector as `change(values, depth)` makes it. Their tails get the bits of their largest sizes.
template <int kRows>
SLIPSTREAM_INLINE void gather_rows(Segments segments, auto& next_row, auto change, float* to, Index stride) {
  const Index steps = segments.steps, depth = segments.count * steps, padded = round_up(depth, kLanes);
  const std::byte* from[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) from[r] = next_row();
  I32 largest[kRows] = {};  // As bits, a NaN is the largest of all.
  for (Index segment = 0, first = 0; first < depth; ++segment, first += steps) {
    const Index start = segments.starts[segment];
    for_each_vector(steps, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      F32 x[kRows];
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        x[r] = change(load(reinterpret_cast<const float*>(from[r] + start) + i, rest...), first + i);
        largest[r] = greatest(largest[r], as<I32>(abs(x[r])));
      }
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) store(to + r * stride + first + i, x[r]);
    });
  }
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    if (steps != depth) store(to + r * stride + depth, F32{});
    store_raw(to + r * stride + padded, fold_lanes(largest[r], greatest<I32>));
  }
}

template <int kExponent, int kRows>
SLIPSTREAM_INLINE void normalize_gathered(Index depth, float* rows, Index stride) {
  const Index padded = round_up(depth, kLanes);
  F32 factors[kRows], crosses[kRows] = {};
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    float* const tail = rows + r * stride + padded;
    const auto [factor, scale] = normalizer_for<kExponent>(load_raw<int32_t>(tail));
    factors[r] = splat(factor);
    tail[kRowScale] = scale + 0 * *tail;  // NaN for an infinity, whose sums could have either sign.
  }
  for (Index i = 0; i < padded; i += kLanes) {
    const I32 is_first = starts_of_pairs(i, depth);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 x = load(rows + r * stride + i) * factors[r];
      crosses[r] = fma(as<F32>(as<I32>(x) & is_first), shuffle<SwapLanes<1>>(x, x), crosses[r]);
      store(rows + r * stride + i, x);
    }
  }
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) rows[r * stride + padded + kRowCrosses] = -sum_lanes(crosses[r]);
}

// Stages the rows whose addresses `next_row` gives, so that each reaches 2^kExponent. They are normalised a turn after
// they are gathered, so that nothing waits for their sizes.
template <int kExponent, int kRows = 6>
SLIPSTREAM_INLINE void stage_rows(Index count, Segments segments, auto& next_row, auto change, float* to,
                                  Index stride) {
  const Index turns = count / kRows;
  for (Index turn = 0; turn <= turns; ++turn) {
    if (turn < turns) gather_rows<kRows>(segments, next_row, change, to + turn * kRows * stride, stride);
    if (turn > 0)
      normalize_gathered<kExponent, kRows>(segments.count * segments.steps, to + (turn - 1) * kRows * stride, stride);
  }
  if constexpr (kRows > 1)
    stage_rows<kExponent, 1>(count % kRows, segments, next_row, change, to + turns * kRows * stride, stride);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
