// 8-bit 3x3 and 5x5 depthwise convolution, by slabs of channels (kernels/slabs.h).
#include <algorithm>

#include "backends/cpu/conv/byte_taps.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "base/leave_trail.h"
#include "kernels/slabs.h"

namespace slipstream::cpu {
namespace {

struct SlabTaps : ByteTaps {
  std::vector<kernels::ChannelSlab> slabs;
};

// How many neighbouring pixels share a slab.
Index pixels_for(const kernels::Table& table, const Convolution& conv) {
  const Index channels = conv.out.channels;
  const bool is_plain = conv.x.size == 3 && conv.x.stride == 1 && conv.x.dilation == 1;
  return table.slabs->of_pixels != nullptr && is_plain && (channels == 8 || channels == 16) ? 4 * table.lanes / channels
                                                                                            : 1;
}

SlabTaps pack_slabs(const Builder& builder, const Convolution& conv) {
  const Index channels = conv.out.channels, size = conv.x.size, slab_bytes = Index{4} * builder.kernels.lanes,
              part_bytes = kernels::slab_products(size) * 4 * slab_bytes;
  const std::vector<int16_t> taps = centred_taps(builder.graph[conv.filter], conv);
  SlabTaps packed;
  packed.sums = sums_of_taps(taps, channels);
  for (Index next = 0; next < channels; next += slab_bytes) {
    const Index count = std::min(slab_width_for(channels - next, slab_bytes), channels),
                first = std::min(next, channels - count);
    packed.slabs.push_back({first, count, nullptr, most_parts(taps, channels, {first, first + count})});
    packed.bytes += packed.slabs.back().parts * part_bytes;
  }

  int8_t* to = allocate_zeroed(builder, packed);
  for (kernels::ChannelSlab& slab : packed.slabs) {
    slab.weights = to;
    for (Index tap = 0; tap < size * size; ++tap) {
      int8_t* const first = to + kernels::slab_tap_offset(tap / size, tap % size, conv.x.stride, slab_bytes);
      for_each_place(slab, builder.kernels.lanes, pixels_for(builder.kernels, conv), [&](Index channel, Index place) {
        store_in_parts(taps[tap * channels + channel], first + 4 * place, part_bytes);
      });
    }
    for (Index byte = part_bytes; byte < slab.parts * part_bytes; ++byte) {
      if (to[byte] != 0) slab.split_products |= 1U << byte % part_bytes / (4 * slab_bytes);
    }
    to += slab.parts * part_bytes;
  }
  return packed;
}

// With masked stores, even a slab that is mostly empty beats floats, as long as its results stay bytes. It must read no
// further than the next line.
bool gains_by_a_sparse_slab(const Builder& builder, const Convolution& conv) {
  const std::vector<NodeId>& readers = builder.uses.readers[conv.output];
  const auto convolves = [&](NodeId id) { return builder.node(id).is<ops::Conv2D>(); };
  return builder.kernels.lanes == 16 && conv.out.channels >= 3 && builder.rounding == Rounding::float32 &&
         conv.in.width * conv.out.channels >= kernels::kLeastSlabChannels &&
         std::all_of(readers.begin(), readers.end(), convolves);
}

class ByteSlabLayer : public Layer {
 public:
  ByteSlabLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : y_(conv.y),
        x_(conv.x),
        slab_bytes_(Index{4} * builder.kernels.lanes),
        pixels_(pixels_for(builder.kernels, conv)),
        finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    const Tensor &image = builder.graph[conv.input], &filter = builder.graph[conv.filter];
    demand.format = {Storage::u8, unsigned_zero_of(image)};
    demand.keeps_lines = true;
    own_format = format_of(builder.graph[finishing_.result]);

    const std::string layout = text("slabs ", x_.size, ' ', x_.stride, ' ', pixels_, ' ', conv.strides.output, ' ',
                                    conv.strides.x, ' ', fingerprint(filter.quantization));
    taps_ = builder.weights.get<SlabTaps>(filter.constant, layout, [&] { return pack_slabs(builder, conv); });
    numbers_ = slab_numbers(
        taps_->slabs, builder.kernels.lanes, pixels_,
        first_sums(finishing_.initial, out.channels, WeightKind::i8_quads, demand.format.zero, taps_->sums),
        finishing_.scale);

    name = text("depthwise ", y_.size, 'x', x_.size, " i8x4", finishing_.name);
    const kernels::SlabKernels& kernels = *builder.kernels.slabs;
    if (pixels_ > 1) {
      finishing_.repeat(pixels_);
      needs_dense_output = true;
      whole_kernel_ = kernels.of_pixels(out.channels);
    } else {
      band_lines = slab_bytes_ / slab_width_for(taps_->slabs.back().count, slab_bytes_);
      overreads_ = band_lines * taps_->slabs.back().count < slab_bytes_;
      whole_kernel_ = kernels.of_channels(x_.size, x_.stride, 1);
      narrow_kernel_ = kernels.of_channels(x_.size, x_.stride, band_lines);
    }
    macs = conv.macs();
    arithmetic = Arithmetic::int8;
    cycles = ceil_div(out.pixels() * out.channels, builder.kernels.lanes) * (x_.size - 1 + x_.stride);
    weight_bytes = taps_->bytes;
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    epilogue_ = finishing_.epilogue(output.format);
    zero_line_.assign(in.width * input.step + slab_bytes_, static_cast<std::byte>(demand.format.zero));
    if (overreads_) scratch_bytes = std::ssize(zero_line_);
    tables.add(this);
    tables.add(taps_.get());
    tables.add(taps_->memory.get(), taps_->bytes);
    tables.add_arrays(taps_->slabs, numbers_);
  }

  void run(const LayerCall& call) const override {
    leave_trail();
    const Index all = std::ssize(taps_->slabs), whole = out.channels / slab_bytes_;
    Range slabs = {0, all}, lines = call.lines;
    if (call.parts > 1 && (splits_channels || call.lines.size() < 2 * call.parts) && whole >= call.parts) {
      slabs = part_of(whole, call.part, call.parts);
      if (call.part + 1 == call.parts) slabs.end = all;  // One that overlaps stays with the one before it.
    } else if (call.parts > 1) {
      const Range part = part_of(call.lines.size(), call.part, call.parts, band_lines);
      lines = {call.lines.begin + part.begin, call.lines.begin + part.end};
    }
    if (overreads_ && lines.size() > 0 && y_.covered_by(lines).begin < in.height &&
        y_.covered_by(lines).end >= in.height)
      std::copy_n(input_line(call, in.height - 1), in.width * input.step, call.scratch);
    const bool ends_narrow = band_lines > 1 && slabs.end == all;
    const Range wide = {slabs.begin, slabs.end - (ends_narrow ? 1 : 0)};
    for (Index y = lines.begin; y < lines.end && wide.size() > 0; ++y)
      run_lines(call, whole_kernel_, 1, {y, lines.end}, wide);
    for (Index y = lines.begin; y < lines.end && ends_narrow; y += band_lines)
      run_lines(call, narrow_kernel_, band_lines, {y, lines.end}, {wide.end, all});
  }

 private:
  const std::byte* find_line(const LayerCall& call, Index line) const {
    if (line < 0 || line >= in.height) return zero_line_.data();
    return overreads_ && line == in.height - 1 ? call.scratch : input_line(call, line);
  }

  // The first `count` of the lines. If there are fewer, the last is made again.
  void run_lines(const LayerCall& call, kernels::SlabKernel kernel, Index count, Range lines, Range slabs) const {
    leave_trail();
    for (Index phase = 0, apart = x_.dilation; phase < std::min(apart, out.width); ++phase) {
      const auto [first, input_width, first_column, width] = dilation_phase(x_, phase, in.width, out.width);
      kernels::SlabCall slab_call;
      for (Index i = 0; i < count; ++i) {
        const Index y = std::min(lines.begin + i, lines.end - 1);
        for (Index row = 0, line = y * y_.stride - y_.before; row < y_.size; ++row, line += y_.dilation) {
          slab_call.lines[row][i] = find_line(call, line) + first * input.step;
        }
        slab_call.out[i] = call.out + y * output.line_step + phase * output.step;
      }
      slab_call.input_step = apart * input.step;
      slab_call.out_step = apart * pixels_ * output.step;
      slab_call.input_width = input_width;
      slab_call.first_column = first_column;
      slab_call.width = width;
      slab_call.zero = static_cast<uint8_t>(demand.format.zero);
      slab_call.slabs = taps_->slabs.data() + slabs.begin;
      slab_call.slabs_end = taps_->slabs.data() + slabs.end;
      slab_call.numbers = numbers_.data() + slabs.begin;
      slab_call.epilogue = &epilogue_;
      kernel(slab_call);
    }
  }

  Slide y_, x_;
  Index slab_bytes_, pixels_;
  bool overreads_ = false;  // Then the image's last line is read from a copy in scratch.
  Finishing finishing_;
  std::shared_ptr<const SlabTaps> taps_;
  std::vector<kernels::SlabNumbers> numbers_;
  kernels::SlabKernel whole_kernel_, narrow_kernel_ = nullptr;
  std::vector<std::byte> zero_line_;  // Above and below the image.
  kernels::Epilogue epilogue_;
};

}  // namespace

bool suits_byte_slabs(const Builder& builder, const Convolution& conv) {
  if (builder.kernels.slabs == nullptr || !has_byte_taps(builder, conv)) return false;
  const Slide& x = conv.x;
  // With a wider dilation, most sweeps would make a single pixel.
  const bool slides = x.dilation == 1 ? x.stride <= 2 : x.stride == 1 && 3 * x.dilation <= 2 * conv.out.width;
  const bool fills_enough = conv.out.channels >= kernels::kLeastSlabChannels || pixels_for(builder.kernels, conv) > 1 ||
                            gains_by_a_sparse_slab(builder, conv);
  return fills_enough && conv.y.size == x.size && (x.size == 3 || x.size == 5) && slides;
}

LayerPtr make_byte_slab_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<ByteSlabLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
