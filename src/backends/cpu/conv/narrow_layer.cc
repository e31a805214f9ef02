// Float convolutions, transposed or not, that end in a few channels: a mask, a depth map, a waveform.
#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/products.h"
#include "base/error.h"
#include "kernels/narrow.h"

namespace slipstream::cpu {
namespace {

class NarrowLayer : public Layer {
 public:
  NarrowLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernels_(*builder.kernels.narrow),
        lanes_(builder.kernels.lanes),
        finishing_(std::move(finishing)),
        initial_(finishing_.initial_floats()) {
    in = conv.in;
    out = conv.out;
    finishing_.repeat(kRepeats * lanes_);
    const float* filter = builder.graph[conv.filter].constant->as<float>();
    for (const Product& product : split_into_products(conv, lanes_, lanes_, false)) add_pass(conv, filter, product);
    needs_dense_output = true;
    name =
        text(conv.transposed ? "transposed conv " : "conv ", conv.y.size, 'x', conv.x.size, " narrow", finishing_.name);
    band_lines = conv.transposed ? 4 * conv.y.stride : 2 * conv.y.span();
    macs = conv.macs();
    cycles = macs / lanes_ + 3 * out.pixels() * out.channels;
    scratch_bytes = 4 * kMostPixels * out.channels;
  }

  Range input_lines(Range lines) const override {
    Range all = {INT64_MAX, INT64_MIN};
    for (const Pass& pass : passes_) {
      const Range positions = pass.y.positions_in(lines);
      if (positions.size() == 0) continue;
      const Range inputs = pass.y.inputs_of(positions);
      all = {std::min(all.begin, inputs.begin), std::max(all.end, inputs.end)};
    }
    return all;
  }

  void prepare() override {
    for (Pass& pass : passes_) {
      for (Index row = 0; row < pass.y.taps; ++row) {
        for (Index tap = 0; tap < pass.x.taps; tap += pass.length / in.channels) {
          pass.segments.push_back(row * pass.y.dilation * input.line_step + tap * pass.x.dilation * input.step);
        }
      }
    }
  }

  void run(const LayerCall& call) const override {
    const Range all = part_of(call.lines.size() * out.width, call.part, call.parts);
    const kernels::Epilogue epilogue = finishing_.epilogue(output.format);
    const kernels::Walk residual = finishing_.residual(call, out);
    auto* const sums = reinterpret_cast<float*>(call.scratch);
    for (Index first = all.begin, count = 0; first < all.end; first += count) {
      const Index y = call.lines.begin + first / out.width, x = first % out.width;
      count = std::min({kMostPixels, out.width - x, all.end - first});
      for (const Pass& pass : passes_) run_pass(pass, call, y, {x, x + count}, sums);
      kernels_.finish(sums, count * out.channels, kRepeats * lanes_ * out.channels, epilogue,
                      residual.first + y * residual.line_step + x * residual.step,
                      call.out + y * output.line_step + x * output.step);
    }
  }

 private:
  static constexpr Index kMostPixels = 256;  // Whose windows stay in the cache from one channel to the next.
  static constexpr Index kRepeats = 4;

  struct Pass {
    ProductAxis y, x;
    Index length;                     // Of a run of the window that lies in one piece.
    std::vector<float> weights = {};  // [output][run][length, padded]
    std::vector<Index> segments = {};
  };

  void add_pass(const Convolution& conv, const float* filter, const Product& product) {
    const auto& [y, x, group] = product;
    const Index joined = x.dilation == 1 ? x.taps : 1;
    Pass pass{y, x, joined * in.channels};
    for (Index channel = 0; channel < out.channels; ++channel) {
      for (Index tap = 0; tap < y.taps * x.taps; ++tap) {
        const Index filter_y = y.filter_tap(tap / x.taps, 0), filter_x = x.filter_tap(tap % x.taps, 0);
        if (filter_y >= 0 && filter_y < conv.y.size && filter_x >= 0 && filter_x < conv.x.size) {
          const float* from =
              filter + channel * conv.strides.output + filter_y * conv.strides.y + filter_x * conv.strides.x;
          pass.weights.insert(pass.weights.end(), from, from + in.channels);
        } else {
          pass.weights.resize(pass.weights.size() + in.channels);
        }
        if ((tap + 1) % joined == 0) pass.weights.resize(round_up(std::ssize(pass.weights), lanes_));
      }
    }
    const Range down = y.inputs_of({0, y.count}), across = x.inputs_of({0, x.count});
    Margins& zeros = demand.zeros;
    zeros = {std::max(zeros.top, -down.begin), std::max(zeros.bottom, down.end - in.height),
             std::max(zeros.left, -across.begin), std::max(zeros.right, across.end - in.width)};
    weight_bytes += 4 * std::ssize(pass.weights);
    passes_.push_back(std::move(pass));
  }

  void run_pass(const Pass& pass, const LayerCall& call, Index y, Range pixels, float* sums) const {
    const Range line = pass.y.positions_in({y, y + 1}), positions = pass.x.positions_in(pixels);
    if (line.size() == 0 || positions.size() == 0) return;
    const std::byte* x =
        call.in + pass.y.inputs_of(line).begin * input.line_step + pass.x.inputs_of(positions).begin * input.step;
    sums += (pass.x.out_first + positions.begin * pass.x.out_step - pixels.begin) * out.channels;
    for (Index channel = 0; channel < out.channels; ++channel) {
      kernels_.dots({.pixels = positions.size(),
                     .step = pass.x.in_step * input.step,
                     .segments = pass.segments.data(),
                     .segment_count = std::ssize(pass.segments),
                     .length = pass.length,
                     .weights = pass.weights.data() + channel * std::ssize(pass.weights) / out.channels,
                     .initial = initial_[channel],
                     .y_step = pass.x.out_step * out.channels},
                    x, sums + channel);
    }
  }

  const kernels::NarrowKernels& kernels_;
  Index lanes_;
  Finishing finishing_;
  std::vector<float> initial_;
  std::vector<Pass> passes_;
};

}  // namespace

bool suits_narrow_layer(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  const Index lanes = builder.kernels.lanes, stride = conv.transposed ? conv.x.stride : 1;
  const Index taps = ceil_div(conv.x.size, stride), run = (conv.x.dilation == 1 ? taps : 1) * conv.in.channels;
  // Under a long window, a matrix product over several neighbouring pixels wastes little, and reuses what it loads.
  constexpr Index kMostTapsOfAllChannels = 16;
  const bool has_dense_residual = !finishing.has_residual() || (finishing.residual_channels == conv.out.channels &&
                                                                finishing.residual_operand.producer == nullptr);
  return conv.numerics == Numerics::real && conv.groups == 1 && 2 * conv.out.channels < lanes &&
         conv.out.channels * stride < lanes && taps * conv.out.channels <= kMostTapsOfAllChannels && 2 * run >= lanes &&
         conv.out.width >= 2 * lanes * stride && has_dense_residual;
}

LayerPtr make_narrow_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<NarrowLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
