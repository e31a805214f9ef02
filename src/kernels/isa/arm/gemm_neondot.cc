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

extern const GemmKernels gemm_kernels = {
    .panel_columns = kPanelColumns,
    .halves_are_fast = true,
    .multiply = {neon::multiply_floats, neon::multiply_halves, neon::multiply_byte_floats, neon::multiply_short_pairs,
                 neon::multiply_signed_pairs, nullptr, multiply<ByLane<QuadWeights>>, multiply_nibbles},
    .spin = spin,
    .byte_storage = Storage::i8,
    .splits_pairs = true,
};

}  // namespace slipstream::kernels::neondot
