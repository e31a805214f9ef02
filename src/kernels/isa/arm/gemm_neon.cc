// The GEMMs of any AArch64 core. Without dot products, bytes are multiplied as 16-bit numbers.
#include "kernels/isa/arm/by_lane.h"
#include "kernels/isa/arm/gemm_sets.h"
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::neon {

void multiply_short_pairs(const GemmCall& call) { multiply<ByLane<PairWeights<int16_t>>>(call); }
void multiply_signed_pairs(const GemmCall& call) { multiply<ByLane<PairWeights<int8_t>>>(call); }
void multiply_unsigned_pairs(const GemmCall& call) { multiply<ByLane<PairWeights<uint8_t>>>(call); }

Index spin(WeightKind kind, Index rounds) {
  return kind == WeightKind::f32 ? spin_by_lane<F32, F32>(rounds, 1) : spin_by_lane<I32, I16>(rounds, 1);
}

extern constexpr GemmKernels gemm_kernels = {
    .panel_columns = kPanelColumns,
    .halves_are_fast = true,
    .multiply = {{WeightKind::f32, multiply_floats},
                 {WeightKind::f16, multiply_halves},
                 {WeightKind::i8_floats, multiply_byte_floats},
                 {WeightKind::i16_pairs, multiply_short_pairs},
                 {WeightKind::i8_pairs, multiply_signed_pairs},
                 {WeightKind::u8_pairs, multiply_unsigned_pairs},
                 {WeightKind::i4_blocks, multiply_nibbles}},
    .spin = spin,
    .byte_storage = Storage::i8,
    .splits_pairs = true,
};

}  // namespace slipstream::kernels::neon
