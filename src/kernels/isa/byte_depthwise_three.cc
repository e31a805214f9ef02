// The 3x3 depthwise convolution of bytes, by slabs (kernels/byte_depthwise.h). A slab slides along its lines with its
// weights in registers. No shuffle crosses a quarter of the vector: narrowing the sums undoes the order that
// interleaving the lines gave them.
#include "kernels/byte_depthwise.h"
#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// The lower or upper half of each quarter of two vectors, element by element in turns.
template <int kElements, int kHalf>
struct ZipQuarters {
  static constexpr int kQuarter = kElements / 4;
  static constexpr int lane(int i) {
    return i % 2 * kElements + i / kQuarter * kQuarter + kHalf * kQuarter / 2 + i % kQuarter / 2;
  }
};

// Of the quarters of two vectors, the even or the odd ones.
template <int kOdd>
struct EveryOtherQuarter {
  static constexpr int lane(int i) { return i / 4 * 8 + 4 * kOdd + i % 4; }
};

// For epilogues that do more than scale and saturate.
template <int kLines>
[[gnu::noinline]] void finish_slab(const I32 (&sums)[4], const SlabCall& call, const ChannelSlab& slab, Index offset) {
  using Even = EveryOtherQuarter<0>;
  using Odd = EveryOtherQuarter<1>;
  const I32 a = shuffle<Even>(sums[0], sums[1]), b = shuffle<Even>(sums[2], sums[3]),
            c = shuffle<Odd>(sums[0], sums[1]), d = shuffle<Odd>(sums[2], sums[3]);
  const F32 in_order[4] = {to_float(shuffle<Even>(a, b)), to_float(shuffle<Even>(c, d)), to_float(shuffle<Odd>(a, b)),
                           to_float(shuffle<Odd>(c, d))};
  constexpr int kVectors = 4 / kLines;
  TileRows rows;
  SLIPSTREAM_UNROLL for (int r = 0; r < kLines; ++r) rows.out[r] = call.out[r] + offset;
  if (slab.count == kVectors * kLanes) {
    F32 tile[kLines][kVectors];
    __builtin_memcpy(tile, in_order, sizeof tile);
    return finish(tile, *call.epilogue, rows, slab.channel);
  }
  for (Index first = 0; first < slab.count; first += kLanes)
    finish_column<kLines>(in_order + first / kLanes, kVectors, *call.epilogue, rows, slab.channel + first,
                          slab.count - first);
}

// With 0 for `kParts`, it serves any number of parts and any epilogue. Otherwise it scales and saturates.
template <int kLines, int kParts>
class SlabSlider {
  static constexpr bool kSaturating = kParts > 0;

 public:
  using Column = U8[4];

  SLIPSTREAM_INLINE SlabSlider(const SlabCall& call, const ChannelSlab& slab, const SlabNumbers& numbers)
      : call_(call),
        numbers_(&numbers),
        slab_(slab),
        stored_weights_(slab.weights),
        count_(slab.count),
        input_step_(call.input_step),
        out_step_(call.out_step),
        input_width_(call.input_width),
        column_(call.first_column),
        input_offset_(call.first_column * call.input_step + slab.channel),
        out_offset_(kSaturating ? slab.channel : 0),
        is_signed_(call.epilogue->storage == Storage::i8),
        offset_(I16{} + static_cast<int16_t>(call.epilogue->offset)) {
    SLIPSTREAM_UNROLL for (int i = 0; i < 12; ++i) weights_[i / 4][i % 4] =
        load_raw<U8>(slab.weights + i * kVectorBytes);
    SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line) {
      SLIPSTREAM_UNROLL for (int row = 0; row < 3; ++row) lines_[row][line] = call.lines[row][line];
      out_[line] = call.out[line];
    }
  }

  SLIPSTREAM_INLINE void read(Column& quads) {
    asm("" : "+r"(input_offset_));
    if (static_cast<uint64_t>(column_++) < static_cast<uint64_t>(input_width_)) [[likely]] {
      const U8 a = load_parts(lines_[0], input_offset_), b = load_parts(lines_[1], input_offset_),
               c = load_parts(lines_[2], input_offset_);
      const auto zip = [&]<int kHalf>() SLIPSTREAM_INLINE_LAMBDA {
        const I16 upper = as<I16>(shuffle<ZipQuarters<64, kHalf>>(a, b)),
                  lower = as<I16>(shuffle<ZipQuarters<64, kHalf>>(c, c));
        quads[2 * kHalf] = as<U8>(shuffle<ZipQuarters<32, 0>>(upper, lower));
        quads[2 * kHalf + 1] = as<U8>(shuffle<ZipQuarters<32, 1>>(upper, lower));
      };
      zip.template operator()<0>();
      zip.template operator()<1>();
    } else {
      SLIPSTREAM_UNROLL for (U8& each : quads) each = U8{} + call_.zero;
    }
    input_offset_ += input_step_;
  }

  SLIPSTREAM_INLINE void start() {
    asm volatile("" : "+r"(numbers_));  // There are no registers for them.
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] = load_ints(numbers_->initial + v * kLanes);
  }

  template <int kTap>
  SLIPSTREAM_INLINE void add(const Column& quads) {
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] = dot_quads(sums_[v], quads[v], weights_[kTap][v]);
    for (int part = 1; part < (kParts > 0 ? kParts : slab_.parts); ++part) {
      asm volatile("" : "+r"(stored_weights_));  // There are no registers for these.
      const int8_t* weights = stored_weights_ + (3 * part + kTap) * sizeof(Column);
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums_[v] =
          dot_quads(sums_[v], quads[v], load_raw<U8>(weights + v * kVectorBytes));
    }
  }

  SLIPSTREAM_INLINE void emit() {
    I32 results[4];
    if constexpr (kSaturating) {
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) results[v] =
          round_to_int(to_float(sums_[v]) * load(numbers_->scale + v * kLanes));
      const U8 bytes =
          is_signed_ ? pack_by_quarters<int8_t>(results, offset_) : pack_by_quarters<uint8_t>(results, offset_);
      SLIPSTREAM_UNROLL for (int line = 0; line < kLines; ++line)
          store_some_bytes(out_[line] + out_offset_, bytes, line * kVectorBytes / kLines, count_);
    } else {
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) results[v] = sums_[v];
      finish_slab<kLines>(results, call_, slab_, out_offset_);
    }
    out_offset_ += out_step_;
  }

 private:
  const SlabCall& call_;
  const SlabNumbers* numbers_;
  const ChannelSlab& slab_;
  const int8_t* stored_weights_;
  Index count_, input_step_, out_step_, input_width_, column_, input_offset_, out_offset_;
  bool is_signed_;
  const std::byte* lines_[3][kLines];
  std::byte* out_[kLines];
  I16 offset_;
  Column weights_[3];
  I32 sums_[4];
};

// A window's last column takes the registers of its first.
template <int kStride, class Slider>
[[gnu::noinline]] void slide_slab(const SlabCall& call, const ChannelSlab& slab, const SlabNumbers& numbers) {
  using Column = typename Slider::Column;
  Slider slider(call, slab, numbers);
  Index left = call.width;
  const auto step = [&](Column& outer, Column& middle) SLIPSTREAM_INLINE_LAMBDA {
    slider.start();
    slider.template add<0>(outer);
    if constexpr (kStride == 2) slider.read(middle);
    slider.template add<1>(middle);
    slider.read(outer);
    slider.template add<2>(outer);
    slider.emit();
    return --left > 0;
  };
  Column a, b;
  slider.read(a);
  if constexpr (kStride == 1) slider.read(b);
  while (step(a, b) && (kStride == 2 || step(b, a))) {
  }
}

template <int kLines, int kStride>
void slide_slabs(const SlabCall& call) {
  const SlabNumbers* numbers = call.numbers;
  for (const ChannelSlab* slab = call.slabs; slab != call.slabs_end; ++slab, ++numbers) {
    if (!call.epilogue->saturates || slab->parts > 2) {
      slide_slab<kStride, SlabSlider<kLines, 0>>(call, *slab, *numbers);
    } else if (slab->parts == 2) {
      slide_slab<kStride, SlabSlider<kLines, 2>>(call, *slab, *numbers);
    } else {
      slide_slab<kStride, SlabSlider<kLines, 1>>(call, *slab, *numbers);
    }
  }
}

}  // namespace

SlabKernel slab_kernel(Index lines, Index stride) {
  if (lines == 1) return stride == 1 ? slide_slabs<1, 1> : slide_slabs<1, 2>;
  if (lines == 2) return stride == 1 ? slide_slabs<2, 1> : slide_slabs<2, 2>;
  return stride == 1 ? slide_slabs<4, 1> : slide_slabs<4, 2>;
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
