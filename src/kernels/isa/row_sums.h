// Adds up rows of byte activations, for weights that have a zero point.
#pragma once

#include "kernels/gemm.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

template <class V = U8>
int32_t sum_of_row(const GemmCall& call, const std::byte* row) {
  I32 sums = {};
  for (Index segment = 0; segment < call.segment_count; ++segment) {
    const auto* words = reinterpret_cast<const int32_t*>(row + call.segments[segment]);
    for_each_vector(call.segment_steps, [&](Index i, auto... rest) {
      sums = dot_quads(sums, as<V>(load_ints(words + i, rest...)), V{} + 1);
    });
  }
  return sum_lanes(sums);
}

// The sums of up to six rows at once, which share their sums across lanes. Lane r has that of row r.
template <int kRows, class V = U8>
SLIPSTREAM_INLINE I32 sums_of_rows(const GemmCall& call, const auto& activations) {
  static_assert(kRows <= 6);
  I32 sums[6] = {};
  for (Index segment = 0; segment < call.segment_count; ++segment) {
    const Index start = call.segments[segment];
    for_each_vector(call.segment_steps, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        const auto* words = reinterpret_cast<const int32_t*>(activations[r] + start);
        sums[r] = dot_quads(sums[r], as<V>(load_ints(words + i, rest...)), U8{} + 1);
      }
    });
  }
  const I32 last = fold_two<1>(sums[4], sums[5]);
  const I32 all = fold_two<4 % kLanes>(fold_two<2>(fold_two<1>(sums[0], sums[1]), fold_two<1>(sums[2], sums[3])),
                                       last + shuffle<SwapLanes<2>>(last, last));
  return kLanes > 8 ? all + shuffle<SwapLanes<8 % kLanes>>(all, all) : all;
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
