#include "kernels/signal.h"

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

struct Complex {
  F32 re, im;

  SLIPSTREAM_INLINE Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  SLIPSTREAM_INLINE Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  // Times one complex number.
  SLIPSTREAM_INLINE Complex turned(const float* turn) const {
    const F32 cosine = splat(turn[0]), sine = splat(turn[1]);
    return {fma(re, cosine, -(im * sine)), fma(im, cosine, re * sine)};
  }
};

template <int kFirst>
struct EveryOther {
  static constexpr int lane(int i) { return 2 * i + kFirst; }
};

SLIPSTREAM_INLINE Complex separate(F32 low, F32 high) {
  return {shuffle<EveryOther<0>>(low, high), shuffle<EveryOther<1>>(low, high)};
}
SLIPSTREAM_INLINE Complex load_complex(const float* from) { return separate(load(from), load(from + kLanes)); }
SLIPSTREAM_INLINE Complex load_complex(const float* from, Index count) {
  const Index low = least<Index>(2 * count, kLanes);
  return separate(load(from, low), load(from + low, 2 * count - low));
}
SLIPSTREAM_INLINE void store_complex(float* to, Complex z, Index count) {
  float pairs[2 * kLanes];
  store(pairs, shuffle<Interleaved<0>>(z.re, z.im));
  store(pairs + kLanes, shuffle<Interleaved<1>>(z.re, z.im));
  for_each_vector(2 * count, [&](Index i, auto... rest) { store(to + i, load(pairs + i), rest...); });
}

// The lower or the upper blocks of two vectors, in turn.
template <int kBlock, bool kUpper>
struct Blocks {
  static constexpr int lane(int i) { return (i & ~kBlock) + (kUpper ? kBlock : 0) + ((i & kBlock) != 0 ? kLanes : 0); }
};

template <int kBlock = kLanes / 2>
SLIPSTREAM_INLINE void transpose(F32 (&square)[kLanes]) {
  SLIPSTREAM_UNROLL for (int row = 0; row < kLanes; ++row) {
    if ((row & kBlock) != 0) continue;
    const F32 a = square[row], b = square[row | kBlock];
    square[row] = shuffle<Blocks<kBlock, false>>(a, b);
    square[row | kBlock] = shuffle<Blocks<kBlock, true>>(a, b);
  }
  if constexpr (kBlock > 1) transpose<kBlock / 2>(square);
}

// Decimation in frequency, two passes at a time. The results lie in bit-reversed order.
void transform(const FftTables& tables, Complex* z) {
  const Index points = tables.points;
  Index span = points;
  for (; span >= 4; span /= 4) {
    const Index quarter = span / 4, turn_step = 4 * points / span;
    for (Complex* group = z; group < z + points; group += span) {
      for (Index k = 0; k < quarter; ++k) {
        Complex &a = group[k], &b = group[k + quarter], &c = group[k + 2 * quarter], &d = group[k + 3 * quarter];
        const float *turn = tables.turns + k * turn_step, *twice = turn + k * turn_step;
        const Complex even = a + c, odd = b + d, upper = (a - c).turned(turn), lower = (b - d).turned(turn);
        const Complex right_angled = {lower.im, -lower.re};
        a = even + odd;
        b = (even - odd).turned(twice);
        c = upper + right_angled;
        d = (upper - right_angled).turned(twice);
      }
    }
  }
  for (Index k = 0; span == 2 && k < points; k += 2) {
    const Complex a = z[k], b = z[k + 1];
    z[k] = a + b;
    z[k + 1] = a - b;
  }
}

// A real signal is transformed as half as many complex values, whose result mixes its even and its odd samples'.
void unmix(const FftTables& tables, const Complex* mixed, Complex* bins) {
  const Index points = tables.points;
  for (Index k = 0; 2 * k <= points; ++k) {
    const Complex a = mixed[tables.reversed[k]], b = mixed[tables.reversed[(points - k) & (points - 1)]];
    const Complex even = {(a.re + b.re) * 0.5F, (a.im - b.im) * 0.5F};
    const Complex odd = Complex{(a.im + b.im) * 0.5F, (b.re - a.re) * 0.5F}.turned(tables.turns + 2 * k);
    bins[k] = even + odd;
    bins[points - k] = {even.re - odd.re, odd.im - even.im};
  }
}

void transform_rows(const FftTables& tables, const float* x, Index x_step, Index rows, Index length, float* y,
                    float* scratch) {
  const Index width = 2 * tables.points, results = width + 2;
  F32* const samples = reinterpret_cast<F32*>(scratch);
  F32* const bins = samples + round_up(width, kLanes);
  for (Index i = round_up(length, kLanes); i < width; ++i) samples[i] = F32{};
  for_each_vector(length, [&](Index i, auto... rest) {
    F32 square[kLanes];
    SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) square[r] = r < rows ? load(x + r * x_step + i, rest...) : F32{};
    transpose(square);
    SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) samples[i + r] = square[r];
  });
  transform(tables, reinterpret_cast<Complex*>(samples));
  unmix(tables, reinterpret_cast<Complex*>(samples), reinterpret_cast<Complex*>(bins));
  for_each_vector(results, [&](Index i, auto... rest) {
    F32 square[kLanes];
    SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) square[r] = bins[i + r];
    transpose(square);
    SLIPSTREAM_UNROLL for (int r = 0; r < kLanes; ++r) {
      if (r < rows) store(y + r * results + i, square[r], rest...);
    }
  });
}

void transform_columns(const FftTables& tables, float* values, Index step, Index columns, float* scratch) {
  auto* z = reinterpret_cast<Complex*>(scratch);
  for (Index k = 0; k < tables.points; ++k) z[k] = load_complex(values + k * step, columns);
  transform(tables, z);
  for (Index k = 0; k < tables.points; ++k) store_complex(values + k * step, z[tables.reversed[k]], columns);
}

// Very large and very small numbers are scaled first, so that their squares stay in range.
SLIPSTREAM_INLINE F32 magnitude(Complex z) {
  const F32 size = at_least(abs(z.re), abs(z.im));
  const F32 scale = size > 0x1p50F ? splat(0x1p-70F) : (size < 0x1p-50F ? splat(0x1p80F) : splat(1.0F));
  const F32 re = z.re * scale, im = z.im * scale;
  return sqrt(fma(re, re, im * im)) / scale;
}

void complex_part(ComplexPart part, const float* x, Index count, float* y) {
  for_each_vector(count, [&](Index i, auto... rest) {
    const Complex z = load_complex(x + 2 * i, rest...);
    store(y + i, part == ComplexPart::magnitude ? magnitude(z) : (part == ComplexPart::real ? z.re : z.im), rest...);
  });
}

template <int kDistance = 1>
SLIPSTREAM_INLINE F32 hadamard_of_lanes(F32 x) {
  if constexpr (kDistance < kLanes) {
    return hadamard_of_lanes<2 * kDistance>(shuffle<PickByBit<kDistance, false>>(x, -x) +
                                            shuffle<PickByBit<kDistance, true>>(x, x));
  }
  return x;
}

// Transforms groups of kVectors vectors that lie `distance` apart, after `prepare` has made each of what `x` holds.
template <int kVectors>
SLIPSTREAM_INLINE void hadamard_pass(const float* x, Index size, Index distance, float* y, auto prepare) {
  for (Index block = 0; block < size; block += kVectors * distance) {
    for (Index first = block; first < block + distance; first += kLanes) {
      F32 values[kVectors];
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = prepare(load(x + first + v * distance));
      SLIPSTREAM_UNROLL for (int bit = 1; bit < kVectors; bit *= 2) {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          if ((v & bit) != 0) continue;
          const F32 difference = values[v] - values[v | bit];
          values[v] += values[v | bit];
          values[v | bit] = difference;
        }
      }
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) store(y + first + v * distance, values[v]);
    }
  }
}

void hadamard(const float* x, Index count, Index size, float scale, float* y) {
  const auto within_lanes = [=](F32 values) SLIPSTREAM_INLINE_LAMBDA { return hadamard_of_lanes(values * scale); };
  const auto as_it_is = [](F32 values) SLIPSTREAM_INLINE_LAMBDA { return values; };
  if (size == kLanes) return hadamard_pass<1>(x, count * size, kLanes, y, within_lanes);
  // The other passes take two bits each.
  const bool has_odd_bits = __builtin_ctzll(size / kLanes) % 2 == 1;
  for (; count > 0; --count, x += size, y += size) {
    has_odd_bits ? hadamard_pass<2>(x, size, kLanes, y, within_lanes)
                 : hadamard_pass<4>(x, size, kLanes, y, within_lanes);
    for (Index distance = Index{kLanes} * (has_odd_bits ? 2 : 4); distance < size; distance *= 4)
      hadamard_pass<4>(y, size, distance, y, as_it_is);
  }
}

}  // namespace

extern const SignalKernels signal_kernels = {transform_rows, transform_columns, complex_part, hadamard};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
