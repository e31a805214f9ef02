#include "kernels/depthwise.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kBlock = TileRows::kMost;

// Those that exist, counted from a block's first.
struct Columns {
  Index begin, end;
};

// Each input column is loaded once and meets every tap that covers it.
template <int kTaps, int kStride, int kPixels, bool kAtEdge, class... Count>
SLIPSTREAM_INLINE void slide(F32 (&sums)[kPixels][1], const DepthwiseCall& call, Index x, Columns columns,
                             Index channel, Count... count) {
  const Index step = call.input_step, weight_step = call.weight_step;
  const Index offset = x * kStride * step + 4 * channel;
  SLIPSTREAM_UNROLL for (auto& sum : sums) sum[0] = load(call.initial + channel);
  for (const TapRow *row = call.rows, *end = row + call.row_count; row != end; ++row) {
    F32 weights[kTaps];
    SLIPSTREAM_UNROLL for (int tap = 0; tap < kTaps; ++tap) weights[tap] =
        load(row->weights + tap * weight_step + channel);
    const std::byte* input = row->input + offset;
    if constexpr (kAtEdge && kTaps == 1) columns = {row->begin - x, row->end - x};
    SLIPSTREAM_UNROLL for (int column = 0; column < (kPixels - 1) * kStride + kTaps; ++column) {
      // One pointer that advances now and then, not one per column.
      if (column % 3 == 0 && column > 0) input += 3 * step;
      if (column % 3 == 0) asm("" : "+r"(input));
      // Most pixels of a block exist, and each window has a column that does.
      if (kAtEdge && (kTaps == 1 || column > (kPixels > 4 ? 4 : 0) * kStride) && column >= columns.end) break;
      if (kAtEdge && (kTaps == 1 || column < kTaps - 1) && column < columns.begin) continue;
      const F32 value = load(reinterpret_cast<const float*>(input + column % 3 * step), count...);
      SLIPSTREAM_UNROLL for (int tap = kTaps - 1; tap >= 0; --tap) {
        const int pixel = (column - tap) / kStride;
        if (column >= tap && (column - tap) % kStride == 0 && pixel < kPixels) {
          sums[pixel][0] = fma(value, weights[tap], sums[pixel][0]);
        }
      }
    }
  }
}

template <int kPixels>
SLIPSTREAM_INLINE void place(TileRows& rows, const DepthwiseCall& call, Index x) {
  const Index last = call.width - 1;
  SLIPSTREAM_UNROLL for (int r = 0; r < kPixels; ++r) rows.out[r] = call.out.first + least(x + r, last) * call.out.step;
  if (call.epilogue->residual_columns == 0) return;
  SLIPSTREAM_UNROLL for (int r = 0; r < kPixels; ++r) {
    rows.residual[r] = call.residual.first + least(x + r, last) * call.residual.step;
  }
}

template <int kTaps, int kStride, int kPixels, bool kAtEdge>
SLIPSTREAM_INLINE void convolve_channels(const DepthwiseCall& call, Index x, Columns columns, const auto& rows) {
  for (Index next = call.first_channel; next < call.end_channel; next += kLanes) {
    const Index channel = least(next, call.end_channel - kLanes);  // The last vector overlaps the one before.
    F32 sums[kPixels][1];
    slide<kTaps, kStride, kPixels, kAtEdge>(sums, call, x, columns, channel);
    finish(sums, *call.epilogue, rows, channel);
  }
}

SLIPSTREAM_INLINE EvenRows rows_from(const DepthwiseCall& call, Index x) {
  return {{call.out.first + x * call.out.step, call.out.step},
          {call.residual.first + x * call.residual.step, call.residual.step}};
}

// Whole blocks whose windows lie inside the image.
template <int kTaps, int kStride>
[[gnu::noinline]] void convolve_inside(const DepthwiseCall& call, Index x, Index end) {
  for (; x < end; x += kBlock) convolve_channels<kTaps, kStride, kBlock, false>(call, x, {}, rows_from(call, x));
}

template <int kTaps, int kStride, int kPixels>
[[gnu::noinline]] void convolve_edge(const DepthwiseCall& call, Index x, Columns columns) {
  if constexpr (kPixels == kBlock) {
    convolve_channels<kTaps, kStride, kPixels, true>(call, x, columns, rows_from(call, x));
  } else {
    TileRows rows;
    place<kPixels>(rows, call, x);
    asm("" : : "r"(&rows) : "memory");  // Only the epilogue needs these, so they must not take the loop's registers.
    convolve_channels<kTaps, kStride, kPixels, true>(call, x, columns, rows);
  }
}

template <int kTaps, int kStride>
void convolve_line(const DepthwiseCall& call) {
  Index begin = INT64_MIN, end = INT64_MAX;
  for (Index row = 0; row < call.row_count; ++row) {
    begin = greatest(begin, call.rows[row].begin);
    end = least(end, call.rows[row].end);
  }
  for (Index x = 0; x < call.width;) {
    const Index left = call.width - x;
    const Columns columns = call.row_count > 0 ? Columns{begin - x * kStride, end - x * kStride} : Columns{};
    if (left <= kBlock / 2) {
      convolve_edge<kTaps, kStride, kBlock / 2>(call, x, columns);
      x += kBlock / 2;
    } else if (left < kBlock || (left > 12 && left <= 14)) {  // Blocks one short of full then cover the rest.
      convolve_edge<kTaps, kStride, kBlock - 1>(call, x, columns);
      x += kBlock - 1;
    } else if (columns.begin <= 0 && columns.end >= (kBlock - 1) * kStride + kTaps) {
      const Index inside = least(left, (columns.end - kTaps) / kStride + 1) / kBlock * kBlock;
      convolve_inside<kTaps, kStride>(call, x, x + inside);
      x += inside;
    } else {
      convolve_edge<kTaps, kStride, kBlock>(call, x, columns);
      x += kBlock;
    }
  }
}

void convolve_any(const DepthwiseCall& call) {
  const Index channels = call.end_channel - call.first_channel;
  if (channels >= kLanes) return convolve_line<1, 1>(call);
  for (Index x = 0; x < call.width; x += kBlock) {
    TileRows rows;
    place<kBlock>(rows, call, x);
    F32 sums[kBlock][1];
    slide<1, 1, kBlock, true>(sums, call, x, {}, call.first_channel, channels);
    finish(sums, *call.epilogue, rows, call.first_channel, channels);
  }
}

template <class T, int kVectors, class... Count>
SLIPSTREAM_INLINE void sum_taps(const PixelCall& call, F32 (&sums)[kVectors], auto channel_of, Count... count) {
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = load(call.initial + channel_of(v));
  for (Index tap = 0; tap < call.taps; ++tap) {
    const T* input = reinterpret_cast<const T*>(call.input + tap * call.tap_step);
    const float* weights = call.weights + tap * call.weight_step;
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      F32 value;
      if constexpr (sizeof(T) == 1) {
        value = to_float(load_ints(input + channel_of(v), count...) - call.zero);
      } else {
        value = load(input + channel_of(v), count...);
      }
      sums[v] = fma(value, load(weights + channel_of(v)), sums[v]);
    }
  }
}

template <class T>
void convolve_pixel_of(const PixelCall& call) {
  constexpr int kVectors = 4;
  TileRows rows;
  rows.out[0] = call.out;
  rows.residual[0] = call.residual;
  Index channel = call.first_channel;
  const Index end = call.end_channel;
  for (; channel + kVectors * kLanes <= end; channel += kVectors * kLanes) {
    F32 sums[1][kVectors];
    sum_taps<T>(call, sums[0], [=](int v) { return channel + v * kLanes; });
    finish(sums, *call.epilogue, rows, channel);
  }
  if (channel >= end) return;
  if (end - call.first_channel < kLanes) {
    F32 sum[1];
    sum_taps<T>(
        call, sum, [=](int /*v*/) { return channel; }, end - channel);
    F32 column[] = {sum[0]};  // A copy, or the sum would be stored at every tap.
    return finish_column<1>(column, 1, *call.epilogue, rows, channel, end - channel);
  }
  // Each sum waits for its last tap, so the rest go together too. Their last vector overlaps the one before it.
  const auto channel_of = [=](int v) { return least<Index>(channel + v * kLanes, end - kLanes); };
  F32 sums[kVectors];
  sum_taps<T>(call, sums, channel_of);
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    F32 column[] = {sums[v]};
    if (channel + v * kLanes < end) finish_column<1>(column, 1, *call.epilogue, rows, channel_of(v), kLanes);
  }
}

void convolve_pixel(const PixelCall& call) {
  if (call.storage == Storage::f32) return convolve_pixel_of<float>(call);
  if (call.storage == Storage::i16) return convolve_pixel_of<int16_t>(call);
  call.storage == Storage::i8 ? convolve_pixel_of<int8_t>(call) : convolve_pixel_of<uint8_t>(call);
}

DepthwiseKernel sliding(Index taps, Index stride) {
  if (taps == 3 && stride <= 2) return stride == 1 ? convolve_line<3, 1> : convolve_line<3, 2>;
  if (taps == 5 && stride <= 2) return stride == 1 ? convolve_line<5, 1> : convolve_line<5, 2>;
  return taps == 7 && stride == 1 ? convolve_line<7, 1> : nullptr;
}

}  // namespace

// In depthwise_three.cc.
ThreeByThreeKernels three_by_three(Index stride, const Epilogue& epilogue, Index channels, bool long_lines);

extern const DepthwiseKernels depthwise_kernels = {
    .sliding = sliding, .general = convolve_any, .one_pixel = convolve_pixel, .three_by_three = three_by_three};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
