// A short filter at the six points of kernels/winograd.h.
#pragma once

#include "kernels/isa/gemm_tile.h"
#include "kernels/winograd.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// k x a + b. Integer vectors are unsigned, since they are meant to wrap around.
template <int k, class V>
SLIPSTREAM_INLINE V times_plus(V a, V b) {
  if constexpr (std::is_same_v<V, F32>) {
    return fma(a, splat(static_cast<float>(k)), b);
  } else if constexpr (k < 0) {
    return b - a * -k;
  } else {
    return b + a * k;
  }
}

// The polynomial with these coefficients, from the constant term up, at point number kPoint.
template <int kPoint, class V, int kTaps>
SLIPSTREAM_INLINE V at_point(const V (&taps)[kTaps]) {
  if constexpr (kPoint == 0 || kPoint == 5) return taps[kPoint == 0 ? 0 : kTaps - 1];
  V even = taps[0];
  if constexpr (kTaps == 3) even = kPoint <= 2 ? even + taps[2] : times_plus<4>(taps[2], even);
  if constexpr (kPoint <= 2) return kPoint == 1 ? even + taps[1] : even - taps[1];
  return times_plus<(kPoint == 3 ? 2 : -2)>(taps[1], even);
}

// Calls `body(position, weights)` for the six positions in row kRow of one step's transformed filters, which have
// kLines lines of taps at `address_of(line, tap)`.
template <class Weights, int kLines, int kTaps, int kRow>
SLIPSTREAM_INLINE void for_each_in_row(auto address_of, I16 zero, auto body) {
  using V = std::conditional_t<std::is_same_v<typename Weights::Sum, F32>, F32, U16>;
  V row[kTaps], column[kTaps];
  SLIPSTREAM_UNROLL for (int x = 0; x < kTaps; ++x) {
    SLIPSTREAM_UNROLL for (int y = 0; y < kLines; ++y) column[y] = as<V>(Weights::load_step(address_of(y, x), zero));
    row[x] = at_point<kRow>(column);
  }
  body(0, at_point<0>(row));
  body(1, at_point<1>(row));
  body(2, at_point<2>(row));
  body(3, at_point<3>(row));
  body(4, at_point<4>(row));
  body(5, at_point<5>(row));
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
