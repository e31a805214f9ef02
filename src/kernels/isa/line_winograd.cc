#include "kernels/line_winograd.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Calls `body(tile, x)` with each tile's number in this call and the place of its first pixel.
template <class Body>
SLIPSTREAM_INLINE void for_each_line_tile(const LineTiles& tiles, Body body) {
  Index phase = tiles.first % tiles.dilation, x = (tiles.first - phase) * kLineTile + phase + tiles.shift;
  for (Index tile = 0; tile < tiles.count; ++tile, ++x) {
    body(tile, x);
    if (++phase < tiles.dilation) continue;
    phase = 0;
    x += (kLineTile - 1) * tiles.dilation;
  }
}

// A point's transform weighs the pixels by the coefficients of the polynomial that vanishes at all other finite
// points. These are polynomials in x^2, so they take every other pixel: here (x^2 - a), or (x^2 - a)(x^2 - b).
SLIPSTREAM_INLINE F32 vanishing(const F32* d, float a) { return fma(d[0], splat(-a), d[2]); }
SLIPSTREAM_INLINE F32 vanishing(const F32* d, float a, float b) {
  return fma(d[0], splat(a * b), fma(d[2], splat(-a - b), d[4]));
}

template <int kPoints>
SLIPSTREAM_INLINE void transform_pixels(const F32 (&d)[kPoints], F32 (&t)[kPoints]) {
  constexpr int kPairs = line_point_pairs(kPoints), kZero = 1 - kPoints % 2;
  const auto square = [](int pair) {
    return line_point(kPoints, 2 * (pair % kPairs)) * line_point(kPoints, 2 * (pair % kPairs));
  };
  const auto other_pairs = [&](const F32* from, int pair) {
    if constexpr (kPairs == 2) return vanishing(from, square(pair + 1));
    return vanishing(from, square(pair + 1), square(pair + 2));
  };
  SLIPSTREAM_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
    const F32 low = other_pairs(d + kZero, pair), high = other_pairs(d + kZero + 1, pair);
    t[2 * pair] = fma(low, splat(line_point(kPoints, 2 * pair)), high);
    t[2 * pair + 1] = fma(low, splat(line_point(kPoints, 2 * pair + 1)), high);
  }
  // Zero and infinity, where all pairs vanish. The first pair is 1 and -1.
  SLIPSTREAM_UNROLL for (int i = 0; i <= kZero; ++i) t[2 * kPairs + i] =
      other_pairs(d + i + 2, 0) - other_pairs(d + i, 0);
}

template <int kPoints>
void transform_line(const LineTiles& given, const std::byte* line, Index step, std::byte* to) {
  const LineTiles tiles = given;
  for_each_line_tile(tiles, [&](Index tile, Index x) {
    const auto transform = [&](auto exists) {
      for_each_vector(tiles.channels, [&](Index channel, auto... rest) {
        F32 d[kPoints], t[kPoints];
        SLIPSTREAM_UNROLL for (int i = 0; i < kPoints; ++i) {
          const Index at = x + i * tiles.dilation;
          d[i] = exists(at) ? load(reinterpret_cast<const float*>(line + at * step) + channel, rest...) : F32{};
        }
        transform_pixels(d, t);
        SLIPSTREAM_UNROLL for (int i = 0; i < kPoints; ++i) {
          store_raw(to + i * tiles.point_step + tile * tiles.tile_step + 4 * channel, t[i]);
        }
      });
    };
    if (x >= 0 && x + (kPoints - 1) * tiles.dilation < tiles.width) {
      transform([](Index /*at*/) { return true; });
    } else {
      transform([&](Index at) { return at >= 0 && at < tiles.width; });
    }
  });
}

// Output i is the sum of each point's product times the point to the power i.
template <int kPoints>
SLIPSTREAM_INLINE void transform_products(const std::byte* sums, Index point_step, F32 initial,
                                          F32 (&y)[kLineTile][1]) {
  const auto product = [&](int point) { return load_raw<F32>(sums + point * point_step); };
  y[0][0] = kPoints % 2 == 0 ? initial + product(kPoints - 2) : initial;
  y[1][0] = y[2][0] = initial;
  y[3][0] = initial + product(kPoints - 1);
  constexpr int kPaired = 2 * line_point_pairs(kPoints);
  SLIPSTREAM_UNROLL for (int point = 0; point < kPaired; point += 2) {
    const float p = line_point(kPoints, point);
    const F32 even = product(point) + product(point + 1), odd = product(point) - product(point + 1);
    y[0][0] += even;
    y[1][0] = fma(odd, splat(p), y[1][0]);
    y[2][0] = fma(even, splat(p * p), y[2][0]);
    y[3][0] = fma(odd, splat(p * p * p), y[3][0]);
  }
}

template <int kPoints>
void finish_line_tiles(const LineTiles& tiles, const std::byte* sums, const float* initial, const Epilogue& epilogue,
                       const Walk& residual, const Walk& out) {
  for_each_line_tile(tiles, [&](Index tile, Index x) {
    if (x >= tiles.width) return;
    TileRows rows;
    SLIPSTREAM_UNROLL for (int i = 0; i < kLineTile; ++i) {
      rows.out[i] = out.first + x * out.step;
      rows.residual[i] = residual.first + x * residual.step;
      if (x + tiles.dilation < tiles.width) x += tiles.dilation;
    }
    for_each_vector(tiles.channels, [&](Index channel, auto... rest) {
      F32 y[kLineTile][1];
      transform_products<kPoints>(sums + tile * tiles.tile_step + 4 * channel, tiles.point_step,
                                  load(initial + channel), y);
      finish(y, epilogue, rows, channel, rest...);
    });
  });
}

void combine_taps(const float* runs, const float* factors, Index taps, Index count, float* y) {
  for_each_vector(count, [=](Index i, auto... rest) {
    F32 sum = {};
    for (Index tap = 0; tap < taps; ++tap) sum = fma(load(runs + tap * count + i, rest...), splat(factors[tap]), sum);
    store(y + i, sum, rest...);
  });
}

}  // namespace

extern const LineWinogradKernels line_winograd_kernels = {
    .transform_input = {transform_line<6>, transform_line<7>, transform_line<8>},
    .transform_output = {finish_line_tiles<6>, finish_line_tiles<7>, finish_line_tiles<8>},
    .combine_taps = combine_taps,
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
