#include "kernels/byte_window.h"

#include "kernels/isa/slab_sums.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

template <int kPixels>
SLIPSTREAM_INLINE void sum_window(I32 (&sums)[kPixels][4], const ByteWindowCall& call, const std::byte* in,
                                  const int8_t* weights, const SlabNumbers& numbers) {
  SLIPSTREAM_UNROLL for (auto& pixel : sums) {
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) pixel[v] = load_ints(numbers.initial + v * kLanes);
  }
  const Index* taps = call.taps;
  do {
    const auto tap = [&](int i) SLIPSTREAM_INLINE_LAMBDA { return load_parts<1>({in}, taps[i]); };
    Quads quads;
    interleave(quads, tap(0), tap(1), tap(2), tap(3));
    SLIPSTREAM_UNROLL for (auto& pixel : sums) {
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v, weights += kVectorBytes) pixel[v] =
          dot_stored_quads(pixel[v], quads[v], weights);
    }
  } while ((taps += 4) != call.taps_end);
}

// The last pixels may overlap those before them.
template <int kPixels, bool kSaturates>
[[gnu::noinline]] void slide_window(const ByteWindowCall& given, const ChannelSlab slab, const SlabNumbers& numbers) {
  const ByteWindowCall call = given;  // A copy, which no store of bytes can change.
  const SlabNarrower narrower(*call.epilogue);
  for (Index next = 0; next < call.width; next += kPixels) {
    const Index x = least(next, call.width - kPixels);
    I32 sums[kPixels][4];
    sum_window(sums, call, call.in + x * call.in_step + slab.channel, slab.weights, numbers);
    SLIPSTREAM_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
      std::byte* const out = call.out + (x + pixel) * call.out_step;
      if constexpr (kSaturates) {
        store_raw(out + slab.channel, narrower.narrow(sums[pixel], numbers));
      } else {
        const I32 spilled[] = {sums[pixel][0], sums[pixel][1], sums[pixel][2], sums[pixel][3]};
        finish_slab<1>(spilled, *call.epilogue, &out, 0, slab.channel, slab.count);
      }
    }
  }
}

template <int kPixels>
void convolve_line(const ByteWindowCall& call) {
  const auto slide = call.epilogue->saturates ? slide_window<kPixels, true> : slide_window<kPixels, false>;
  const SlabNumbers* numbers = call.numbers;
  for (const ChannelSlab* slab = call.slabs; slab != call.slabs_end; ++slab) slide(call, *slab, *numbers++);
}

}  // namespace

extern const ByteWindowKernels byte_window_kernels = {convolve_line<1>, convolve_line<2>};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
