#include "kernels/depthwise.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kBlock = TileRows::kMost;

// Those that exist, counted from a block's first.
struct Columns {
  Index begin, end;
};

// For windows of any width, which go in pieces of three taps.
constexpr int kAnyTaps = 0;

// Which columns of a block may be missing. Most pixels of a block exist, and each whole window has a column that does.
enum class Missing { none, outer, any };

// Each input column is loaded once and meets every tap that covers it, in the lines of output from kFirst to kEnd.
template <int kTaps, int kStride, Missing kMissing, int kFirst, int kEnd, int kLines, int kPixels>
SLIPSTREAM_INLINE void add_row(F32 (&sums)[kLines][kPixels][1], const DepthwiseCall& call, const TapRow& row,
                               Index offset, Columns columns, Index channel, auto... count) {
  const Index step = call.input_step, weight_step = call.weight_step;
  F32 weights[kLines][kTaps];
  SLIPSTREAM_UNROLL for (int line = kFirst; line < kEnd; ++line) {
    const float* first = (line == 0 ? row.weights : row.second_weights) + channel;
    SLIPSTREAM_UNROLL for (int tap = 0; tap < kTaps; ++tap) weights[line][tap] = load(first + tap * weight_step);
  }
  const std::byte* input = row.input + offset;
  SLIPSTREAM_UNROLL for (int column = 0; column < (kPixels - 1) * kStride + kTaps; ++column) {
    // One pointer that advances now and then, not one per column.
    if (column % 3 == 0 && column > 0) input += 3 * step;
    if (column % 3 == 0) asm("" : "+r"(input));
    constexpr bool kSome = kMissing != Missing::none, kAny = kMissing == Missing::any;
    if (kSome && (kAny || column > (kPixels > 4 ? 4 : 0) * kStride) && column >= columns.end) break;
    if (kSome && (kAny || column < kTaps - 1) && column < columns.begin) continue;
    const F32 value = load(reinterpret_cast<const float*>(input + column % 3 * step), count...);
    SLIPSTREAM_UNROLL for (int tap = kTaps - 1; tap >= 0; --tap) {
      const int pixel = (column - tap) / kStride;
      if (column < tap || (column - tap) % kStride != 0 || pixel >= kPixels) continue;
      SLIPSTREAM_UNROLL for (int line = kFirst; line < kEnd; ++line) sums[line][pixel][0] =
          fma(value, weights[line][tap], sums[line][pixel][0]);
    }
  }
}

// Some taps of a row, from `first` on.
template <int kTaps, int kStride, bool kAtEdge, int kPixels>
SLIPSTREAM_INLINE void add_piece(F32 (&sums)[1][kPixels][1], const DepthwiseCall& call, const TapRow& row, Index first,
                                 Index offset, Columns columns, Index channel) {
  constexpr Index kSpan = (kPixels - 1) * kStride + kTaps;
  const TapRow piece = {row.input + first * call.input_step, row.weights + first * call.weight_step, 0, 0, nullptr};
  const Columns own = {columns.begin - first, columns.end - first};
  if (!kAtEdge || (own.begin <= 0 && own.end >= kSpan)) {
    add_row<kTaps, kStride, Missing::none, 0, 1>(sums, call, piece, offset, own, channel);
  } else if (own.begin < kSpan) {
    add_row<kTaps, kStride, Missing::any, 0, 1>(sums, call, piece, offset, own, channel);
  }
}

template <int kTaps, int kStride, bool kAtEdge, int kLines, int kPixels>
SLIPSTREAM_INLINE void slide(F32 (&sums)[kLines][kPixels][1], const DepthwiseCall& call, Index x, Columns columns,
                             Index channel, auto... count) {
  const Index offset = x * kStride * call.input_step + 4 * channel;
  SLIPSTREAM_UNROLL for (auto& line : sums) {
    SLIPSTREAM_UNROLL for (auto& sum : line) sum[0] = load(call.initial + channel);
  }
  constexpr Missing kMissing = kAtEdge ? (kTaps == 1 ? Missing::any : Missing::outer) : Missing::none;
  const TapRow *row = call.rows, *const end = row + call.row_count;
  for (; row != end && (kLines == 1 || row->second_weights == nullptr); ++row) {
    if constexpr (kTaps == kAnyTaps) {
      Index tap = 0;
      for (; tap + 3 <= call.taps; tap += 3)
        add_piece<3, kStride, kAtEdge>(sums, call, *row, tap, offset, columns, channel);
      for (; tap < call.taps; ++tap) add_piece<1, kStride, kAtEdge>(sums, call, *row, tap, offset, columns, channel);
    } else {
      if constexpr (kAtEdge && kTaps == 1) columns = {row->begin - x, row->end - x};
      add_row<kTaps, kStride, kMissing, 0, 1>(sums, call, *row, offset, columns, channel, count...);
    }
  }
  if constexpr (kLines == 2) {
    for (; row != end && row->weights != nullptr; ++row)
      add_row<kTaps, kStride, kMissing, 0, 2>(sums, call, *row, offset, columns, channel);
    for (; row != end; ++row) add_row<kTaps, kStride, kMissing, 1, 2>(sums, call, *row, offset, columns, channel);
  }
}

template <int kPixels>
SLIPSTREAM_INLINE void place(TileRows& rows, const DepthwiseCall& call, Index x, int line = 0) {
  const Index last = call.width - 1;
  const auto at = [&](const Walk& walk, int r) {
    return walk.first + line * walk.line_step + least(x + r, last) * walk.step;
  };
  SLIPSTREAM_UNROLL for (int r = 0; r < kPixels; ++r) rows.out[r] = at(call.out, r);
  if (call.epilogue->residual_columns == 0) return;
  SLIPSTREAM_UNROLL for (int r = 0; r < kPixels; ++r) rows.residual[r] = at(call.residual, r);
}

template <int kPixels>
SLIPSTREAM_INLINE void place(EvenRows& rows, const DepthwiseCall& call, Index x, int line) {
  const auto along = [&](const Walk& walk) {
    return EvenAddresses{walk.first + line * walk.line_step + x * walk.step, walk.step};
  };
  rows = {along(call.out), along(call.residual)};
}

template <int kTaps, int kStride, int kLines>
struct Sweeper {
  template <int kPixels, bool kAtEdge>
  SLIPSTREAM_INLINE static void convolve_block(const DepthwiseCall& call, Index x, Columns columns) {
    std::conditional_t<kPixels == kBlock, EvenRows, TileRows> rows[kLines];
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) place<kPixels>(rows[line], call, x, line);
    // Only the epilogue needs these, so they must not take the loop's registers.
    if constexpr (kPixels != kBlock || kLines > 1) asm("" : : "r"(rows) : "memory");
    for (Index next = call.first_channel; next < call.end_channel; next += kLanes) {
      const Index channel = least(next, call.end_channel - kLanes);  // The last vector overlaps the one before.
      F32 sums[kLines][kPixels][1];
      slide<kTaps, kStride, kAtEdge>(sums, call, x, columns, channel);
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line)
          finish(sums[line], *call.epilogue, rows[line], channel);
    }
  }

  // Whole blocks whose windows lie inside the image.
  [[gnu::noinline]] static void convolve_inside(const DepthwiseCall& call, Index x, Index end) {
    leave_trail();
    for (; x < end; x += kBlock) convolve_block<kBlock, false>(call, x, {});
  }

  template <int kPixels>
  [[gnu::noinline]] static void convolve_edge(const DepthwiseCall& call, Index x, Columns columns) {
    leave_trail();
    convolve_block<kPixels, true>(call, x, columns);
  }

  static void convolve(const DepthwiseCall& call) {
    const Index taps = kTaps == kAnyTaps ? call.taps : kTaps;
    Index begin = INT64_MIN, end = INT64_MAX;
    for (Index row = 0; row < call.row_count; ++row) {
      begin = greatest(begin, call.rows[row].begin);
      end = least(end, call.rows[row].end);
    }
    for (Index x = 0; x < call.width;) {
      const Index left = call.width - x;
      const Columns columns = call.row_count > 0 ? Columns{begin - x * kStride, end - x * kStride} : Columns{};
      if (left <= kBlock / 2) {
        convolve_edge<kBlock / 2>(call, x, columns);
        x += kBlock / 2;
      } else if (left < kBlock || (left > 12 && left <= 14)) {  // Blocks one short of full then cover the rest.
        convolve_edge<kBlock - 1>(call, x, columns);
        x += kBlock - 1;
      } else if (columns.begin <= 0 && columns.end >= (kBlock - 1) * kStride + taps) {
        const Index inside = least(left, (columns.end - taps) / kStride + 1) / kBlock * kBlock;
        convolve_inside(call, x, x + inside);
        x += inside;
      } else {
        convolve_edge<kBlock>(call, x, columns);
        x += kBlock;
      }
    }
  }
};

void convolve_any(const DepthwiseCall& call) {
  const Index channels = call.end_channel - call.first_channel;
  if (channels >= kLanes) return Sweeper<1, 1, 1>::convolve(call);
  for (Index x = 0; x < call.width; x += kBlock) {
    TileRows rows;
    place<kBlock>(rows, call, x);
    F32 sums[1][kBlock][1];
    slide<1, 1, true>(sums, call, x, {}, call.first_channel, channels);
    finish(sums[0], *call.epilogue, rows, call.first_channel, channels);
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

template <int kLines>
DepthwiseKernel sliding(Index taps, Index stride) {
  if constexpr (kLines == 1) {
    if (taps == 3 && stride <= 2) return stride == 1 ? Sweeper<3, 1, 1>::convolve : Sweeper<3, 2, 1>::convolve;
  }
  if constexpr (kLines == 1 || kLanes == 16) {
    if (taps == 5 && stride <= 2)
      return stride == 1 ? Sweeper<5, 1, kLines>::convolve : Sweeper<5, 2, kLines>::convolve;
    if (taps == 7 && stride == 1) return Sweeper<7, 1, kLines>::convolve;
  }
  if constexpr (kLines == 1) {
    if (taps > 3 && stride <= 2)
      return stride == 1 ? Sweeper<kAnyTaps, 1, 1>::convolve : Sweeper<kAnyTaps, 2, 1>::convolve;
  }
  return nullptr;
}

}  // namespace

// In depthwise_three.cc.
ThreeByThreeKernels three_by_three(Index stride, const Epilogue& epilogue, Index channels, bool long_lines);

extern const DepthwiseKernels depthwise_kernels = {.sliding = sliding<1>,
                                                   .sliding_two_lines = sliding<2>,
                                                   .general = convolve_any,
                                                   .one_pixel = convolve_pixel,
                                                   .three_by_three = three_by_three};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
