// Grouped convolutions whose groups fit a vector: as GemmKernels describes them. Nothing is broadcast. Each turn is
// a depthwise convolution of the same activations, and a lane of its sums belongs to another output of the same group.
#pragma once

#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

struct FloatGroups {
  using Sum = F32;
  static constexpr int kChannelBytes = 4;
  SLIPSTREAM_INLINE static F32 load_channels(const std::byte* from) { return load_raw<F32>(from); }
  SLIPSTREAM_INLINE static F32 add(F32 sum, F32 x, F32 w) { return fma(x, w, sum); }
  SLIPSTREAM_INLINE static F32 in_order(F32 sums) { return sums; }
};

#if defined(SLIPSTREAM_ISA_AVX512) || defined(SLIPSTREAM_ISA_EMULATED512)
#define SLIPSTREAM_HAS_BYTE_GROUPS
struct ByteGroups {
  using Sum = I32;
  static constexpr int kChannelBytes = 1;
  static constexpr int lane(int i) { return static_cast<int>(group_lane_of_bytes(i)); }
  SLIPSTREAM_INLINE static U8 load_channels(const std::byte* from) { return load_four_times(from); }
  SLIPSTREAM_INLINE static I32 add(I32 sum, U8 x, U8 w) { return dot_quads(sum, x, w); }
  SLIPSTREAM_INLINE static I32 in_order(I32 sums) { return shuffle<ByteGroups>(sums, sums); }
};
#endif

// Adds up kCount turns from kFirst on, with each lane moved to where the first of them has its output.
template <int kCount, int kFirst = 0, class Sum, int kAll>
SLIPSTREAM_INLINE Sum join_turns(const Sum (&turns)[kAll]) {
  if constexpr (kCount == 1) {
    return turns[kFirst];
  } else {
    const Sum later = join_turns<kCount / 2, kFirst + kCount / 2>(turns);
    return join_turns<kCount / 2, kFirst>(turns) + shuffle<SwapLanes<kCount / 2>>(later, later);
  }
}

// The same for the turns whose weights start at `weight_column`, over all taps.
template <class Groups, int kCount>
SLIPSTREAM_INLINE void sum_turns(typename Groups::Sum (&joined)[kTileRows], const GemmCall& call,
                                 const std::byte* const (&pixels)[kTileRows], Index offset, Index weight_column,
                                 Index weight_columns) {
  using Sum = typename Groups::Sum;
  constexpr int kRows = kTileRows, kVectors = kCount;
  if constexpr (kCount > kPanelVectors) {
    Sum later[kRows];
    sum_turns<Groups, kCount / 2>(joined, call, pixels, offset, weight_column, weight_columns);
    sum_turns<Groups, kCount / 2>(later, call, pixels, offset, weight_column + kCount / 2 * kLanes, weight_columns);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) joined[r] += shuffle<SwapLanes<kCount / 2>>(later[r], later[r]);
  } else {
    auto [weights, tap_bytes] = weights_of_column(call, weight_column, weight_columns);
    Sum sums[kRows][kVectors];
    SLIPSTREAM_EACH_IN_TILE sums[r][v] = Sum{};
    const Index* tap = call.segments;
    do {
      using Step = decltype(Groups::load_channels(nullptr));
      Step w[kVectors];
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load_raw<Step>(weights + v * kVectorBytes);
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        const Step x = Groups::load_channels(pixels[r] + (*tap + offset));
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Groups::add(sums[r][v], x, w[v]);
      }
      weights += tap_bytes;
    } while (++tap != call.segments + call.segment_count);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) joined[r] = join_turns<kCount>(sums[r]);
  }
}

template <class Groups, int kTurns>
[[gnu::noinline]] void multiply_groups_in_turns(const GemmCall& call) {
  using Sum = typename Groups::Sum;
  const Index vectors = ceil_div(call.columns, kLanes);
  for (RowCursor cursor(call); cursor.left() > 0;) {
    const int count = static_cast<int>(least<Index>(cursor.left(), kTileRows));
    ListedRows rows;
    cursor.list(rows, count);
    const std::byte* pixels[kTileRows];
    hold_rows(pixels, rows);
    for (Index vector = 0; vector < vectors; ++vector) {
      const Index column = least(vector * kLanes, call.columns - kLanes);
      Sum sums[kTileRows];
      sum_turns<Groups, kTurns>(sums, call, pixels, column * Groups::kChannelBytes, vector * kTurns * kLanes,
                                vectors * kTurns * kLanes);
      const Sum initial = load_raw<Sum>(static_cast<const int32_t*>(call.initial) + column);
      F32 tile[kTileRows][1];
      SLIPSTREAM_UNROLL for (int r = 0; r < kTileRows; ++r) {
        tile[r][0] = __builtin_convertvector(Groups::in_order(sums[r]) + initial, F32);
      }
      finish(tile, call.epilogue, rows, column);
    }
    cursor.skip(count);
  }
}

template <class Groups, int kTurns = kLanes* Groups::kChannelBytes / 4>
void multiply_groups(const GemmCall& call) {
  if (call.segment_steps == kTurns) return multiply_groups_in_turns<Groups, kTurns>(call);
  // Floats in groups of one are depthwise.
  if constexpr (kTurns > (Groups::kChannelBytes == 4 ? 2 : 1)) multiply_groups<Groups, kTurns / 2>(call);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
