// The GEMMs of cores with byte matrix products.
#include "kernels/isa/arm/gemm_sets.h"
#include "kernels/isa/arm/matrix_multiply.h"
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::i8mm {
namespace {

Index spin(WeightKind kind, Index rounds) {
  if (kind != WeightKind::i8_quads) return neon::spin(kind, rounds);
  constexpr int kSquares = 24, kMacsPerSquare = 2 * 2 * 8;
  I32 squares[kSquares] = {};
  for (Index round = 0; round < rounds; ++round) {
    SLIPSTREAM_UNROLL for (I32& square : squares) square = multiply_square(square, uint64x2_t{}, U8{});
  }
  return rounds * kSquares * kMacsPerSquare;
}

}  // namespace

extern constexpr GemmKernels gemm_kernels = {
    .panel_columns = kPanelColumns,
    .halves_are_fast = true,
    .multiply = {{WeightKind::f32, neon::multiply_floats},
                 {WeightKind::f16, neon::multiply_halves},
                 {WeightKind::i8_floats, neon::multiply_byte_floats},
                 {WeightKind::i16_pairs, neon::multiply_short_pairs},
                 {WeightKind::i8_pairs, neon::multiply_signed_pairs},
                 {WeightKind::i8_quads, multiply<DoubleQuadWeights>},
                 {WeightKind::i4_blocks, neondot::multiply_nibbles}},
    .spin = spin,
    .byte_storage = Storage::i8,
    .splits_pairs = true,
    .joins_quads = true,
};

}  // namespace slipstream::kernels::i8mm
