#include "backends/cpu/conv/float_taps.h"

#include "base/error.h"

namespace slipstream::cpu {
namespace {

std::vector<float> pack_taps(const Builder& builder, const Convolution& conv, Index merged, Index weight_step) {
  const Tensor& filter = builder.graph[conv.filter];
  Constant::Stored stored = filter.constant->stored();
  if (filter.type != DType::f32) stored.quantization = {1, 0};
  std::vector<float> values(filter.count());
  if (filter.type == DType::f32 || is_packed(stored.type)) {
    read_reals(*builder.kernels.convert, stored, 0, filter.count(), values.data());
  } else {
    builder.kernels.convert->decode(stored.data, 0, {storage_of(stored.type)}, 1, filter.count(), values.data());
  }

  std::vector<float> taps(conv.y.size * conv.x.size * weight_step);
  for (Index channel = 0; channel < conv.out.channels; ++channel) {
    const auto zero = static_cast<float>(filter.type != DType::f32 ? filter.quantization.zero_point_at(channel) : 0);
    const float scale = conv.numerics == Numerics::dynamic ? filter.quantization.scale_at(channel) : 1;
    for (Index y = 0; y < conv.y.size; ++y) {
      for (Index x = 0; x < conv.x.size; ++x) {
        taps[(y * conv.x.size + x) * weight_step + channel] =
            (values[channel * conv.strides.output + y * conv.strides.y + x * conv.strides.x] - zero) * scale;
      }
    }
  }
  for (auto tap = taps.begin(); tap != taps.end(); tap += weight_step) {
    for (Index i = conv.out.channels; i < merged * conv.out.channels; ++i) tap[i] = tap[i - conv.out.channels];
  }
  return taps;
}

}  // namespace

std::shared_ptr<const std::vector<float>> packed_taps(const Builder& builder, const Convolution& conv,
                                                      Index weight_step, Index merged) {
  const Tensor& filter = builder.graph[conv.filter];
  const std::string layout =
      text("taps ", merged, " ", conv.y.size, 'x', conv.x.size, ' ', conv.strides.output, ' ', conv.strides.x, ' ',
           conv.numerics == Numerics::dynamic, ' ', fingerprint(filter.quantization));
  return builder.weights.get<std::vector<float>>(filter.constant, layout,
                                                 [&] { return pack_taps(builder, conv, merged, weight_step); });
}

}  // namespace slipstream::cpu
