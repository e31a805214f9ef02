// What the float products that leave out zeros share: gemm_skipping.cc for many rows, gemm_skipping_row.cc for one.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr Index kMostBlockSteps = least<Index>(64, 2048 / kVectorBytes);

// A bit for each of up to kMostBlockSteps activations.
SLIPSTREAM_INLINE uint64_t find_nonzeros(const std::byte* activations, Index count) {
  const auto* words = reinterpret_cast<const int32_t*>(activations);
  uint64_t zeros = 0;
  if (count == kMostBlockSteps) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kMostBlockSteps; i += kLanes) zeros |= zero_lanes(load_ints(words + i)) << i;
  } else {
    for_each_vector(count, [&](Index i, auto... rest) { zeros |= zero_lanes(load_ints(words + i, rest...)) << i; });
  }
  return ~zeros & ~uint64_t{0} >> (64 - count);
}

// For one segment. Does nothing if too few activations are zero.
template <class Weights>
bool multiply_one_row(const GemmCall& call, std::byte* scratch);

SLIPSTREAM_INLINE Index one_row_scratch_bytes(Index steps) { return 4 * (steps + kMostBlockSteps); }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
