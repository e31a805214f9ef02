// The GEMMs of cores with byte dot products.
#include "kernels/isa/arm/gemm_sets.h"
#include "kernels/isa/arm/nibbles.h"
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::neondot {
namespace {

Index spin(WeightKind kind, Index rounds) {
  return kind == WeightKind::i8_quads ? spin_by_lane<I32, U8>(rounds, 4) : neon::spin(kind, rounds);
}

}  // namespace

void multiply_nibbles(const GemmCall& call) { multiply<ArmNibbleWeights>(call); }

extern constexpr GemmKernels gemm_kernels = {
    .panel_columns = kPanelColumns,
    .halves_are_fast = true,
    .multiply = {{WeightKind::f32, neon::multiply_floats},
                 {WeightKind::f16, neon::multiply_halves},
                 {WeightKind::i8_floats, neon::multiply_byte_floats},
                 {WeightKind::i16_pairs, neon::multiply_short_pairs},
                 {WeightKind::i8_pairs, neon::multiply_signed_pairs},
                 {WeightKind::i8_quads, multiply<ByLane<QuadWeights>>},
                 {WeightKind::i4_blocks, multiply_nibbles}},
    .spin = spin,
    .byte_storage = Storage::i8,
    .splits_pairs = true,
};

}  // namespace slipstream::kernels::neondot
