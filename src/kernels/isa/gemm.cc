#include "kernels/isa/gemm_groups.h"
#include "kernels/isa/gemm_nibbles.h"
#include "kernels/isa/gemm_packed.h"

namespace slipstream::kernels::SLIPSTREAM_BASE_ISA {
// In gemm_float.cc, gemm_skipping.cc and gemm_crossed.cc.
void multiply_floats(const GemmCall& call);
void multiply_halves(const GemmCall& call);
void multiply_byte_floats(const GemmCall& call);
void multiply_float_groups(const GemmCall& call);
extern const SkippingKernels skipping_kernels;
extern const CrossingKernels crossing_kernels;
}  // namespace slipstream::kernels::SLIPSTREAM_BASE_ISA

namespace slipstream::kernels::SLIPSTREAM_ISA {

namespace base = SLIPSTREAM_BASE_ISA;

// In gemm_guarded.cc, for the sets that have byte pairs.
void multiply_i8_guarded(const GemmCall& call);
void multiply_u8_guarded(const GemmCall& call);
Index spin_guarded(Index rounds);
// In gemm_lines.cc, for byte dot products of 16 lanes. Does nothing if the product does not suit it.
bool multiply_narrow_lines(const GemmCall& call);
// In gemm_crossed_shorts.cc, for the same.
extern const ShortCrossingKernels short_crossing_kernels;

namespace {

template <class Weights>
Index spin_on(Index rounds) {
  constexpr int kSums = 12;
  // Volatile, so that the compiler can neither know the operands nor merge the sums.
  static volatile int32_t unknown = 0;
  typename Weights::Sum sums[kSums];
  SLIPSTREAM_UNROLL for (auto& sum : sums) sum = as<typename Weights::Sum>(splat(unknown));
  const I32 operand = splat(unknown);
  const auto* bytes = reinterpret_cast<const std::byte*>(&operand);
  const auto weights = Weights::load_step(bytes, I16{});
  for (Index round = 0; round < rounds; ++round) {
    SLIPSTREAM_UNROLL for (auto& sum : sums) sum = Weights::add(sum, bytes, weights);
  }
  I32 all = {};
  SLIPSTREAM_UNROLL for (auto& sum : sums) all |= as<I32>(sum);
  return rounds * kSums * kLanes + sum_lanes(all);
}

template <bool kQuads = kHasByteDot>
Index spin(WeightKind kind, Index rounds) {
  if (kind == WeightKind::f32) return spin_on<FloatWeights>(rounds);
#ifdef SLIPSTREAM_HAS_BYTE_PAIRS
  if (kind == WeightKind::i8_quads) return spin_guarded(rounds);
#endif
  if constexpr (kQuads) {
    if (kind == WeightKind::i8_quads) return 4 * spin_on<QuadWeights>(rounds);
  }
  return 2 * spin_on<PairWeights<int16_t>>(rounds);
}

template <class Weights>
void multiply_by_lines_or_tiles(const GemmCall& call) {
  if (call.rows == 1 || !multiply_narrow_lines(call)) multiply<Weights>(call);
}

template <bool kWanted, class Weights>
constexpr auto multiply_if() -> void (*)(const GemmCall&) {
  if constexpr (kWanted && kLanes == 16 && std::is_same_v<Weights, QuadWeights>) {
    return multiply_by_lines_or_tiles<Weights>;
  } else if constexpr (kWanted) {
    return multiply<Weights>;
  } else {
    return nullptr;
  }
}

constexpr UnpackingKernels kUnpackingKernels = {{{WeightKind::i4_blocks, unpack_blocks},
                                                 {WeightKind::i4_quads, kHasByteDot ? unpack_quads<4> : nullptr},
                                                 {WeightKind::i2_quads, kHasByteDot ? unpack_quads<2> : nullptr}},
                                                multiply<BlockWeights<true>>};

}  // namespace

extern constexpr GemmKernels gemm_kernels = {
    .panel_columns = kPanelColumns,
    .halves_are_fast = kLanes > 4,
    .multiply =
        {
            {WeightKind::f32, base::multiply_floats},
            {WeightKind::f16, base::multiply_halves},
            {WeightKind::i8_floats, base::multiply_byte_floats},
            {WeightKind::i16_pairs, multiply<PairWeights<int16_t>>},
            {WeightKind::i8_pairs, multiply<PairWeights<int8_t>>},
            {WeightKind::u8_pairs, multiply_if<!kHasByteDot, PairWeights<uint8_t>>()},
            {WeightKind::i8_quads, multiply_if<kHasByteDot, QuadWeights>()},
            {WeightKind::i4_quads, multiply_if<kHasByteDot, PackedQuads<4>>()},
            {WeightKind::i2_quads, multiply_if<kHasByteDot, PackedQuads<2>>()},
            {WeightKind::i4_blocks, multiply<BlockWeights<false>>},
#ifdef SLIPSTREAM_HAS_BYTE_PAIRS
            {WeightKind::i8_guarded, multiply_i8_guarded},
            {WeightKind::u8_guarded, multiply_u8_guarded},
#endif
        },
    .spin = spin<>,
    .skipping = &base::skipping_kernels,
    .unpacking = &kUnpackingKernels,
    .crossing = kLanes == 16 ? &base::crossing_kernels : nullptr,
    .short_crossing = kLanes == 16 && kHasByteDot ? &short_crossing_kernels : nullptr,
    .multiply_float_groups = base::multiply_float_groups,
#ifdef SLIPSTREAM_HAS_BYTE_GROUPS
    .multiply_byte_groups = multiply_groups<ByteGroups>,
#endif
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
