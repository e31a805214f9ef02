// The sums of a tile over int4 or int2 weights with one scale for each column, for processors with byte dot products.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

template <int kBits>
struct PackedQuads : QuadWeights {
  static constexpr bool kSumsItself = true, kIsDeep = true;
  static constexpr int kSteps = 8 / kBits;  // In a vector of bytes.

  // A weight at the top of its byte has its sign in the right place, and is only too large by a power of two.
  SLIPSTREAM_INLINE static U8 enlarged(const std::byte* from, int step) {
    return as<U8>(load_raw<U32>(from) << (8 - kBits * (step + 1))) & static_cast<uint8_t>(0xFF << (8 - kBits));
  }

  template <int kRows, int kVectors>
  SLIPSTREAM_INLINE static void sum(I32 (&sums)[kRows][kVectors], const GemmCall& call, const auto& rows, Index column,
                                    Fetcher& fetcher) {
    // One row has too few sums under way, unless odd and even steps have their own.
    constexpr int kSets = kRows * kVectors <= 4 ? 2 : 1;
    I32 sets[kSets][kRows][kVectors] = {};
    const std::byte* a[kRows];
    hold_rows(a, rows);
    TileWeights<kVectors> weights = {call.weights + column * call.column_bytes, kPanelColumns * call.column_bytes};
    if constexpr (kRows > 2) fetcher.fetch_at_once();
    for (Index k = call.segments[0], end = k + 4 * call.segment_steps; k != end; k += 4 * kSteps) {
      weights.fetch_ahead(kVectorBytes);
      SLIPSTREAM_UNROLL for (int step = 0; step < kSteps; ++step) {
        U8 w[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = enlarged(weights.vector(v, kVectorBytes), step);
        SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r)
            add_to_row<QuadWeights>(sets[step % kSets][r], a[r] + k + 4 * step, w);
        if constexpr (kRows > 2) asm("" ::: "memory");  // There are no registers to keep the packed weights in.
      }
      weights.advance(kVectorBytes);
    }
    const auto* initial = static_cast<const int32_t*>(call.initial);
    SLIPSTREAM_EACH_IN_TILE {
      const I32 total = kSets == 1 ? sets[0][r][v] : sets[0][r][v] + sets[kSets - 1][r][v];
      sums[r][v] = total >> (8 - kBits);
      if (initial != nullptr) sums[r][v] += load_raw<I32>(initial + column + v * kLanes);
    }
  }
};

template <int kBits>
void unpack_quads(const std::byte* from, Index columns, Index depth, std::byte* to) {
  constexpr int kSteps = PackedQuads<kBits>::kSteps;
  constexpr uint8_t kSign = 1 << (kBits - 1), kField = 2 * kSign - 1;
  for (Index left = round_up(columns, kLanes); left > 0; left -= kPanelColumns) {
    const Index step_bytes = 4 * least<Index>(left, kPanelColumns);
    for (Index word = 0; word < depth / 4 / kSteps; ++word, from += step_bytes, to += kSteps * step_bytes) {
      for (Index i = 0; i < step_bytes; i += kVectorBytes) {
        SLIPSTREAM_UNROLL for (int step = 0; step < kSteps; ++step) {
          const U8 field = as<U8>(load_raw<U32>(from + i) >> (kBits * step)) & kField;
          store_raw(to + step * step_bytes + i, (field ^ kSign) - kSign);
        }
      }
    }
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
