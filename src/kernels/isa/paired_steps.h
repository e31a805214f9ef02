// The sums of a tile that is one vector wide, two steps at a time. Step by step, each product would need a broadcast of
// its own, and an Ice Lake loads hardly more than one wide vector in a cycle. Here a broadcast puts one step's
// activation in the even lanes and the next one's in the odd lanes. A first product gives each lane its own column, and
// a second its neighbour's. Columns that fill at most a half or a quarter of the lanes need only one product for two or
// four steps, which lie side by side.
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

// How many steps to lay side by side for the columns from this one on.
template <class Weights>
SLIPSTREAM_INLINE int steps_side_by_side(const GemmCall& call, Index column) {
  if (!gains_by_pairing<Weights>(call) || call.epilogue.storage == Storage::i32) return 1;
  const Index columns = call.columns - column;
  return 4 * columns <= kLanes ? 4 : (2 * columns <= kLanes ? 2 : 1);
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

// The activations of a tile's rows.
template <int kRows>
class HeldRows {
 public:
  SLIPSTREAM_INLINE explicit HeldRows(const auto& rows) {
    hold_rows(upper_, rows);
    if constexpr (kRows > kHeld) to_lower_ = kHeld * rows.activations.step;
  }

  // Calls `body(row, address)` for the step at this offset.
  SLIPSTREAM_INLINE void for_each(Index k, auto body) const {
    SLIPSTREAM_UNROLL for (int r = 0; r < kHeld; ++r) body(r, upper_[r] + k);
    if constexpr (kRows > kHeld) {
      Index lower = k + to_lower_;
      asm("" : "+r"(lower));  // There are no registers for more addresses.
      SLIPSTREAM_UNROLL for (int r = kHeld; r < kRows; ++r) body(r, upper_[r - kHeld] + lower);
    }
  }

 private:
  static constexpr int kHeld = kRows > kTileRows ? kRows / 2 : kRows;
  const std::byte* upper_[kHeld];
  Index to_lower_ = 0;
};

// Calls `body(offset, weights)` for each whole group of kSteps in each segment.
template <class Weights, int kSteps>
SLIPSTREAM_INLINE void for_each_step_group(const GemmCall& call, const std::byte* weights, auto body) {
  const Index* segment = call.segments;
  do {
    Index k = *segment;
    for (const Index end = k + 4 * (call.segment_steps & -kSteps); k != end; k += 4 * kSteps) {
      typename Weights::Sum steps[kSteps];
      SLIPSTREAM_UNROLL for (auto& step : steps) {
        step = as<typename Weights::Sum>(Weights::load_step(weights, I16{}));
        weights += Weights::kBytes;
      }
      body(k, steps);
    }
    weights += (call.segment_steps & (kSteps - 1)) * Weights::kBytes;
  } while (++segment != call.segments + call.segment_count);
}

// The steps that those leave come last. Inside their loop, they would make the compiler spill sums.
template <class Weights, int kSteps, int kRows>
SLIPSTREAM_INLINE void add_left_steps(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call,
                                      const HeldRows<kRows>& rows, const std::byte* weights) {
  for (Index step = call.segment_steps & -kSteps; step < call.segment_steps; ++step) {
    for (Index i = call.segment_count - 1; i >= 0; --i) {
      const auto w = Weights::load_step(weights + (i * call.segment_steps + step) * Weights::kBytes, I16{});
      rows.for_each(call.segments[i] + 4 * step, [&](int r, const std::byte* from) SLIPSTREAM_INLINE_LAMBDA {
        sums[r][0] = Weights::add(sums[r][0], from, w);
      });
    }
  }
}

// So many steps of a row, again and again.
template <class Step, int kSteps>
SLIPSTREAM_INLINE Step repeat_steps(const std::byte* from) {
  if constexpr (kSteps == 2) {
    using Pairs = int64_t __attribute__((vector_size(kVectorBytes)));
    return as<Step>(Pairs{} + load_raw<int64_t>(from));
  } else {
#ifdef SLIPSTREAM_VECTORS_AVX512BW
    return as<Step>(_mm512_maskz_broadcast_i32x4(0xFFFF, load_raw<__m128i>(from)));
#else
    return as<Step>(make_lanes([=](int lane) { return load_raw<int32_t>(from + lane % kSteps * 4); }));
#endif
  }
}

template <class Weights, int kRows>
SLIPSTREAM_INLINE void sum_in_pairs(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call,
                                    const HeldRows<kRows>& rows, const std::byte* weights, Index column) {
  using Sum = typename Weights::Sum;
  using Step = decltype(Weights::load_step(nullptr, I16{}));
  Sum own[kRows], neighbours[kRows];
  const Sum first = first_sums<Sum>(call, column);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    own[r] = first;
    neighbours[r] = Sum{};
  }
  for_each_step_group<Weights, 2>(call, weights, [&](Index k, const Sum(&w)[2]) SLIPSTREAM_INLINE_LAMBDA {
    const auto straight = as<Step>(shuffle<PickByBit<1, false>>(w[0], w[1]));
    const auto crossed = as<Step>(shuffle<PickByBit<1, true>>(w[0], w[1]));
    rows.for_each(k, [&](int r, const std::byte* from) SLIPSTREAM_INLINE_LAMBDA {
      const auto pair = repeat_steps<Step, 2>(from);
      own[r] = add_products(own[r], pair, straight);
      neighbours[r] = add_products(neighbours[r], pair, crossed);
    });
  });
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][0] =
      own[r] + shuffle<SwapLanes<1>>(neighbours[r], neighbours[r]);
}

// The first halves of both, in turns of two lanes.
struct InterleavedPairs {
  static constexpr int lane(int i) { return i / 2 % 2 * kLanes + i / 4 * 2 + i % 2; }
};

template <int kStride>
struct EveryNthLane {
  static constexpr int lane(int i) { return i * kStride % kLanes; }
};

// Lane kSteps x c + s sums step s of each group, for column c.
template <class Weights, int kSteps, int kRows>
SLIPSTREAM_INLINE void sum_side_by_side(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call,
                                        const HeldRows<kRows>& rows, const std::byte* weights, Index column) {
  using Sum = typename Weights::Sum;
  using Step = decltype(Weights::load_step(nullptr, I16{}));
  Sum parts[kRows];
  SLIPSTREAM_UNROLL for (Sum& part : parts) part = Sum{};
  for_each_step_group<Weights, kSteps>(call, weights, [&](Index k, const Sum(&w)[kSteps]) SLIPSTREAM_INLINE_LAMBDA {
    Sum all = shuffle<Interleaved<0>>(w[0], w[1]);
    if constexpr (kSteps == 4) all = shuffle<InterleavedPairs>(all, shuffle<Interleaved<0>>(w[2], w[3]));
    rows.for_each(k, [&](int r, const std::byte* from) SLIPSTREAM_INLINE_LAMBDA {
      parts[r] = add_products(parts[r], repeat_steps<Step, kSteps>(from), as<Step>(all));
    });
  });
  const Sum first = first_sums<Sum>(call, column);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    Sum total = parts[r] + shuffle<SwapLanes<1>>(parts[r], parts[r]);
    if constexpr (kSteps == 4) total += shuffle<SwapLanes<2>>(total, total);
    sums[r][0] = first + shuffle<EveryNthLane<kSteps>>(total, total);
  }
}

// For up to kLanes / kSideBySide columns.
template <class Weights, int kSideBySide = 1>
struct Paired : Weights {
  static constexpr bool kSumsItself = true, kPairsSteps = true;

  template <int kRows>
  SLIPSTREAM_INLINE static void sum(typename Weights::Sum (&sums)[kRows][1], const GemmCall& call, const auto& given,
                                    Index column, Fetcher& fetcher) {
    if constexpr (kRows > 2) fetcher.fetch_at_once();
    const HeldRows<kRows> rows(given);
    const std::byte* const weights = call.weights + column * call.column_bytes;
    if constexpr (kSideBySide == 1) {
      sum_in_pairs<Weights>(sums, call, rows, weights, column);
    } else {
      sum_side_by_side<Weights, kSideBySide>(sums, call, rows, weights, column);
    }
    add_left_steps<Weights, greatest(2, kSideBySide)>(sums, call, rows, weights);
  }
};

template <class Weights>
constexpr bool kIsPaired = requires {
  Weights::kPairsSteps;
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
