// The sums of a tile that is one vector wide, two steps at a time. Step by step, each product would need a broadcast of
// its own, and an Ice Lake loads hardly more than one wide vector in a cycle. Here a broadcast puts one step's
// activation in the even lanes and the next one's in the odd lanes. A first product gives each lane its own column, and
// a second its neighbour's.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The kinds with one instruction for each product.
template <class Weights>
constexpr bool kCanPair =
    kLanes == 16 && !kSumsItself<Weights> &&
    (std::is_base_of_v<FloatWeights, Weights> ||
     (kHasByteDot && (std::is_same_v<Weights, QuadWeights> || std::is_same_v<Weights, PairWeights<int16_t>>)));

// Fewer steps would not pay for joining the two sums. Floats make up for some of that, by epilogues of their own.
template <class Weights>
SLIPSTREAM_INLINE bool gains_by_pairing(const GemmCall& call) {
  return call.segment_steps >= (std::is_base_of_v<FloatWeights, Weights> ? 8 : 16) && !call.keeps_order;
}

template <class Sum, class Step>
SLIPSTREAM_INLINE Sum add_products(Sum sum, Step activations, Step weights) {
  if constexpr (std::is_same_v<Step, F32>) {
    return fma(activations, weights, sum);
  } else if constexpr (std::is_same_v<Step, I16>) {
    return dot_pairs(sum, activations, weights);
  } else {
    return dot_quads(sum, activations, weights);
  }
}

template <class Weights, int kRows>
SLIPSTREAM_INLINE void sum_in_pairs(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call, const auto& rows,
                                    Index column) {
  using Sum = typename Weights::Sum;
  using Step = decltype(Weights::load_step(nullptr, I16{}));
  using Pairs = int64_t __attribute__((vector_size(kVectorBytes)));
  constexpr int kHeld = kRows > kTileRows ? kRows / 2 : kRows;
  const std::byte* a[kHeld];
  hold_rows(a, rows);
  const auto for_each_row = [&](Index k, auto body) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int r = 0; r < kHeld; ++r) body(r, a[r] + k);
    if constexpr (kRows > kHeld) {
      Index lower = k + kHeld * rows.activations.step;
      asm("" : "+r"(lower));  // There are no registers for more addresses.
      SLIPSTREAM_UNROLL for (int r = kHeld; r < kRows; ++r) body(r, a[r - kHeld] + lower);
    }
  };

  Sum own[kRows], neighbours[kRows];
  const auto* initial = static_cast<const int32_t*>(call.initial);
  const Sum first = initial != nullptr ? load_raw<Sum>(initial + column) : Sum{};
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    own[r] = first;
    neighbours[r] = Sum{};
  }
  const std::byte* weights = call.weights + column * call.column_bytes;
  const auto next_step = [&]() SLIPSTREAM_INLINE_LAMBDA {
    const Step step = Weights::load_step(weights, I16{});
    weights += Weights::kBytes;
    return step;
  };
  const Index* segment = call.segments;
  do {
    Index k = *segment;
    for (const Index end = k + call.segment_steps / 2 * 8; k != end; k += 8) {
      const Sum even = as<Sum>(next_step()), odd = as<Sum>(next_step());
      const auto straight = as<Step>(shuffle<PickByBit<1, false>>(even, odd));
      const auto crossed = as<Step>(shuffle<PickByBit<1, true>>(even, odd));
      for_each_row(k, [&](int r, const std::byte* from) SLIPSTREAM_INLINE_LAMBDA {
        const auto pair = as<Step>(Pairs{} + load_raw<int64_t>(from));
        own[r] = add_products(own[r], pair, straight);
        neighbours[r] = add_products(neighbours[r], pair, crossed);
      });
    }
    weights += call.segment_steps % 2 * Weights::kBytes;
  } while (++segment != call.segments + call.segment_count);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][0] =
      own[r] + shuffle<SwapLanes<1>>(neighbours[r], neighbours[r]);

  // Odd steps come last. Inside the loop above, they would make the compiler spill sums.
  if (call.segment_steps % 2 == 0) return;
  for (Index i = call.segment_count - 1; i >= 0; --i, weights -= call.segment_steps * Weights::kBytes) {
    const Step last = Weights::load_step(weights - Weights::kBytes, I16{});
    for_each_row(call.segments[i] + 4 * (call.segment_steps - 1),
                 [&](int r, const std::byte* from)
                     SLIPSTREAM_INLINE_LAMBDA { sums[r][0] = Weights::add(sums[r][0], from, last); });
  }
}

template <class Weights>
struct Paired : Weights {
  static constexpr bool kSumsItself = true, kPairsSteps = true;

  template <int kRows>
  SLIPSTREAM_INLINE static void sum(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call, const auto& rows,
                                    Index column, Fetcher& fetcher) {
    if constexpr (kRows > 2) fetcher.fetch_at_once();
    sum_in_pairs<Weights>(sums, call, rows, column);
  }
};

template <class Weights>
constexpr bool kIsPaired = requires {
  Weights::kPairsSteps;
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
