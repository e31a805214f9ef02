// The GEMM tile's inner loop for i8mm, whose instruction multiplies two rows by two columns over eight bytes.
#pragma once

#include "kernels/isa/arm/by_lane.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Packed as GemmKernels::joins_quads describes.
struct DoubleQuadWeights : QuadWeights {};

// `square` is two columns of one row, then of the next.
SLIPSTREAM_INLINE I32 multiply_square(I32 square, uint64x2_t rows, U8 columns) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(square) : "w"(rows), "w"(columns));
  return square;
}

// Compilers load the second into a lane instead, which is slower and needs its address added up first.
SLIPSTREAM_INLINE uint64x2_t join_rows(uint64x1_t first, uint64x1_t second) {
  uint64x2_t both;
  asm("zip1 %0.2d, %1.2d, %2.2d" : "=w"(both) : "w"(first), "w"(second));
  return both;
}

// `load_row(address)` gives eight bytes. A last row without a partner is taken twice.
template <int kRows, int kPairs, int kVectors>
SLIPSTREAM_INLINE void take_double_step(I32 (&squares)[kPairs][kVectors][2], const std::byte* (&starts)[kRows],
                                        const TileWeights<kVectors>& weights, auto load_row) {
  const auto load_columns = [&](int i) {
    return load_raw<U8>(weights.vector(i / 2, 2 * kVectorBytes) + i % 2 * kVectorBytes);
  };
  U8 next = load_columns(0);
  uint64x2_t a[kPairs];
  SLIPSTREAM_UNROLL for (int p = 0; p < kPairs; ++p) {
    a[p] = join_rows(load_row(starts[2 * p]), load_row(starts[least(2 * p + 1, kRows - 1)]));
  }
  SLIPSTREAM_UNROLL for (int i = 0; i < 2 * kVectors; ++i) {
    const U8 columns = next;
    if (i + 1 < 2 * kVectors) next = load_columns(i + 1);
    SLIPSTREAM_UNROLL for (int p = 0; p < kPairs; ++p) {
      squares[p][i / 2][i % 2] = multiply_square(squares[p][i / 2][i % 2], a[p], columns);
    }
  }
}

SLIPSTREAM_INLINE I32 low_halves(I32 a, I32 b) { return __builtin_shufflevector(a, b, 0, 1, 4, 5); }
SLIPSTREAM_INLINE I32 high_halves(I32 a, I32 b) { return __builtin_shufflevector(a, b, 2, 3, 6, 7); }

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(DoubleQuadWeights, I32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights) {
  constexpr int kPairs = (kRows + 1) / 2;
  I32 squares[kPairs][kVectors][2];
  SLIPSTREAM_EACH_IN_TILE {
    if (r % 2 != 0) continue;
    squares[r / 2][v][0] = low_halves(sums[r][v], sums[least(r + 1, kRows - 1)][v]);
    squares[r / 2][v][1] = high_halves(sums[r][v], sums[least(r + 1, kRows - 1)][v]);
  }
  const std::byte* starts[kRows];
  find_rows(starts, rows);
  const Index steps = call.segment_steps;
  // A segment with an odd number of steps shares eight bytes of weights with its neighbour. Each takes its own half,
  // with zeros for the activations of the other.
  bool is_halfway = false;
  for (const Index *segment = call.segments, *last = segment + call.segment_count; segment != last; ++segment) {
    for (Index k = *segment, end = k + 4 * steps; k != end;) {
      if (is_halfway || end - k == 4) {
        take_double_step(squares, starts, weights, [&](const std::byte* row) {
          return vcreate_u64(uint64_t{load_raw<uint32_t>(row + k)} << (is_halfway ? 32 : 0));
        });
        weights.advance(is_halfway ? 2 * kVectorBytes : 0);
        is_halfway = !is_halfway;
        k += 4;
      }
      for (; k + 8 <= end; k += 8) {
        take_double_step(squares, starts, weights, [&](const std::byte* row) { return load_raw<uint64x1_t>(row + k); });
        weights.advance(2 * kVectorBytes);
      }
    }
  }
  SLIPSTREAM_EACH_IN_TILE {
    const auto& both = squares[r / 2][v];
    sums[r][v] = r % 2 == 0 ? low_halves(both[0], both[1]) : high_halves(both[0], both[1]);
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
