#include "kernels/winograd.h"

#include "kernels/isa/winograd_points.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kSide = kWinogradSide;

template <class V>
SLIPSTREAM_INLINE void input_line(const V (&d)[kSide], V (&t)[kSide]) {
  const V even4 = times_plus<-4>(d[2], d[4]), odd4 = times_plus<-4>(d[1], d[3]);
  const V even = d[4] - d[2], odd = d[3] - d[1];
  t[0] = times_plus<4>(d[0] - d[2], even);
  t[1] = even4 + odd4;
  t[2] = even4 - odd4;
  t[3] = times_plus<2>(odd, even);
  t[4] = times_plus<-2>(odd, even);
  t[5] = times_plus<-4>(odd, d[5] - d[3]);
}

template <int kAxes, class V, class Load>
SLIPSTREAM_INLINE void input_vector(Load load_pixel, std::byte* to, Index position_step) {
  if constexpr (kAxes == 1) {
    V d[kSide], t[kSide];
    SLIPSTREAM_UNROLL for (int x = 0; x < kSide; ++x) d[x] = load_pixel(x);
    input_line(d, t);
    SLIPSTREAM_UNROLL for (int x = 0; x < kSide; ++x) store_raw(to + x * position_step, t[x]);
    return;
  }
  V halfway[kSide][kSide];
  for (int y = 0; y < kSide; ++y) {
    V d[kSide], t[kSide];
    SLIPSTREAM_UNROLL for (int x = 0; x < kSide; ++x) d[x] = load_pixel(y * kSide + x);
    input_line(d, t);
    SLIPSTREAM_UNROLL for (int x = 0; x < kSide; ++x) halfway[x][y] = t[x];
  }
  for (int x = 0; x < kSide; ++x, to += position_step) {
    V t[kSide];
    input_line(halfway[x], t);
    SLIPSTREAM_UNROLL for (int y = 0; y < kSide; ++y) store_raw(to + y * kSide * position_step, t[y]);
  }
}

template <int kAxes>
void transform_floats(const std::byte* const* pixels, Index channels, std::byte* to, Index position_step,
                      Index vector_step) {
  for_each_vector(channels, [&](Index channel, auto... rest) {
    input_vector<kAxes, F32>(
        [&](int pixel) { return load(reinterpret_cast<const float*>(pixels[pixel]) + channel, rest...); }, to,
        position_step);
    to += vector_step;
  });
}

template <int kAxes>
void transform_shorts(const std::byte* const* pixels, Index channels, std::byte* to, Index position_step,
                      Index vector_step) {
  for (Index offset = 0; offset < 2 * channels; offset += kVectorBytes, to += vector_step) {
    input_vector<kAxes, U16>([&](int pixel) { return load_raw<U16>(pixels[pixel] + offset); }, to, position_step);
  }
}

// The row of a filter that has only one.
constexpr int kOnlyRow = kSide;

template <int kTaps, class Weights, int kRow>
void weights_row(int32_t zero, const std::byte* panel, Index vectors, std::byte* to, Index position_step) {
  const Index tap_step = vectors * Weights::kBytes;
  const I16 zeros = I16{} + static_cast<int16_t>(zero);
  for (Index i = 0; i < vectors; ++i, panel += Weights::kBytes, to += kVectorBytes) {
    for_each_in_row<Weights, kRow == kOnlyRow ? 1 : kTaps, kTaps, kRow % kSide>(
        [=](int y, int x) { return panel + (kTaps * y + x) * tap_step; }, zeros,
        [=](int x, auto weights) SLIPSTREAM_INLINE_LAMBDA { store_raw(to + x * position_step, weights); });
  }
}

using WeightsRow = void (*)(int32_t, const std::byte*, Index, std::byte*, Index);

template <int kTaps, class Weights>
constexpr WeightsRow kWeightsRows[kSide + 1] = {weights_row<kTaps, Weights, 0>,       weights_row<kTaps, Weights, 1>,
                                                weights_row<kTaps, Weights, 2>,       weights_row<kTaps, Weights, 3>,
                                                weights_row<kTaps, Weights, 4>,       weights_row<kTaps, Weights, 5>,
                                                weights_row<kTaps, Weights, kOnlyRow>};

template <int kAxes, int kTaps>
void transform_weights(WeightKind kind, int32_t zero, const std::byte* panel, Index vectors, int row, std::byte* to,
                       Index position_step) {
  static constexpr ByKind<const WeightsRow*> kRows = {
      {WeightKind::f32, kWeightsRows<kTaps, FloatWeights>},
      {WeightKind::f16, kWeightsRows<kTaps, HalfWeights>},
      {WeightKind::i16_pairs, kWeightsRows<kTaps, PairWeights<int16_t>>},
      {WeightKind::i8_pairs, kWeightsRows<kTaps, PairWeights<int8_t>>},
      {WeightKind::u8_pairs, kWeightsRows<kTaps, PairWeights<uint8_t>>}};
  kRows[kind][kAxes == 1 ? kOnlyRow : row](zero, panel, vectors, to, position_step);
}

template <int kTile>
SLIPSTREAM_INLINE void output_line(const F32 (&m)[kSide], F32 (&o)[kTile]) {
  const F32 even1 = (m[1] + m[2]) * (-1.0F / 6), odd1 = (m[1] - m[2]) * (-1.0F / 6);
  const F32 even2 = m[3] + m[4], odd2 = m[3] - m[4];
  o[0] = fma(m[0], splat(0.25F), fma(even2, splat(1.0F / 24), even1));
  o[1] = fma(odd2, splat(1.0F / 12), odd1);
  o[2] = fma(even2, splat(1.0F / 6), even1);
  o[3] = fma(odd2, splat(1.0F / 3), odd1);
  if constexpr (kTile == 5) o[4] = fma(even2, splat(2.0F / 3), even1);
  o[kTile - 1] += m[5];
}

// 24 times the above.
template <int kTile>
SLIPSTREAM_INLINE void output_line(const U32 (&m)[kSide], U32 (&o)[kTile]) {
  const U32 even1 = (m[1] + m[2]) * 4, odd1 = (m[1] - m[2]) * 4;
  const U32 even2 = m[3] + m[4], odd2 = m[3] - m[4];
  o[0] = m[0] * 6 + even2 - even1;
  o[1] = odd2 * 2 - odd1;
  o[2] = even2 * 4 - even1;
  if constexpr (kTile == 4) {
    o[3] = (m[5] * 3 + odd2) * 8 - odd1;
  } else {
    o[3] = odd2 * 8 - odd1;
    o[4] = (m[5] * 3 + even2 * 2) * 8 - even1;
  }
}

template <int kAxes, int kTile, class V>
void transform_output(const WinogradOutput& tile) {
  leave_trail();
  TileRows rows[kTile];
  for (int y = 0; y < tile.height; ++y) {
    SLIPSTREAM_UNROLL for (int x = 0; x < kTile; ++x) {
      const int column = least(x, tile.width - 1);
      rows[y].out[x] = tile.out.first + y * tile.out.line_step + column * tile.out.step;
      rows[y].residual[x] = tile.residual.first + y * tile.residual.line_step + column * tile.residual.step;
    }
  }
  const Index position_step = tile.position_step;
  for (Index channel = 0; channel < tile.channels; channel += kLanes) {
    V halfway[kTile][kSide];
    const std::byte* sums = tile.sums + 4 * channel;
    SLIPSTREAM_UNROLL for (int x = 0; x < (kAxes == 1 ? kSide : 0); ++x) halfway[0][x] =
        load_raw<V>(sums + x * position_step);
    for (int x = 0; x < (kAxes == 1 ? 0 : kSide); ++x, sums += position_step) {
      V m[kSide], o[kTile];
      SLIPSTREAM_UNROLL for (int y = 0; y < kSide; ++y) m[y] = load_raw<V>(sums + y * kSide * position_step);
      output_line(m, o);
      SLIPSTREAM_UNROLL for (int y = 0; y < kTile; ++y) halfway[y][x] = o[y];
    }
    const auto initial = load_raw<V>(static_cast<const int32_t*>(tile.initial) + channel);
    for (int y = 0; y < (kAxes == 1 ? 1 : tile.height); ++y) {
      V o[kTile];
      output_line(halfway[y], o);
      F32 line[kTile][1];
      SLIPSTREAM_UNROLL for (int x = 0; x < kTile; ++x) {
        if constexpr (std::is_same_v<V, F32>) {
          line[x][0] = o[x] + initial;
        } else {
          constexpr uint32_t kInverse = kAxes == 1 ? 0xAAAAAAAB : 0x38E38E39;  // Of 3 or 9.
          line[x][0] = to_float(as<I32>(as<U32>(as<I32>(o[x] * kInverse) >> 3 * kAxes) + initial)) * tile.factor;
        }
      }
      if (channel + kLanes <= tile.channels) {
        finish(line, *tile.epilogue, rows[y], channel);
      } else {
        finish(line, *tile.epilogue, rows[y], channel, tile.channels - channel);
      }
    }
  }
}

template <int kAxes, int kTaps, int kTile = kSide + 1 - kTaps>
constexpr WinogradTransforms kTransforms = {{transform_floats<kAxes>, transform_shorts<kAxes>},
                                            {transform_output<kAxes, kTile, F32>, transform_output<kAxes, kTile, U32>},
                                            transform_weights<kAxes, kTaps>};

}  // namespace

extern const FewTilesKernels few_tiles_kernels;  // In winograd_few_tiles.cc.

extern const WinogradKernels winograd_kernels = {{kTransforms<2, 2>, kTransforms<2, 3>},
                                                 {kTransforms<1, 2>, kTransforms<1, 3>},
                                                 kLanes == 16 ? &few_tiles_kernels : nullptr};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
