// The sums of a tile over blocks of int4 weights, as they are packed or unpacked to bytes. Arm has its own.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

template <bool kUnpacked>
struct BlockWeights : NibbleWeights {
  static constexpr bool kIsUnpacked = kUnpacked;
};

SLIPSTREAM_INLINE U8 unpack_nibbles(const std::byte* from, int shift) {
  return (as<U8>(load_raw<U32>(from) >> shift) & 15) - 8;
}

// For vectors `kFirst` up to `kEnd` of the tile.
template <bool kUnpacked, int kFirst, int kEnd, int kRows, int kAll>
SLIPSTREAM_INLINE void add_nibble_blocks(F32 (&sums)[kRows][kAll], const GemmCall& call, const auto& rows,
                                         TileWeights<kAll> weights) {
  constexpr int kVectors = kEnd - kFirst;
  const std::byte* a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = rows.activations[r];
  for (Index k = 0; k < 4 * call.segment_steps;) {
    I32 partial[kRows][kVectors];
    const auto take_two_steps = [&](Index first, bool starts) SLIPSTREAM_INLINE_LAMBDA {
      if constexpr (kLanes == 16 && kAll >= 3 && kFirst == 0 && !kUnpacked) weights.fetch_ahead(kVectorBytes);
      if constexpr (lags_memory(kRows)) weights.fetch_next_tile(kVectorBytes);
      SLIPSTREAM_UNROLL for (int shift = 0; shift < 8; shift += 4) {
        U8 w[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          const std::byte* from = weights.vector(kFirst + v, kVectorBytes);
          // Whole blocks ahead, since each half of a tile reads its own lines.
          if constexpr (outruns_weights(kRows, kAll) && kUnpacked)
            __builtin_prefetch(from + 2 * kAll * kLanes * kUnpackedBlockBytes);
          w[v] = kUnpacked ? load_raw<U8>(from) : unpack_nibbles(from, shift);
        }
        if (kUnpacked || shift > 0) weights.advance(kVectorBytes);
        SLIPSTREAM_EACH_IN_TILE {
          const U8 quad = as<U8>(splat(load_raw<int32_t>(a[r] + first + shift)));
          partial[r][v] =
              starts && shift == 0 ? first_small_quads(quad, w[v]) : dot_small_quads(partial[r][v], quad, w[v]);
        }
        asm("" ::: "memory");  // Reloading is cheaper than holding the high nibbles in registers that the tile needs.
      }
    };
    const Index end = k + kNibbleBlock;
    if constexpr (kUnpacked) {
      take_two_steps(k, true);
      k += 8;
    } else {
      SLIPSTREAM_EACH_IN_TILE partial[r][v] = I32{};
    }
    if constexpr (kUnpacked && kHasByteDot && kLanes == 16) {  // These steps are so short that a loop would show.
      SLIPSTREAM_UNROLL for (int left = kNibbleBlock - 8; left > 0; left -= 8) take_two_steps(end - left, false);
      k = end;
    }
    for (; k != end; k += 8) take_two_steps(k, false);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 scale = load(reinterpret_cast<const Half*>(weights.vector(kFirst + v, kVectorBytes / 2)));
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r][kFirst + v] = fma(to_float(total_of_small_quads(partial[r][v])), scale, sums[r][kFirst + v]);
      }
    }
    if constexpr (lags_memory(kRows)) weights.fetch_next_tile(kVectorBytes / 2);
    weights.advance(kVectorBytes / 2);
  }
}

template <bool kUnpacked, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(BlockWeights<kUnpacked>, F32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights) {
  // Each sum takes two registers, which half of a wide tile has.
  constexpr int kHalf = kVectors - (kRows * kVectors > 12 ? kVectors / 2 : 0);
  add_nibble_blocks<kUnpacked, 0, kHalf>(sums, call, rows, weights);
  if constexpr (kHalf < kVectors) add_nibble_blocks<kUnpacked, kHalf, kVectors>(sums, call, rows, weights);
}

inline void unpack_blocks(const std::byte* from, Index columns, Index depth, std::byte* to) {
  for (Index left = round_up(columns, kLanes); left > 0; left -= kPanelColumns) {
    const Index step_bytes = 4 * least<Index>(left, kPanelColumns);
    for (Index block = 0; block < depth / kNibbleBlock; ++block) {
      for (int word = 0; word < 4; ++word, from += step_bytes, to += 2 * step_bytes) {
        for (Index i = 0; i < step_bytes; i += kVectorBytes) {
          store_raw(to + i, unpack_nibbles(from + i, 0));
          store_raw(to + step_bytes + i, unpack_nibbles(from + i, 4));
        }
      }
      for (Index i = 0; i < step_bytes; i += kVectorBytes, from += kVectorBytes / 2, to += kVectorBytes / 2) {
        __builtin_memcpy(to, from, kVectorBytes / 2);
      }
    }
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
