#include "backends/cpu/conv/layers.h"

namespace slipstream::cpu {
namespace {

class RescalingLayer : public Layer {
 public:
  RescalingLayer(const Builder& builder, const Convolution& conv)
      : convert_(*builder.kernels.convert),
        bounds_(bounds_of(builder.graph[conv.output], conv.activation)),
        mantissas_(conv.out.channels + kernels::kColumnSlack),
        exponents_(mantissas_.size()) {
    const Graph& graph = builder.graph;
    for (Index channel = 0; channel < conv.out.channels; ++channel) {
      const kernels::Multiplier multiplier =
          multiplier_for(fixed_point_factor(graph[conv.input], graph[conv.filter], graph[conv.output], channel));
      mantissas_[channel] = multiplier.mantissa;
      exponents_[channel] = multiplier.exponent;
    }
    name = "rescale";
    in = out = conv.out;
    own_format = format_of(graph[conv.output]);
    cycles = 8 * out.pixels() * ceil_div(out.channels, builder.kernels.lanes);
  }

  void run(const LayerCall& call) const override {
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
    const Index first = call.lines.begin * out.width + part.begin;
    auto* sums = reinterpret_cast<float*>(call.in + first * input.step);  // The chain's own, and read only here.
    convert_.rescale(sums, part.size(), out.channels, mantissas_.data(), exponents_.data());
    convert_.encode(sums, 1, bounds_, output.format.zero, true, part.size(), out.channels, output.format.storage,
                    call.out + first * output.step, output.step);
  }

 private:
  const kernels::ConvertKernels& convert_;
  kernels::Bounds bounds_;
  std::vector<int32_t> mantissas_, exponents_;
};

}  // namespace

LayerPtr make_rescaling_layer(const Builder& builder, const Convolution& conv) {
  return std::make_unique<RescalingLayer>(builder, conv);
}

}  // namespace slipstream::cpu
