// A slab slides along its lines.
#include "kernels/slabs.h"

#include "kernels/isa/slab_sums.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

SLIPSTREAM_INLINE void copy(Quads& to, const Quads& from) {
  SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) to[v] = from[v];
}

// Hands out a slab's columns of input in turn.
template <int kSize, int kLines>
class ColumnReader {
 public:
  SLIPSTREAM_INLINE ColumnReader(const SlabCall& call, Index channel)
      : zero_(call.zero),
        step_(call.input_step),
        width_(call.input_width),
        column_(call.first_column),
        offset_(call.first_column * call.input_step + channel) {
    SLIPSTREAM_UNROLL for (int row = 0; row < kSize; ++row) {
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) lines_[row][line] = call.lines[row][line];
    }
  }

  // The first four lines of the window go into the quads. Returns the last.
  SLIPSTREAM_INLINE U8 read(Quads& quads) {
    asm("" : "+r"(offset_));
    U8 last;
    if (static_cast<uint64_t>(column_++) < static_cast<uint64_t>(width_)) [[likely]] {
      U8 bytes[kSize];
      SLIPSTREAM_UNROLL for (int row = 0; row < kSize; ++row) bytes[row] = load_parts(lines_[row], offset_);
      interleave(quads, bytes[0], bytes[1], bytes[2], bytes[least(3, kSize - 1)]);
      last = bytes[kSize - 1];
    } else {
      last = U8{} + zero_;
      SLIPSTREAM_UNROLL for (U8& each : quads) each = last;
    }
    offset_ += step_;
    return last;
  }

 private:
  const uint8_t& zero_;
  Index step_, width_, column_, offset_;
  const std::byte* lines_[kSize][kLines];
};

// Makes a slab's pixels in turn. With 0 for `kParts`, it serves any number of parts and any epilogue. Otherwise it only
// scales and clamps.
template <int kSize, int kLines, int kParts>
class PixelMaker {
 public:
  SLIPSTREAM_INLINE PixelMaker(const SlabCall& call, const ChannelSlab& slab, const SlabNumbers& numbers)
      : call_(call),
        slab_(slab),
        numbers_(&numbers),
        weights_(slab.weights),
        split_products_(slab.split_products),
        step_(call.out_step),
        offset_(kParts > 0 ? slab.channel : 0),
        narrower_(*call.epilogue) {
    SLIPSTREAM_UNROLL for (int i = 0; i < (kHoldsWeights ? 12 : 0); ++i) held_[i / 4][i % 4] =
        load_raw<U8>(weights_ + i * kVectorBytes);
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) out_[line] = call.out[line];
  }

  SLIPSTREAM_INLINE void start() {
    asm volatile("" : "+r"(numbers_), "+r"(weights_));  // There are no registers for what these point to.
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] = load_ints(numbers_->initial + v * kLanes);
  }

  SLIPSTREAM_INLINE void add(int product, const Quads& quads) {
    if constexpr (kHoldsWeights) {
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] = dot_quads(sums_[v], quads[v], held_[product][v]);
    } else {
      add_part(0, product, quads);
    }
    if (kParts == 1 || (split_products_ & 1U << product) == 0) return;
    for (int part = 1; part < (kParts > 0 ? kParts : slab_.parts); ++part) add_part(part, product, quads);
  }

  SLIPSTREAM_INLINE void emit(Index count) {
    if constexpr (kParts > 0) {
      const U8 bytes = narrower_.narrow(sums_, *numbers_);
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line)
          store_some_bytes(out_[line] + offset_, bytes, line * kVectorBytes / kLines, count);
    } else {
      const I32 spilled[] = {sums_[0], sums_[1], sums_[2], sums_[3]};
      finish_slab<kLines>(spilled, *call_.epilogue, call_.out, offset_, slab_.channel, count);
    }
    offset_ += step_;
  }

 private:
  static constexpr bool kHoldsWeights = kSize == 3 && kParts > 0 && kLanes == 16;

  SLIPSTREAM_INLINE void add_part(int part, int product, const Quads& quads) {
    const int8_t* weights = weights_ + (part * slab_products(kSize) + product) * sizeof(Quads);
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] =
        dot_stored_quads(sums_[v], quads[v], weights + v * kVectorBytes);
  }

  const SlabCall& call_;
  const ChannelSlab& slab_;
  const SlabNumbers* numbers_;
  const int8_t* weights_;
  unsigned split_products_;
  Index step_, offset_;
  SlabNarrower narrower_;
  std::byte* out_[kLines];
  Quads held_[3];
  I32 sums_[4];
};

// A window's last column takes the registers of its first.
template <int kStride>
SLIPSTREAM_INLINE void slide_three(auto& reader, auto& maker, Index left, Index count) {
  const auto step = [&](Quads& outer, Quads& middle) SLIPSTREAM_INLINE_LAMBDA {
    maker.start();
    maker.add(0, outer);
    if constexpr (kStride == 2) reader.read(middle);
    maker.add(1, middle);
    reader.read(outer);
    maker.add(2, outer);
    maker.emit(count);
    return --left > 0;
  };
  Quads a, b;
  reader.read(a);
  if constexpr (kStride == 1) reader.read(b);
  while (step(a, b) && (kStride == 2 || step(b, a))) {
  }
}

template <int kStride>
SLIPSTREAM_INLINE void slide_five(auto& reader, auto& maker, Index left, Index count) {
  constexpr int kKept = 5 - kStride;
  Quads columns[kKept], along;
  U8 fifth[4] = {};  // The last four columns of the fifth line.
  const auto read_last = [&](int count, auto then) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int i = 0; i + count < 4; ++i) fifth[i] = fifth[i + count];
    SLIPSTREAM_UNROLL for (int i = count; i > 0; --i) {
      fifth[4 - i] = reader.read(columns[kKept - i]);
      then(5 - i, columns[kKept - i]);
    }
    interleave(along, fifth[0], fifth[1], fifth[2], fifth[3]);
  };
  read_last(kKept, [](int /*tap*/, const Quads& /*column*/) {});
  do {
    maker.start();
    maker.add(5, along);
    SLIPSTREAM_UNROLL for (int tap = 0; tap < kKept; ++tap) {
      maker.add(tap, columns[tap]);
      if (tap >= kStride) copy(columns[tap - kStride], columns[tap]);
    }
    read_last(kStride, [&](int tap, const Quads& column) SLIPSTREAM_INLINE_LAMBDA { maker.add(tap, column); });
    maker.add(6, along);
    maker.emit(count);
  } while (--left > 0);
}

template <int kSize, int kStride, int kLines>
struct OnePixel {
  template <int kParts>
  [[gnu::noinline]] static void slide(const SlabCall& call, const ChannelSlab& slab, const SlabNumbers& numbers) {
    leave_trail();
    ColumnReader<kSize, kLines> reader(call, slab.channel);
    PixelMaker<kSize, kLines, kParts> maker(call, slab, numbers);
    if constexpr (kSize == 3) {
      slide_three<kStride>(reader, maker, call.width, slab.count);
    } else {
      slide_five<kStride>(reader, maker, call.width, slab.count);
    }
  }
};

template <class Kind>
void slide_slabs(const SlabCall& call) {
  const SlabNumbers* numbers = call.numbers;
  for (const ChannelSlab* slab = call.slabs; slab != call.slabs_end; ++slab, ++numbers) {
    if (!call.epilogue->saturates || slab->parts > 2) {
      Kind::template slide<0>(call, *slab, *numbers);
    } else if (slab->parts == 2) {
      Kind::template slide<2>(call, *slab, *numbers);
    } else {
      Kind::template slide<1>(call, *slab, *numbers);
    }
  }
}

template <int kSize, int kStride>
SlabKernel slab_kernel_for(Index lines) {
  constexpr int kMostLines = kVectorBytes / kLeastSlabChannels;
  if (lines == 1) return slide_slabs<OnePixel<kSize, kStride, 1>>;
  return lines == 2 ? slide_slabs<OnePixel<kSize, kStride, 2>> : slide_slabs<OnePixel<kSize, kStride, kMostLines>>;
}

SlabKernel of_channels(Index size, Index stride, Index lines) {
  if (size == 3) return stride == 1 ? slab_kernel_for<3, 1>(lines) : slab_kernel_for<3, 2>(lines);
  return stride == 1 ? slab_kernel_for<5, 1>(lines) : slab_kernel_for<5, 2>(lines);
}

#ifdef SLIPSTREAM_VECTORS_AVX2
constexpr SlabKernel (*of_pixels)(Index channels) = nullptr;  // The ends of lines would need masks for bytes.
#else
// The lanes of two vectors in a row, from this one on.
template <int kFirst>
struct LanesFrom {
  static constexpr int lane(int i) { return kFirst + i; }
};

// The windows' side columns are their middle ones, moved by a pixel.
template <int kChannels>
struct SeveralPixels {
  // Vector v holds bytes 4v to 4v + 3 of each block.
  template <int kSide>
  SLIPSTREAM_INLINE static void move(Quads& moved, const Quads& middle, const Quads& beside) {
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) {
      const int from = v + kSide * kChannels / 4, own = from & 3;
      moved[v] = from == own
                     ? middle[own]
                     : as<U8>(kSide < 0 ? shuffle<LanesFrom<kLanes - 4>>(as<I32>(beside[own]), as<I32>(middle[own]))
                                        : shuffle<LanesFrom<4>>(as<I32>(middle[own]), as<I32>(beside[own])));
    }
  }

  template <int kParts>
  [[gnu::noinline]] static void slide(const SlabCall& call, const ChannelSlab& slab, const SlabNumbers& numbers) {
    leave_trail();
    const std::byte* const lines[3][1] = {{call.lines[0][0]}, {call.lines[1][0]}, {call.lines[2][0]}};
    const Index end = call.input_width * kChannels;
    Index offset = (call.first_column + 1) * kChannels - kVectorBytes, left = call.width * kChannels;
    const auto read = [&](Quads& quads) SLIPSTREAM_INLINE_LAMBDA {
      const bool is_inside = offset >= 0 && offset + kVectorBytes <= end;
      U8 bytes[3];
      SLIPSTREAM_UNROLL for (int row = 0; row < 3; ++row) {
        bytes[row] = is_inside ? load_parts(lines[row], offset)
                               : load_some_bytes(lines[row][0] + offset, -offset, end - offset, U8{} + call.zero);
      }
      interleave(quads, bytes[0], bytes[1], bytes[2], bytes[2]);
      offset += kVectorBytes;
    };
    PixelMaker<3, 1, kParts> maker(call, slab, numbers);
    const auto step = [&](Quads& beside, const Quads& middle) SLIPSTREAM_INLINE_LAMBDA {
      Quads moved;
      maker.start();
      move<-1>(moved, middle, beside);
      maker.add(0, moved);
      maker.add(1, middle);
      read(beside);
      move<1>(moved, middle, beside);
      maker.add(2, moved);
      maker.emit(least<Index>(left, kVectorBytes));
      return (left -= kVectorBytes) > 0;
    };
    Quads a, b;
    read(a);
    read(b);
    while (step(a, b) && step(b, a)) {
    }
  }
};

SlabKernel of_pixels(Index channels) {
  return channels == 8 ? slide_slabs<SeveralPixels<8>> : slide_slabs<SeveralPixels<16>>;
}
#endif

}  // namespace

extern const SlabKernels slab_kernels = {of_channels, of_pixels};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
