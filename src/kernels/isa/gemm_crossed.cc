// Float products by Winograd's inner product, as kernels/crossing.h describes them.
#include "kernels/crossing.h"
#include "kernels/isa/crossed_rows.h"
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

template <class Stored>
struct CrossedWeights : Stored {
  static constexpr bool kSumsItself = true;

  template <int kRows, int kVectors>
  SLIPSTREAM_INLINE static void sum(F32 (&sums)[kRows][kVectors], const GemmCall& call, const auto& rows, Index column,
                                    Fetcher& fetcher) {
    constexpr int kStepBytes = kVectors * Stored::kBytes;
    const std::byte* a[kRows];
    hold_rows(a, rows);
    const GemmCall::Slice& slice = call.slice;
    const Index tail = 4 * round_up(slice.depth, kLanes);
    if (slice.first_step == 0) {
      SLIPSTREAM_EACH_IN_TILE sums[r][v] =
          load_splat(a[r] + tail + 4 * kRowCrosses) - load(call.column_sums + column + v * kLanes);
    } else {
      SLIPSTREAM_EACH_IN_TILE sums[r][v] = load_raw<F32>(a[r] + slice.earlier_sums + 4 * column + v * kVectorBytes);
    }

    const std::byte* weights = call.weights + column * call.column_bytes + slice.first_weights * kStepBytes;
    const std::byte* ahead = kRows > 2 ? fetcher.take_share() : nullptr;
    add_crossed_slice<kStepBytes>(
        sums, a, {slice.first_step, call.segment_steps}, weights,
        [](const std::byte* step, int v)
            SLIPSTREAM_INLINE_LAMBDA { return Stored::load_step(step + v * Stored::kBytes, I16{}); },
        ahead != nullptr ? ahead : weights);
    if (slice.first_step + call.segment_steps != slice.depth) return;

    const auto* initial = static_cast<const float*>(call.initial);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 scale = load(call.column_scales + column + v * kLanes);
      const F32 first = initial != nullptr ? load(initial + column + v * kLanes) : F32{};
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r][v] = fma(sums[r][v], scale * load_splat(a[r] + tail + 4 * kRowScale), first);
      }
    }
  }
};

void stage(const GemmCall& whole, const float* factors, std::byte* to, Index step) {
  leave_trail();
  const GemmCall call = whole;  // Stores could change the caller's, for all that the compiler knows.
  RowCursor cursor(call);
  const auto next_row = [&]() SLIPSTREAM_INLINE_LAMBDA {
    const std::byte* const row = cursor.spaced(nullptr).activations.first;
    cursor.skip(1);
    return row;
  };
  stage_rows<kCrossedExponent>(
      call.rows, {call.segments, call.segment_count, call.segment_steps}, next_row,
      [=](F32 x, Index depth) { return x * load(factors + depth); }, reinterpret_cast<float*>(to), step / 4);
}

}  // namespace

// In crossed_balance.cc.
bool balance_weights(WeightKind kind, std::byte* weights, Index columns, Index depth, const Balance& balance);

extern constexpr CrossingKernels crossing_kernels = {
    .balance = balance_weights,
    .stage = stage,
    .multiply = {{WeightKind::f32, multiply<CrossedWeights<FloatWeights>>},
                 {WeightKind::f16, multiply<CrossedWeights<HalfWeights>>}},
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
