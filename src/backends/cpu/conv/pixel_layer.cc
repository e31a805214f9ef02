// Depthwise convolution that gives one pixel, as in a streaming model.
#include "backends/cpu/conv/float_taps.h"
#include "backends/cpu/conv/layers.h"
#include "base/error.h"
#include "base/leave_trail.h"
#include "kernels/depthwise.h"

namespace slipstream::cpu {
namespace {

class PixelLayer : public Layer {
 public:
  PixelLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernel_(builder.kernels.depthwise->one_pixel),
        x_(conv.x),
        finishing_(std::move(finishing)),
        initial_(finishing_.initial_floats()),
        weight_step_(round_up(conv.out.channels, kernels::kColumnSlack)),
        weights_(packed_taps(builder, conv, weight_step_)) {
    in = conv.in;
    out = conv.out;
    name = text("depthwise 1x", x_.size, " to one pixel", finishing_.name);
    demand.format = format_of(builder.graph[conv.input]);
    own_format = format_of(builder.graph[finishing_.result]);
    macs = conv.macs();
    cycles = macs / builder.kernels.lanes;
    weight_bytes = 4 * conv.weight_count();
  }

  void prepare() override { epilogue_ = finishing_.epilogue(output.format); }

  void run(const LayerCall& call) const override {
    leave_trail();
    const Range channels = part_of(out.channels, call.part, call.parts, kCacheLine);
    kernel_({.input = call.in,
             .tap_step = x_.dilation * input.step,
             .taps = x_.size,
             .storage = input.format.storage,
             .zero = input.format.zero,
             .weights = weights_->data(),
             .weight_step = weight_step_,
             .first_channel = channels.begin,
             .end_channel = channels.end,
             .initial = initial_.data(),
             .out = call.out,
             .residual = finishing_.residual(call, out).first,
             .epilogue = &epilogue_});
  }

 private:
  void (*kernel_)(const kernels::PixelCall&);
  Slide x_;
  Finishing finishing_;
  std::vector<float> initial_;
  kernels::Epilogue epilogue_;
  Index weight_step_;
  std::shared_ptr<const std::vector<float>> weights_;
};

}  // namespace

// The whole window lies in one line of the image, and gives one pixel.
bool suits_pixel_layer(const Convolution& conv) {
  return conv.out.pixels() == 1 && conv.y.size == 1 && conv.y.before == 0 && conv.x.before == 0 &&
         conv.x.span() <= conv.in.width;
}

LayerPtr make_pixel_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<PixelLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
