#include "kernels/pool.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// The windows of kPixels neighbours, which all have `columns` columns, for one vector of channels.
template <class T, bool kMax, int kPixels, class... Count>
SLIPSTREAM_INLINE void pool_vector(F32 (&results)[kPixels], const PoolCall& call, Index first, Index columns,
                                   Index channel, Count... count) {
  const Index step = call.input_step, pixel_step = call.stride * step;
  const bool squares = call.kind == PoolKind::l2;
  SLIPSTREAM_UNROLL for (F32& result : results) result = splat(kMax ? -kInfinity : 0.0F);
  for (Index line = 0; line < call.line_count; ++line) {
    const std::byte* input = call.lines[line] + first * step + channel * Index{sizeof(T)};
    F32 sums[kPixels];  // Summing line by line keeps the error of a large window small.
    SLIPSTREAM_UNROLL for (F32& sum : sums) sum = F32{};
    for (Index column = 0; column < columns; ++column, input += step) {
      SLIPSTREAM_UNROLL for (int p = 0; p < kPixels; ++p) {
        const F32 value = load(reinterpret_cast<const T*>(input + p * pixel_step), count...);
        if constexpr (kMax) {
          results[p] = std::is_same_v<T, float> ? maximum(results[p], value) : at_least(results[p], value);
        } else {
          sums[p] += squares ? value * value : value;
        }
      }
    }
    if constexpr (!kMax) {
      SLIPSTREAM_UNROLL for (int p = 0; p < kPixels; ++p) results[p] += sums[p];
    }
  }
  if constexpr (!kMax) {
    SLIPSTREAM_UNROLL for (F32& result : results) {
      result /= static_cast<float>(greatest<Index>(1, columns * call.line_count));
      if (squares) result = sqrt(result);
      if (!std::is_same_v<T, float>) result = with_sign_of(floor(abs(result) + 0.5F), result);
    }
  }
}

template <class T, bool kMax, int kPixels>
void pool_pixels(const PoolCall& call, Index x, Index first, Index columns) {
  TileRows rows;
  SLIPSTREAM_UNROLL for (int p = 0; p < kPixels; ++p) {
    rows.out[p] = call.out.first + (x + p) * call.out.step;
    rows.residual[p] = call.residual.first + (x + p) * call.residual.step;
  }
  for (Index channel = call.first_channel; channel < call.end_channel; channel += kLanes) {
    const Index count = call.end_channel - channel;
    F32 results[kPixels];
    if (count >= kLanes) {
      pool_vector<T, kMax>(results, call, first, columns, channel);
    } else {
      pool_vector<T, kMax>(results, call, first, columns, channel, count);
    }
    finish_column<kPixels>(results, 1, *call.epilogue, rows, channel, count);
  }
}

template <class T, bool kMax>
void pool_line_of(const PoolCall& call) {
  constexpr int kPixels = 4;
  for (Index x = 0; x < call.width;) {
    const Index start = x * call.stride - call.before;
    if (start >= 0 && x + kPixels <= call.width &&
        start + (kPixels - 1) * call.stride + call.window <= call.input_width) {
      pool_pixels<T, kMax, kPixels>(call, x, start, call.window);
      x += kPixels;
    } else {
      const Index first = greatest<Index>(start, 0);
      pool_pixels<T, kMax, 1>(call, x++, first, least(start + call.window, call.input_width) - first);
    }
  }
}

template <class T>
void pool_line_of(const PoolCall& call) {
  return call.kind == PoolKind::max ? pool_line_of<T, true>(call) : pool_line_of<T, false>(call);
}

void pool_line(const PoolCall& call) {
  if (call.storage == Storage::f32) return pool_line_of<float>(call);
  if (call.storage == Storage::i16) return pool_line_of<int16_t>(call);
  return call.storage == Storage::i8 ? pool_line_of<int8_t>(call) : pool_line_of<uint8_t>(call);
}

}  // namespace

extern const PoolKernels pool_kernels = {.pool_line = pool_line};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
