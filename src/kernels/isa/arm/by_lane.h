// The GEMM tile's inner loop for AArch64, where a multiply takes one operand from a lane of a register. Each row's
// next four steps are one load, so 24 sums, six rows and two vectors of weights fill the 32 registers exactly.
//
// The multiplies are volatile assembly, which keeps them and the loads between them in the order written. Left to
// themselves, compilers start all loads at once and spill the sums.
#pragma once

#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The weights of gemm_tile.h, for the loop below.
template <class Weights>
struct ByLane : Weights {};

template <class Weights>
constexpr bool kHasZero = std::is_same_v<Weights, PairWeights<uint8_t>>;

// Each adds the products of the step in lane kLane of `a`.
template <int kLane>
SLIPSTREAM_INLINE F32 multiply_lane(F32 sum, F32 w, I32 a) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(w), "w"(a), "i"(kLane));
  return sum;
}

template <int kLane>
SLIPSTREAM_INLINE I32 multiply_lane(I32 sum, U8 w, I32 a) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(w), "w"(a), "i"(kLane));
  return sum;
}

// A vector of pairs has the first weight of four columns, then their second. "x" is the lower half of the registers.
template <int kLane>
SLIPSTREAM_INLINE I32 multiply_lane(I32 sum, I16 w, I32 a) {
  asm volatile("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(sum) : "w"(w), "x"(a), "i"(2 * kLane));
  return sum;
}
template <int kLane>
SLIPSTREAM_INLINE I32 multiply_second_of_pair(I32 sum, I16 w, I32 a) {
  asm volatile("smlal2 %0.4s, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(w), "x"(a), "i"(2 * kLane + 1));
  return sum;
}

// Vector number kIndex of the next steps' weights. Unsigned bytes are widened at once, in the register that they are
// loaded into: `zero` has taken the only other one.
template <class Weights, int kIndex, int kVectors>
SLIPSTREAM_INLINE auto load_stored(const TileWeights<kVectors>& weights, uint8x8_t zero) {
  constexpr int kStepBytes = TileWeights<kVectors>::kPerPanel * Weights::kBytes;
  const std::byte* from = weights.vector(kIndex % kVectors, Weights::kBytes) + kIndex / kVectors * kStepBytes;
  if constexpr (kHasZero<Weights>) {
    using Bytes [[gnu::may_alias]] = double;
    I16 centred;
    asm volatile("ldr %d0, %1\n\tusubl %0.8h, %0.8b, %2.8b"
                 : "=&w"(centred)
                 : "m"(*reinterpret_cast<const Bytes*>(from)), "w"(zero));
    return centred;
  } else if constexpr (Weights::kBytes == 4) {
    return load_raw<uint32_t>(from);
  } else {
    return load_raw<std::conditional_t<Weights::kBytes == kVectorBytes, U8, uint8x8_t>>(from);
  }
}

template <class Weights>
SLIPSTREAM_INLINE auto widen_weights(auto stored) {
  if constexpr (kHasZero<Weights>) {
    return stored;
  } else {
    return Weights::load_step(reinterpret_cast<const std::byte*>(&stored), I16{});
  }
}

// If a register is free, each vector of weights is loaded while the one before is multiplied, for the sake of cores
// that run in order.
template <class Weights, int kSteps, int kIndex = 0, int kRows, int kVectors>
SLIPSTREAM_INLINE void take_steps(typename Weights::Sum (&sums)[kRows][kVectors], const I32 (&a)[kRows],
                                  const TileWeights<kVectors>& weights, auto stored, uint8x8_t zero) {
  constexpr int kLane = kIndex / kVectors, kVector = kIndex % kVectors;
  constexpr bool kIsLast = kIndex + 1 == kSteps * kVectors;
  const auto w = widen_weights<Weights>(stored);
  if constexpr (!kIsLast && !kHasZero<Weights>) stored = load_stored<Weights, kIndex + 1>(weights, zero);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    sums[r][kVector] = multiply_lane<kLane>(sums[r][kVector], w, a[r]);
  }
  if constexpr (std::is_same_v<decltype(w), const I16>) {
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      sums[r][kVector] = multiply_second_of_pair<kLane>(sums[r][kVector], w, a[r]);
    }
  }
  if constexpr (!kIsLast) {
    if constexpr (kHasZero<Weights>) stored = load_stored<Weights, kIndex + 1>(weights, zero);
    take_steps<Weights, kSteps, kIndex + 1>(sums, a, weights, stored, zero);
  }
}

// A register for each row's address, so that one index serves all.
template <int kRows>
SLIPSTREAM_INLINE void find_rows(const std::byte* (&starts)[kRows], const auto& rows) {
  const auto activations = offset_by(rows.activations, 0);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    const std::byte* start = activations[r];
    asm("" : "+r"(start));
    starts[r] = start;
  }
}

// Into lane 0. Compilers clear a register and insert into it, though the load alone does both.
SLIPSTREAM_INLINE I32 load_one_step(const std::byte* from) {
  using Word [[gnu::may_alias]] = float;
  I32 step;
  asm("ldr %s0, %1" : "=w"(step) : "m"(*reinterpret_cast<const Word*>(from)));
  return step;
}

template <class Weights, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(ByLane<Weights>, typename Weights::Sum (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights) {
  const std::byte* starts[kRows];
  find_rows(starts, rows);
  const uint8x8_t zero = vdup_n_u8(static_cast<uint8_t>(call.weight_zero));
  const Index steps = call.segment_steps;
  const Index* segment = call.segments;
  const Index* const last_segment = segment + call.segment_count;
  do {
    Index k = *segment;
    const Index end = k + 4 * steps;
    I32 a[kRows];
    for (; k + kVectorBytes <= end; k += kVectorBytes) {
      const auto first = load_stored<Weights, 0>(weights, zero);
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = load_raw<I32>(starts[r] + k);
      take_steps<Weights, kLanes>(sums, a, weights, first, zero);
      weights.advance(kLanes * Weights::kBytes);
    }
    for (; k != end; k += 4) {
      const auto first = load_stored<Weights, 0>(weights, zero);
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = load_one_step(starts[r] + k);
      take_steps<Weights, 1>(sums, a, weights, first, zero);
      weights.advance(Weights::kBytes);
    }
  } while (++segment != last_segment);
}

// GemmKernels::spin for one kind of multiply, whose weights are of type W.
template <class Sum, class W>
Index spin_by_lane(Index rounds, int macs_per_lane) {
  constexpr int kSums = 24;
  Sum sums[kSums] = {};
  for (Index round = 0; round < rounds; ++round) {
    SLIPSTREAM_UNROLL for (Sum& sum : sums) sum = multiply_lane<0>(sum, W{}, I32{});
  }
  return rounds * kSums * kLanes * macs_per_lane;
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
