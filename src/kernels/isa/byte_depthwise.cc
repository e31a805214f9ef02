#include "kernels/byte_depthwise.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Each column of quads is put together once, and meets every tap that covers it.
template <int kTaps, int kStride, int kLines, int kPixels>
SLIPSTREAM_INLINE void add_quads(I32 (&sums)[kLines][kPixels], const ByteDepthwiseCall& call,
                                 const std::byte* const* lines, const int8_t* weights, Index first_column,
                                 Index channel) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const std::byte *a = lines[0], *b = lines[1], *c = lines[2], *d = lines[3];
  const Index step = call.input_step, end = call.input_width - first_column;
  Index offset = first_column * step + channel;
  SLIPSTREAM_UNROLL for (int column = 0; column < kColumns; ++column, offset += step) {
    asm("" : "+r"(offset));
    // Every window has a column that exists.
    const bool exists =
        (column >= kTaps - 1 || column >= -first_column) && (column <= kColumns - kTaps || column < end);
    const U8 quads =
        __builtin_expect(exists, true) ? load_quads(a + offset, b + offset, c + offset, d + offset) : U8{} + call.zero;
    SLIPSTREAM_UNROLL for (int tap = kTaps - 1; tap >= 0; --tap) {
      const int pixel = (column - tap) / kStride;
      if (column < tap || (column - tap) % kStride != 0 || pixel >= kPixels) continue;
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
        sums[line][pixel] =
            dot_quads(sums[line][pixel], quads, load_raw<U8>(weights + (line * kTaps + tap) * kVectorBytes));
      }
    }
  }
}

template <int kPixels>
SLIPSTREAM_INLINE void finish_line(const I32 (&sums)[kPixels], const Epilogue& epilogue, const EvenRows& rows,
                                   Index channel, bool is_common) {
  F32 tile[kPixels][1];
  SLIPSTREAM_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) tile[pixel][0] = to_float(sums[pixel]);
  if (is_common) return finish<kRequantizes | kSaturates>(tile, epilogue, rows, channel);
  F32 spilled[kPixels];
  SLIPSTREAM_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) spilled[pixel] = tile[pixel][0];
  finish_column<kPixels>(spilled, 1, epilogue, rows, channel, kLanes);
}

template <int kTaps, int kStride, int kPixels>
[[gnu::noinline]] void convolve_blocks(const ByteDepthwiseCall& call, Index x, Index blocks) {
  constexpr int kLines = byte_depthwise_lines(kStride);
  const bool is_common = call.epilogue->saturates;
  for (; blocks > 0; --blocks, x += kPixels) {
    for (const ChannelVector* vector = call.vectors; vector != call.vectors_end; ++vector) {
      const Index channel = vector->channel;
      I32 sums[kLines][kPixels];
      SLIPSTREAM_UNROLL for (auto& line : sums) {
        SLIPSTREAM_UNROLL for (I32& sum : line) sum = load_ints(call.initial + channel);
      }
      const int8_t* weights = vector->weights;
      int quad = 0, parts = vector->parts;
      do {
        add_quads<kTaps, kStride>(sums, call, call.lines + 4 * quad, weights, call.first_column + x * kStride, channel);
        weights += kLines * kTaps * kVectorBytes;
        if (++quad == call.quads) quad = 0;
      } while (quad != 0 || --parts != 0);
      SLIPSTREAM_UNROLL for (int line = kLines - 1; line >= 0; --line) {
        const EvenRows rows = {{call.out.first + line * call.out.line_step + x * call.out.step, call.out.step}, {}};
        finish_line(sums[line], *call.epilogue, rows, channel, is_common);
      }
    }
  }
}

// A last block that is too wide overlaps the one before.
template <int kTaps, int kStride>
void convolve_quads(const ByteDepthwiseCall& call) {
  const Index width = call.width, rest = width % 8;
  if (rest != 0 && width % 7 == 0) return convolve_blocks<kTaps, kStride, 7>(call, 0, width / 7);
  if (width >= 8) convolve_blocks<kTaps, kStride, 8>(call, 0, width / 8);
  if (rest == 7) return convolve_blocks<kTaps, kStride, 7>(call, width - 7, 1);
  if (width == 3) convolve_blocks<kTaps, kStride, 2>(call, 0, 1);
  if (rest > 2 && width > 3) convolve_blocks<kTaps, kStride, 4>(call, width - greatest<Index>(rest, 4), 1);
  if ((rest != 0 && rest != 3 && rest != 4) || width == 3) convolve_blocks<kTaps, kStride, 2>(call, width - 2, 1);
}

ByteDepthwiseKernel sliding_quads(Index taps, Index stride) {
  if (taps == 3 && stride <= 2) return stride == 1 ? convolve_quads<3, 1> : convolve_quads<3, 2>;
  if (taps == 5 && stride <= 2) return stride == 1 ? convolve_quads<5, 1> : convolve_quads<5, 2>;
  return taps == 7 && stride == 1 ? convolve_quads<7, 1> : nullptr;
}

}  // namespace

extern const ByteDepthwiseKernels byte_depthwise_kernels = {.sliding = sliding_quads};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
