// The sums of a single row with few columns. Each step would wait for the one before it, so four sums take turns.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The kinds whose products go straight into their sums. Plain integer additions are too quick to wait for.
template <class Weights>
constexpr bool kCanStagger = std::is_same_v<Weights, FloatWeights> || std::is_same_v<Weights, HalfWeights> ||
                             std::is_same_v<Weights, QuadWeights>;

template <class Weights>
struct Staggered : Weights {
  static constexpr bool kSumsItself = true, kIsDeep = true, kStaggersSteps = true;
  using Sum = typename Weights::Sum;

  template <int kVectors>
  SLIPSTREAM_INLINE static void sum(Sum (&sums)[1][kVectors], const GemmCall& call, const ListedRows& row, Index column,
                                    Fetcher& /*fetcher*/) {
    Sum turns[4][kVectors] = {};
    TileWeights<kVectors> weights = {call.weights + column * call.column_bytes, 0};
    const std::byte* const activations = row.activations[0];
    for_each_step<4>(call, [&](Index k, int place) SLIPSTREAM_INLINE_LAMBDA {
      Sum(&turn)[kVectors] = turns[greatest(place, 0)];
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) turn[v] =
          Weights::add(turn[v], activations + k, Weights::load_step(weights.vector(v, Weights::kBytes), I16{}));
      weights.advance(Weights::kBytes);
    });
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
        first_sums<Sum>(call, column + v * kLanes) + (turns[0][v] + turns[1][v] + (turns[2][v] + turns[3][v]));
  }
};

// Its tiles have sums enough within one panel.
template <class Weights>
constexpr bool kIsStaggered = requires {
  Weights::kStaggersSteps;
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
