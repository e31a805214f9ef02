// 8-bit depthwise convolution with windows that no sliding kernel has (kernels/byte_window.h).
#include <algorithm>
#include <tuple>

#include "backends/cpu/conv/byte_taps.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "kernels/byte_window.h"

namespace slipstream::cpu {
namespace {

// The line and column of a pixel of input, counted from the first window's corner, and which part of its weights meets
// it.
using WindowTap = std::tuple<Index, Index, int>;

// Calls `body` with the number of each tap of the filter, and where it lies for each of so many neighbouring pixels.
void for_each_tap(const Convolution& conv, Index pixels, auto body) {
  for (Index tap = 0; tap < conv.y.size * conv.x.size; ++tap) {
    for (Index pixel = 0; pixel < pixels; ++pixel)
      body(tap, pixel, tap / conv.x.size * conv.y.dilation,
           tap % conv.x.size * conv.x.dilation + pixel * conv.x.stride);
  }
}

// Of one slab, for each pixel of output. The loads decide: four for the taps of a quad, and four for each pixel.
Index window_cycles(const Convolution& conv, Index pixels) {
  const Slide& x = conv.x;
  const Index shared = x.stride % x.dilation == 0 ? std::max<Index>(0, x.size - x.stride / x.dilation) : 0;
  const Index quads = ceil_div(conv.y.size * (x.size + (pixels - 1) * (x.size - shared)), 4);
  return quads * (2 + 2 * pixels) / pixels + 6;
}

Index pixels_together(const Convolution& conv) {
  return conv.out.width > 1 && window_cycles(conv, 2) < window_cycles(conv, 1) ? 2 : 1;
}

struct WindowTaps : ByteTaps {
  std::vector<WindowTap> taps;  // Whole quads.
  std::vector<kernels::ChannelSlab> slabs;
};

std::vector<WindowTap> list_taps(const Convolution& conv, const std::vector<int16_t>& weights, Index pixels) {
  const Index channels = conv.out.channels;
  std::vector<WindowTap> taps;
  for_each_tap(conv, pixels, [&](Index tap, Index /*pixel*/, Index y, Index x) {
    const int parts = most_parts(std::span(weights).subspan(tap * channels, channels), channels, {0, channels});
    for (int part = 0; part < parts; ++part) taps.emplace_back(y, x, part);
  });
  std::sort(taps.begin(), taps.end());
  taps.erase(std::unique(taps.begin(), taps.end()), taps.end());
  return taps;
}

WindowTaps pack_window(const Builder& builder, const Convolution& conv, Index pixels) {
  const Index channels = conv.out.channels, lanes = builder.kernels.lanes, slab_bytes = 4 * lanes;
  const std::vector<int16_t> weights = centred_taps(builder.graph[conv.filter], conv);
  WindowTaps packed;
  packed.sums = sums_of_taps(weights, channels);
  packed.taps = list_taps(conv, weights, pixels);
  const Index bytes_of_slab = round_up(std::ssize(packed.taps), 4) * pixels * slab_bytes;
  packed.bytes = ceil_div(channels, slab_bytes) * bytes_of_slab;

  int8_t* to = allocate_zeroed(builder, packed);
  for (Index next = 0; next < channels; next += slab_bytes, to += bytes_of_slab) {
    const Index first = std::min(next, channels - slab_bytes);
    packed.slabs.push_back({first, slab_bytes, to, 1});
    for_each_tap(conv, pixels, [&](Index tap, Index pixel, Index y, Index x) {
      const Index position =
          std::lower_bound(packed.taps.begin(), packed.taps.end(), WindowTap{y, x, 0}) - packed.taps.begin();
      for (Index i = 0; i < slab_bytes; ++i) {
        for (Index left = weights[tap * channels + first + i], at = position; left != 0; ++at) {
          const auto part = static_cast<int8_t>(std::clamp<Index>(left, INT8_MIN, INT8_MAX));
          to[((at / 4 * pixels + pixel) * slab_bytes + kernels::place_in_slab(i, lanes)) * 4 + at % 4] = part;
          left -= part;
        }
      }
    });
  }
  packed.taps.resize(round_up(std::ssize(packed.taps), 4), packed.taps.back());
  return packed;
}

class ByteWindowLayer : public Layer {
 public:
  ByteWindowLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : y_(conv.y), x_(conv.x), pixels_(pixels_together(conv)), finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    const Tensor &image = builder.graph[conv.input], &filter = builder.graph[conv.filter];
    demand = {.format = {Storage::u8, unsigned_zero_of(image)}, .zeros = conv.margins()};
    own_format = format_of(builder.graph[finishing_.result]);

    const std::string layout =
        text("window ", y_.size, 'x', x_.size, ' ', y_.dilation, 'x', x_.dilation, ' ', x_.stride, ' ', pixels_, ' ',
             conv.strides.output, ' ', conv.strides.x, ' ', fingerprint(filter.quantization));
    packed_ =
        builder.weights.get<WindowTaps>(filter.constant, layout, [&] { return pack_window(builder, conv, pixels_); });
    numbers_ = slab_numbers(
        packed_->slabs, builder.kernels.lanes, 1,
        first_sums(finishing_.initial, out.channels, WeightKind::i8_quads, demand.format.zero, packed_->sums),
        finishing_.scale);

    name = text("depthwise ", y_.size, 'x', x_.size, " i8x4", finishing_.name);
    kernel_ = pixels_ == 1 ? builder.kernels.byte_window->one_pixel : builder.kernels.byte_window->two_pixels;
    band_lines = y_.size > y_.stride ? 2 * y_.span() / y_.stride : 1;  // Lines that two bands share are staged twice.
    macs = conv.macs();
    arithmetic = Arithmetic::int8;
    cycles = out.pixels() * std::ssize(packed_->slabs) * window_cycles(conv, pixels_);
    weight_bytes = packed_->bytes;
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    epilogue_ = finishing_.epilogue(output.format);
    for (const auto& [y, x, part] : packed_->taps)
      offsets_.push_back((y - y_.before) * input.line_step + (x - x_.before) * input.step);
    tables.add(this);
    tables.add(packed_.get());
    tables.add(packed_->memory.get(), packed_->bytes);
    tables.add_arrays(packed_->slabs, numbers_, offsets_);
  }

  // Threads share the lines, or if those are few, the pixels of each.
  void run(const LayerCall& call) const override {
    const bool by_lines = call.lines.size() >= 2 * call.parts;
    const Range lines = by_lines ? part_of(call.lines.size(), call.part, call.parts) : Range{0, call.lines.size()};
    const Index groups = out.width / pixels_;
    const Range part = by_lines ? Range{0, groups} : part_of(groups, call.part, call.parts);
    const Index first = part.begin * pixels_, end = part.end == groups ? out.width : part.end * pixels_;
    for (Index y = call.lines.begin + lines.begin; y < call.lines.begin + lines.end && part.size() > 0; ++y) {
      kernel_({.in = call.in + y * y_.stride * input.line_step + first * x_.stride * input.step,
               .out = call.out + y * output.line_step + first * output.step,
               .in_step = x_.stride * input.step,
               .out_step = output.step,
               .width = end - first,
               .taps = offsets_.data(),
               .taps_end = offsets_.data() + offsets_.size(),
               .slabs = packed_->slabs.data(),
               .slabs_end = packed_->slabs.data() + packed_->slabs.size(),
               .numbers = numbers_.data(),
               .epilogue = &epilogue_});
    }
  }

 private:
  Slide y_, x_;
  Index pixels_;
  Finishing finishing_;
  std::shared_ptr<const WindowTaps> packed_;
  std::vector<kernels::SlabNumbers> numbers_;
  std::vector<Index> offsets_;
  kernels::ByteWindowKernel kernel_;
  kernels::Epilogue epilogue_;
};

}  // namespace

bool suits_byte_window(const Builder& builder, const Convolution& conv) {
  if (builder.kernels.byte_window == nullptr || !has_byte_taps(builder, conv) ||
      conv.out.channels < Index{4} * builder.kernels.lanes)
    return false;
  // The float kernels pass over taps in the padding, and read the input of a single pixel as it is stored.
  return conv.out.pixels() > 1 && conv.y.span() <= 2 * conv.in.height && conv.x.span() <= 2 * conv.in.width;
}

LayerPtr make_byte_window_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<ByteWindowLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
