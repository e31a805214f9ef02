// 8-bit depthwise convolution with byte dot products (kernels/byte_depthwise.h).
#include <algorithm>

#include "backends/cpu/conv/byte_taps.h"
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "kernels/byte_depthwise.h"

namespace slipstream::cpu {
namespace {

constexpr Index kMostQuads = 4;

Index quads_of_lines(const Convolution& conv) {
  return ceil_div(conv.y.size + kernels::byte_depthwise_lines(conv.y.stride) - 1, 4);
}

struct QuadTaps : ByteTaps {
  std::vector<kernels::ChannelVector> vectors;
};

QuadTaps pack_quads(const Builder& builder, const Convolution& conv) {
  const Index channels = conv.out.channels, lanes = builder.kernels.lanes, quads = quads_of_lines(conv),
              lines = kernels::byte_depthwise_lines(conv.y.stride), tap_bytes = 4 * lanes,
              part_bytes = quads * lines * conv.x.size * tap_bytes;
  const std::vector<int16_t> taps = centred_taps(builder.graph[conv.filter], conv);
  QuadTaps packed;
  packed.sums = sums_of_taps(taps, channels);
  for (Index next = 0; next < channels; next += lanes) {
    const Index first = std::min(next, channels - lanes);
    packed.vectors.push_back({first, nullptr, most_parts(taps, channels, {first, first + lanes})});
    packed.bytes += packed.vectors.back().parts * part_bytes;
  }

  int8_t* to = allocate_zeroed(builder, packed);
  for (kernels::ChannelVector& vector : packed.vectors) {
    vector.weights = to;
    for (Index tap = 0; tap < conv.y.size * conv.x.size; ++tap) {
      for (Index line = 0; line < lines; ++line) {
        const Index row = tap / conv.x.size + line;
        int8_t* place = to + ((row / 4 * lines + line) * conv.x.size + tap % conv.x.size) * tap_bytes + row % 4;
        for (Index lane = 0; lane < lanes; ++lane)
          store_in_parts(taps[tap * channels + vector.channel + lane], place + 4 * lane, part_bytes);
      }
    }
    to += vector.parts * part_bytes;
  }
  return packed;
}

class ByteDepthwiseLayer : public Layer {
 public:
  ByteDepthwiseLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernel_(builder.kernels.byte_depthwise->sliding(conv.x.size, conv.x.stride)),
        y_(conv.y),
        x_(conv.x),
        quads_(quads_of_lines(conv)),
        finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    const Tensor &image = builder.graph[conv.input], &filter = builder.graph[conv.filter];
    demand.format = {Storage::u8, unsigned_zero_of(image)};
    demand.keeps_lines = true;
    own_format = format_of(builder.graph[finishing_.result]);

    const std::string layout = text("quad taps ", y_.size, 'x', x_.size, ' ', y_.stride, ' ', conv.strides.output, ' ',
                                    conv.strides.x, ' ', fingerprint(filter.quantization));
    taps_ = builder.weights.get<QuadTaps>(filter.constant, layout, [&] { return pack_quads(builder, conv); });
    initial_ = first_sums(finishing_.initial, out.channels, WeightKind::i8_quads, demand.format.zero, taps_->sums);

    name = text("depthwise ", y_.size, 'x', x_.size, " i8x4", finishing_.name);
    band_lines = kernels::byte_depthwise_lines(y_.stride) * y_.dilation;
    macs = conv.macs();
    arithmetic = Arithmetic::int8;
    cycles = out.pixels() * std::ssize(taps_->vectors) * (quads_ * (x_.size + x_.stride * x_.stride) * 2 / 3 + 2);
    weight_bytes = taps_->bytes;
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    epilogue_ = finishing_.epilogue(output.format);
    zero_line_.assign(in.width * input.step, static_cast<std::byte>(demand.format.zero));
    tables.add(this);
    tables.add(taps_.get());
    tables.add(taps_->memory.get(), taps_->bytes);
    tables.add_arrays(taps_->vectors, initial_, finishing_.scale);
  }

  void run(const LayerCall& call) const override {
    const Index all = std::ssize(taps_->vectors), apart = y_.dilation;
    // Whole cache lines of channels each. A last vector that overlaps stays with the one before it.
    const Index whole = all - (all > 1 ? 1 : 0);
    const bool by_channels =
        call.parts > 1 && (splits_channels || call.lines.size() < 2 * call.parts) && whole >= 4 * call.parts;
    Range vectors = {0, all}, lines = call.lines;
    if (by_channels) {
      vectors = part_of(whole - whole % 4, call.part, call.parts, 4);
      if (call.part + 1 == call.parts) vectors.end = all;
    } else {
      const Range part = part_of(call.lines.size(), call.part, call.parts, band_lines);
      lines = {call.lines.begin + part.begin, call.lines.begin + part.end};
    }
    // Lines that are a dilation apart read the same lines of input.
    for (Index y = lines.begin, position = 0; y < lines.end; ++y) {
      run_lines(call, y, y_.stride == 1 && y + apart < lines.end, vectors);
      if (y_.stride == 1 && ++position == apart) {
        y += apart;
        position = 0;
      }
    }
  }

 private:
  void run_lines(const LayerCall& call, Index y, bool two, Range vectors) const {
    const std::byte* lines[4 * kMostQuads];
    for (Index phase = 0, apart = x_.dilation; phase < apart; ++phase) {
      const auto [first, input_width, first_column, width] = dilation_phase(x_, phase, in.width, out.width);
      for (Index i = 0, line = y * y_.stride - y_.before; i < 4 * quads_; ++i, line += y_.dilation) {
        const bool exists = i < y_.size + (two ? 1 : 0) && line >= 0 && line < in.height;
        lines[i] = (exists ? input_line(call, line) : zero_line_.data()) + first * input.step;
      }
      kernel_({.lines = lines,
               .quads = static_cast<int>(quads_),
               .input_step = apart * input.step,
               .input_width = input_width,
               .zero = static_cast<uint8_t>(demand.format.zero),
               .first_column = first_column,
               .width = width,
               .vectors = taps_->vectors.data() + vectors.begin,
               .vectors_end = taps_->vectors.data() + vectors.end,
               .initial = initial_.data(),
               .out = {call.out + y * output.line_step + phase * output.step, apart * output.step,
                       two ? y_.dilation * output.line_step : 0},
               .epilogue = &epilogue_});
    }
  }

  kernels::ByteDepthwiseKernel kernel_;
  Slide y_, x_;
  Index quads_;
  Finishing finishing_;
  std::vector<int32_t> initial_;
  std::shared_ptr<const QuadTaps> taps_;
  std::vector<std::byte> zero_line_;  // Above and below the image.
  kernels::Epilogue epilogue_;
};

}  // namespace

bool suits_byte_depthwise(const Builder& builder, const Convolution& conv) {
  if (builder.kernels.byte_depthwise == nullptr || !has_byte_taps(builder, conv) ||
      conv.out.channels < builder.kernels.lanes)
    return false;
  const kernels::ByteDepthwiseKernels* kernels = builder.kernels.byte_depthwise;
  const Slide &y = conv.y, &x = conv.x;
  // With fewer than three lines, the quads are mostly empty.
  const bool has_kernel = y.stride == x.stride && kernels->sliding(x.size, x.stride) != nullptr && y.size >= 3 &&
                          quads_of_lines(conv) <= kMostQuads && (x.stride == 1 || x.dilation == 1);
  const bool windows_meet_image =
      x.before < x.span() && (conv.out.width - 1) * x.stride - x.before < conv.in.width && x.dilation <= conv.in.width;
  return has_kernel && windows_meet_image && conv.out.width >= kernels::kLeastByteDepthwiseWidth * x.dilation;
}

LayerPtr make_byte_depthwise_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<ByteDepthwiseLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
