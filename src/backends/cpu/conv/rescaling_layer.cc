#include <numeric>

#include "backends/cpu/conv/layers.h"

namespace slipstream::cpu {
namespace {

kernels::Multiplier multiplier_of(const Graph& graph, const Convolution& conv, Index channel) {
  return multiplier_for(fixed_point_factor(graph[conv.input], graph[conv.filter], graph[conv.output], channel));
}

class RescalingLayer : public Layer {
 public:
  RescalingLayer(const Builder& builder, const Convolution& conv)
      : convert_(*builder.kernels.convert),
        lanes_(builder.kernels.lanes),
        bounds_(bounds_of(builder.graph[conv.output], conv.activation)) {
    for (Index channel = 0; channel < conv.out.channels; ++channel) {
      const kernels::Multiplier multiplier = multiplier_of(builder.graph, conv, channel);
      mantissas_.push_back(multiplier.mantissa);
      shifts_.push_back(std::max(-multiplier.exponent, 0));
      halves_.push_back((1U << shifts_.back()) >> 1);
    }
    name = "rescale";
    in = out = conv.out;
    own_format = format_of(builder.graph[conv.output]);
    cycles = 5 * out.pixels() * ceil_div(out.channels, lanes_);
  }

  // Where the pixels are dense, several make a row of whole vectors of bytes.
  void prepare() override {
    constexpr Index kMostColumns = 1024;
    const Index pixels = 4 * lanes_ / std::gcd(4 * lanes_, out.channels);
    const bool is_dense = output.step == out.channels * size_of(output.format.storage);
    if (is_dense && pixels * out.channels <= kMostColumns) row_pixels_ = pixels;
    repeat_array(mantissas_, out.channels, row_pixels_);
    repeat_array(shifts_, out.channels, row_pixels_);
    repeat_array(halves_, out.channels, row_pixels_);
  }

  void run(const LayerCall& call) const override {
    const kernels::Rescaling how{mantissas_.data(),
                                 shifts_.data(),
                                 halves_.data(),
                                 static_cast<int32_t>(bounds_.min),
                                 static_cast<int32_t>(bounds_.max),
                                 output.format.zero,
                                 output.format.storage};
    const auto rescale = [&](Index first, Index rows, Index pixels) {
      convert_.rescale(reinterpret_cast<const float*>(call.in + first * input.step), how, rows, pixels * out.channels,
                       call.out + first * output.step, pixels * output.step);
    };
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
    const Index first = call.lines.begin * out.width + part.begin, rest = part.size() % row_pixels_;
    rescale(first, part.size() / row_pixels_, row_pixels_);
    if (rest > 0) rescale(first + part.size() - rest, 1, rest);
  }

 private:
  const kernels::ConvertKernels& convert_;
  Index lanes_;
  kernels::Bounds bounds_;
  std::vector<int32_t> mantissas_;
  std::vector<uint32_t> shifts_, halves_;
  Index row_pixels_ = 1;
};

}  // namespace

void leave_sums_for_rescaling(const Graph& graph, const Convolution& conv, Finishing& finishing) {
  bool raises = false;
  finishing.scale.resize(conv.out.channels + kernels::kColumnSlack);
  for (Index channel = 0; channel < conv.out.channels; ++channel) {
    const int exponent = std::max(multiplier_of(graph, conv, channel).exponent, 0);
    finishing.scale[channel] = static_cast<float>(1 << exponent);
    raises |= exponent > 0;
  }
  if (!raises) finishing.scale.clear();
  constexpr float kMost = 0x1p31F - 0x1p7F;  // The greatest float that fits 32 bits.
  finishing.bounds = raises ? kernels::Bounds{-kMost, kMost} : kernels::Bounds{ops::Clamp{}.min, ops::Clamp{}.max};
  finishing.rounds = false;
}

LayerPtr make_rescaling_layer(const Builder& builder, const Convolution& conv) {
  return std::make_unique<RescalingLayer>(builder, conv);
}

}  // namespace slipstream::cpu
