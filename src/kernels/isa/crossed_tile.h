// The steps of a crossed product (kernels/crossing.h), which matrices and attention share.
#pragma once

#include "kernels/crossing.h"
#include "kernels/isa/fetcher.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The tile takes all registers but two, so the compiler must keep to the order in which this is written.
SLIPSTREAM_INLINE void add_product(F32& sum, F32 x, F32 w) {
#ifdef SLIPSTREAM_VECTORS_AVX512BW
  F32 held = sum;
  asm volatile("vfmadd231ps %1, %2, %0" : "+v"(held) : "v"(w), "v"(x));
  sum = held;
#else
  sum = fma(x, w, sum);
#endif
}

SLIPSTREAM_INLINE void add_crossed_pair(F32& sum, F32 x0, F32 x1, F32 w0, F32 w1) {
#ifdef SLIPSTREAM_VECTORS_AVX512BW
  F32 held = sum, first, second;
  asm volatile("vaddps %3, %6, %1\n\tvaddps %4, %5, %2\n\tvfmadd231ps %1, %2, %0"
               : "+v"(held), "=&v"(first), "=&v"(second)
               : "v"(x0), "v"(x1), "v"(w0), "v"(w1));
  sum = held;
#else
  sum = fma(x0 + w1, x1 + w0, sum);
#endif
}

SLIPSTREAM_INLINE void add_product(I32& sum, I16 x, I16 w) {
#ifdef __AVX512VNNI__
  I32 held = sum;
  asm volatile("vpdpwssd %1, %2, %0" : "+v"(held) : "v"(w), "v"(x));
  sum = held;
#else
  sum = dot_pairs(sum, x, w);
#endif
}

SLIPSTREAM_INLINE void add_crossed_pair(I32& sum, I16 x0, I16 x1, I16 w0, I16 w1) {
#ifdef __AVX512VNNI__
  I32 held = sum, first, second;
  asm volatile("vpaddw %3, %6, %1\n\tvpaddw %4, %5, %2\n\tvpdpwssd %1, %2, %0"
               : "+v"(held), "=&v"(first), "=&v"(second)
               : "v"(x0), "v"(x1), "v"(w0), "v"(w1));
  sum = held;
#else
  sum = dot_pairs(sum, x0 + w1, x1 + w0);
#endif
}

// Loads come after this, or their values would wait in registers that the sums need.
SLIPSTREAM_INLINE void load_anew() { asm volatile("" ::: "memory"); }

// `activation(row, step)` gives a broadcast, and `weight(vector, step)` a vector.
template <class Sum, int kRows, int kVectors>
SLIPSTREAM_INLINE void add_plain_step(Sum (&sums)[kRows][kVectors], auto activation, auto weight, int step) {
  load_anew();
  decltype(weight(0, 0)) w[kVectors];
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = weight(v, step);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    const auto x = activation(r, step);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], x, w[v]);
  }
}

// This step and the next. Beside 24 sums there is room for the weights of only half the vectors.
template <class Sum, int kRows, int kVectors>
SLIPSTREAM_INLINE void add_pair_of_steps(Sum (&sums)[kRows][kVectors], auto activation, auto weight, int step) {
  constexpr bool kAllFit = (kRows + 2) * kVectors + 4 <= kRegisters;
  constexpr int kAtOnce = kAllFit ? kVectors : kVectors / 2;
  SLIPSTREAM_UNROLL for (int first = 0; first < kVectors; first += kAtOnce) {
    load_anew();
    decltype(weight(0, 0)) w0[kAtOnce], w1[kAtOnce];
    SLIPSTREAM_UNROLL for (int v = 0; v < kAtOnce; ++v) {
      w0[v] = weight(first + v, step);
      w1[v] = weight(first + v, step + 1);
    }
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const auto x0 = activation(r, step), x1 = activation(r, step + 1);
      SLIPSTREAM_UNROLL for (int v = 0; v < kAtOnce; ++v) add_crossed_pair(sums[r][first + v], x0, x1, w0[v], w1[v]);
    }
  }
}

struct Steps {
  Index first, count;
};

// A group takes its steps out of order, so the processor does not foresee them.
template <int kStepBytes>
SLIPSTREAM_INLINE void fetch_later_steps(const std::byte* group, Steps steps) {
  const std::byte* const first = group + (3 * kCrossedSteps + steps.first) * kStepBytes;
  SLIPSTREAM_UNROLL for (Index byte = 0; byte < steps.count * kStepBytes; byte += 64) __builtin_prefetch(first + byte);
}

// Some steps of the rows at `a`, times the weights from `weights` on, of which `load_weights(step, vector)` reads one.
// Unless those stay in the first-level cache, `ahead` is given: a Fetcher's share, which is fetched along with them.
template <int kStepBytes, class Sum, int kRows, int kVectors>
SLIPSTREAM_INLINE void add_crossed_slice(Sum (&sums)[kRows][kVectors], const std::byte* const (&a)[kRows], Steps steps,
                                         const std::byte* weights, auto load_weights, auto... ahead) {
  Index k = 4 * steps.first;
  const Index end = k + 4 * steps.count;
  const auto weight = [&](int v, int step)
                          SLIPSTREAM_INLINE_LAMBDA { return load_weights(weights + step * kStepBytes, v); };
  const auto activation = [&](int r, int step) SLIPSTREAM_INLINE_LAMBDA {
    asm("" : "+r"(k));  // Or each address that is used twice would be kept on the stack.
    return as<decltype(weight(0, 0))>(load_splat(a[r] + k + 4 * step));
  };
  const auto fetch = [&](Steps some) SLIPSTREAM_INLINE_LAMBDA {
    if (sizeof...(ahead) > 0) fetch_later_steps<kStepBytes>(weights, some);
  };
  for (const Index last = end - 4 * kCrossedSteps; k <= last; k += 4 * kCrossedSteps) {
    // This order keeps both adders and multipliers busy.
    add_pair_of_steps(sums, activation, weight, 0);
    fetch({0, 2});
    add_plain_step(sums, activation, weight, 4);
    fetch({2, 1});
    add_pair_of_steps(sums, activation, weight, 2);
    fetch({3, 2});
    add_plain_step(sums, activation, weight, 5);
    fetch({5, 1});
    weights += kCrossedSteps * kStepBytes;
    (__builtin_prefetch(ahead, 0, 2), ...);
    (__builtin_prefetch(ahead + 64, 0, 2), ...);
    ((ahead += kCrossedSteps * Fetcher::kBytesPerStep), ...);
  }
  for (; k != end; k += 4, weights += kStepBytes) add_plain_step(sums, activation, weight, 0);
}

// All ones in the lanes that start a pair, of the steps from `first` on.
SLIPSTREAM_INLINE I32 starts_of_pairs(Index first, Index depth) {
  struct Pattern {
    int32_t lanes[kLanes + kCrossedSteps];
  };
  constexpr static Pattern kPattern = [] {
    Pattern pattern = {};
    for (int i = 0; i < kLanes + kCrossedSteps; ++i) pattern.lanes[i] = starts_crossed_pair(i, INT32_MAX) ? -1 : 0;
    return pattern;
  }();
  const auto left = static_cast<int32_t>(steps_in_groups(depth) - first);
  return load_ints(kPattern.lanes + static_cast<uint32_t>(first) % kCrossedSteps) & (lane_numbers() < left);
}

// Powers of two: one that brings a size to between 2^kExponent and twice that, and its inverse, which is 0 for a size
// of 0. The size comes as its bits.
template <class T>
struct Normalizer {
  T factor, scale;
};

template <int kExponent, class Bits>
SLIPSTREAM_INLINE auto normalizer_for(Bits size) {
  using T = std::conditional_t<std::is_same_v<Bits, I32>, F32, float>;
  constexpr int32_t kOne = 1 << 23;
  // Both must be normal floats.
  const Bits exponent = greatest<Bits>(size & 255 * kOne, Bits{} + (kExponent + 2) * kOne);
  const Bits scale = least<Bits>(exponent, Bits{} + least(253 + kExponent, 255) * kOne) - kExponent * kOne;
  return Normalizer<T>{as<T>(254 * kOne - scale), as<T>(size != 0 ? scale : Bits{})};
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
