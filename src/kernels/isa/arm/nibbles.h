// The GEMM tile's inner loop for blocks of 4-bit weights on AArch64.
#pragma once

#include "kernels/isa/arm/by_lane.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

struct ArmNibbleWeights : NibbleWeights {};

// The sums of one block, for one row and one vector of columns. A block has eight steps, and `a` holds four of them.
#ifdef __ARM_FEATURE_DOTPROD
struct BlockSums {
  I32 sums = {};

  template <int kStep>
  SLIPSTREAM_INLINE void add(int8x16_t w, I32 a) {
    sums = multiply_lane<kStep % kLanes>(sums, as<U8>(w), a);
  }
  SLIPSTREAM_INLINE I32 total() const { return sums; }
};
#else
// A lane for each byte of weights. Sixteen products of a byte and a nibble fit 16 bits.
struct BlockSums {
  int16x8_t low = {}, high = {};

  template <int kStep>
  SLIPSTREAM_INLINE void add(int8x16_t w, I32 a) {
    int16x8_t step, new_low = low, new_high = high;
    if constexpr (kStep == 0) {
      asm volatile("dup %2.4s, %4.s[0]\n\tsmull %0.8h, %3.8b, %2.8b\n\tsmull2 %1.8h, %3.16b, %2.16b"
                   : "=&w"(new_low), "=w"(new_high), "=&w"(step)
                   : "w"(w), "w"(a));
    } else {
      asm volatile("dup %2.4s, %4.s[%5]\n\tsmlal %0.8h, %3.8b, %2.8b\n\tsmlal2 %1.8h, %3.16b, %2.16b"
                   : "+w"(new_low), "+w"(new_high), "=&w"(step)
                   : "w"(w), "w"(a), "i"(kStep % kLanes));
    }
    low = new_low;
    high = new_high;
  }
  SLIPSTREAM_INLINE I32 total() const { return vpaddlq_s16(vpaddq_s16(low, high)); }
};
#endif

// Two steps, from one vector of bytes for each of the kGroup vectors of columns from `first` on.
template <int kStep, int kRows, int kGroup, int kVectors>
SLIPSTREAM_INLINE void take_nibbles(BlockSums (&block)[kRows][kGroup], const I32 (&a)[kRows],
                                    TileWeights<kVectors>& weights, int first) {
  SLIPSTREAM_UNROLL for (int v = 0; v < kGroup; ++v) {
    const U8 both = load_raw<U8>(weights.vector(first + v, kVectorBytes));
    const auto low = as<int8x16_t>((both & 15) - 8);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) block[r][v].template add<kStep>(low, a[r]);
    const auto high = as<int8x16_t>((both >> 4) - 8);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) block[r][v].template add<kStep + 1>(high, a[r]);
  }
  weights.advance(kVectorBytes);
}

template <int kStep, int kRows, int kGroup, int kVectors>
SLIPSTREAM_INLINE void take_half_block(BlockSums (&block)[kRows][kGroup], const std::byte* (&starts)[kRows], Index& k,
                                       TileWeights<kVectors>& weights, int first) {
  I32 a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = load_raw<I32>(starts[r] + k);
  take_nibbles<kStep>(block, a, weights, first);
  take_nibbles<kStep + 2>(block, a, weights, first);
  k += kVectorBytes;
  // A compiler that sees the halves to be neighbours loads both at once, into registers that the sums need.
  asm volatile("" : "+r"(k));
}

// Each sum needs registers for its block too, so the tile is taken a few vectors at a time.
template <int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(ArmNibbleWeights, F32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> all_weights) {
  constexpr int kGroup = kRows == 1 ? least(kVectors, kPanelVectors) : 1;
  const std::byte* starts[kRows];
  find_rows(starts, rows);
  const Index end = 4 * call.segment_steps;
  _Pragma("GCC unroll 1") for (int first = 0; first < kVectors; first += kGroup) {
    TileWeights<kVectors> weights = all_weights;
    F32 group[kRows][kGroup];
    SLIPSTREAM_UNROLL for (int i = 0; i < kRows * kGroup; ++i) {
      group[i / kGroup][i % kGroup] = sums[i / kGroup][first + i % kGroup];
    }
    for (Index k = 0; k != end; weights.advance(kVectorBytes / 2)) {
      BlockSums block[kRows][kGroup];
      take_half_block<0>(block, starts, k, weights, first);
      take_half_block<kLanes>(block, starts, k, weights, first);
      SLIPSTREAM_UNROLL for (int v = 0; v < kGroup; ++v) {
        const F32 scale = load(reinterpret_cast<const Half*>(weights.vector(first + v, kVectorBytes / 2)));
        SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
          group[r][v] = fma(to_float(block[r][v].total()), scale, group[r][v]);
        }
      }
    }
    SLIPSTREAM_UNROLL for (int i = 0; i < kRows * kGroup; ++i) {
      sums[i / kGroup][first + i % kGroup] = group[i / kGroup][i % kGroup];
    }
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
