// A float product of a single row waits for its weights. It reads only those whose activations are not zero, where
// they are packed, and adds the products in the same order as the dense kernels do.
#include "kernels/isa/gemm_skipping.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kWidestTile = 8;

// The steps of one row whose activations are not zero.
struct Steps {
  const int32_t *begin, *end;
};

SLIPSTREAM_INLINE Steps list_steps(const std::byte* activations, Index count, int32_t* list) {
  int32_t* end = list;
  for (Index first = 0; first < count; first += kMostBlockSteps) {
    uint64_t left = find_nonzeros(activations + 4 * first, least(kMostBlockSteps, count - first));
#ifdef SLIPSTREAM_VECTORS_AVX512BW
    SLIPSTREAM_UNROLL for (int i = 0; i < kMostBlockSteps; i += kLanes, left >>= kLanes) {
      store_raw(end, keep_lanes(lane_numbers() + static_cast<int32_t>(first + i), left & 0xFFFF));
      end += __builtin_popcountll(left & 0xFFFF);
    }
#else
    for (; left != 0; left &= left - 1) *end++ = static_cast<int32_t>(first) + __builtin_ctzll(left);
#endif
  }
  return {list, end};
}

// Takes tiles of this width while they have whole panels or are the last one, and narrower tiles for the rest.
template <class Weights, int kVectors>
SLIPSTREAM_INLINE void multiply_steps(const GemmCall& call, Steps steps, const TileRows& row, Index column) {
  const auto* activations = reinterpret_cast<const float*>(call.activations.first + call.segments[0]);
  for (; column + (kVectors - 1) * kLanes < call.columns; column += kVectors * kLanes) {
    const TileWeights<kVectors> weights = {call.weights + column * call.column_bytes,
                                           kPanelColumns * call.column_bytes};
    F32 sums[1][kVectors] = {};
    if (const auto* initial = static_cast<const float*>(call.initial)) {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] = load(initial + column + v * kLanes);
    }
    for (const int32_t* step = steps.begin; step != steps.end; ++step) {
      const F32 activation = load_splat(activations + *step);
      const Index offset = Index{*step} * TileWeights<kVectors>::kPerPanel * Weights::kBytes;
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
          fma(activation, Weights::load_step(weights.vector(v, Weights::kBytes) + offset, I16{}), sums[0][v]);
    }
    F32 spilled[1][kVectors];  // A copy, or the sums would be stored at every step.
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) spilled[0][v] = sums[0][v];
    finish_spilled(spilled, call.epilogue, row, column, call.columns);
  }
  constexpr int kNarrower = kVectors > kPanelVectors ? kVectors / 2 : kVectors - 1;
  if constexpr (kNarrower > 0) multiply_steps<Weights, kNarrower>(call, steps, row, column);
}

}  // namespace

template <class Weights>
bool multiply_one_row(const GemmCall& call, std::byte* scratch) {
  const std::byte* const activations = call.activations.first + call.segments[0];
  Index count = 0;  // Counting is much quicker than listing, which a dense row is spared.
  for (Index first = 0; first < call.segment_steps; first += kMostBlockSteps)
    count += __builtin_popcountll(
        find_nonzeros(activations + 4 * first, least(kMostBlockSteps, call.segment_steps - first)));
  // A narrow panel's step is a single cache line, whose neighbours arrive with it.
  if (8 * count > (kLanes == 16 ? 6 : 5) * call.segment_steps) return false;
  TileRows row;
  row.out[0] = call.out.first;
  row.residual[0] = call.residual.first;
  multiply_steps<Weights, kWidestTile>(
      call, list_steps(activations, call.segment_steps, reinterpret_cast<int32_t*>(scratch)), row, 0);
  return true;
}

template bool multiply_one_row<FloatWeights>(const GemmCall& call, std::byte* scratch);
template bool multiply_one_row<HalfWeights>(const GemmCall& call, std::byte* scratch);

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
