// Folds a vector's worth of rows at once, so that they share the work across lanes.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Each span takes the even or the odd units of that span in `a`, and then those in `b`.
template <int kUnit, int kSpan, int kOdd>
struct Unzip {
  static constexpr int lane(int i) {
    const int place = i % (kSpan / 2), source = i % kSpan < kSpan / 2 ? 0 : kLanes;
    return source + i / kSpan * kSpan + (place / kUnit * 2 + kOdd) * kUnit + place % kUnit;
  }
};

// Lane r combines the lanes of vectors[r], in the same order for every r.
template <int kCount = kLanes>
SLIPSTREAM_INLINE F32 fold_each(const F32* vectors, auto combine) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    constexpr int kUnit = kCount <= 4 ? 1 : 4, kSpan = kCount <= 4 ? 4 : kLanes;
    const F32 a = fold_each<kCount / 2>(vectors, combine), b = fold_each<kCount / 2>(vectors + kCount / 2, combine);
    return combine(shuffle<Unzip<kUnit, kSpan, 0>>(a, b), shuffle<Unzip<kUnit, kSpan, 1>>(a, b));
  }
}

// The same for `vector_of(r)`, of up to kLanes rows.
SLIPSTREAM_INLINE F32 fold_each(Index rows, auto vector_of, auto combine) {
  F32 vectors[kLanes];
  for (Index row = 0; row < rows; ++row) vectors[row] = vector_of(row);
  if (rows < kLanes) {
    SLIPSTREAM_UNROLL for (int row = 0; row < kLanes; ++row) vectors[row] = vectors[least<Index>(row, rows - 1)];
  }
  return fold_each(vectors, combine);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
