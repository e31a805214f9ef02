#include "backends/cpu/conv/finishing.h"

#include <algorithm>
#include <cmath>

namespace slipstream::cpu {
namespace {

using kernels::kColumnSlack;

kernels::ByteBounds byte_bounds(kernels::Bounds bounds, Format format) {
  const auto four_times = [&](float bound) {
    return static_cast<int32_t>(0x01010101U * static_cast<uint8_t>(static_cast<int32_t>(bound) + format.zero));
  };
  return {four_times(bounds.min), four_times(bounds.max), bounds.max - bounds.min < 255};
}

}  // namespace

SideOperand ChainMembers::read(TensorId id) {
  for (const auto& [tensor, producer] : inner) {
    if (tensor != id) continue;
    sides.push_back(producer);
    return {static_cast<int>(sides.size()) - 1, producer};
  }
  inputs.push_back(id);
  return {static_cast<int>(inputs.size()) - 1};
}

kernels::Epilogue Finishing::epilogue(Format format, Index first_channel) const {
  const auto from = [&](const std::vector<float>& values) {
    return values.empty() ? nullptr : values.data() + first_channel;
  };
  const bool saturates = fits_integers && size_of(format.storage) == 1;
  return {.scale = from(scale),
          .bias = from(bias),
          .residual_columns = std::max<Index>(0, residual_channels - first_channel),
          .residual_weights = from(residual_weights),
          .slope = from(slope),
          .hard_swish = hard_swish,
          .min = bounds.min,
          .max = bounds.max,
          .residual_is_last = residual_is_last,
          .rounds = rounds,
          .offset = format.zero,
          .saturates = saturates,
          .byte_bounds = saturates ? byte_bounds(bounds, format) : kernels::ByteBounds{},
          .storage = format.storage};
}

kernels::Walk Finishing::residual(const LayerCall& call, const Extent& extent) const {
  if (!has_residual()) return {};
  if (const Layer* producer = residual_operand.producer) {
    return {call.sides[residual_operand.position], producer->output.step, producer->output.line_step};
  }
  const Index step = 4 * residual_channels;
  return {call.frame.state<std::byte>(residual_operand.position) + call.image * extent.pixels() * step, step,
          extent.width * step};
}

void Finishing::scale_sums(const Quantization& weights) {
  scale.resize(channels + kColumnSlack, 1);
  if (!initial.empty()) bias.resize(channels + kColumnSlack);
  for (Index i = 0; i < channels; ++i) {
    if (!initial.empty()) bias[i] = static_cast<float>(bias[i] + initial[i] * scale[i]);
    scale[i] *= weights.scale_at(i);
  }
  initial.clear();
}

void Finishing::repeat(Index times) {
  repeat_array(initial, channels, times);
  for (std::vector<float>* values : {&scale, &bias, &residual_weights, &slope}) repeat_array(*values, channels, times);
}

std::vector<float> Finishing::initial_floats() const {
  std::vector<float> floats(std::max<size_t>(initial.size(), channels + kColumnSlack));
  std::transform(initial.begin(), initial.end(), floats.begin(), [](double x) { return static_cast<float>(x); });
  return floats;
}

Finishing finishing_for(const Graph& graph, TensorId result, ops::Clamp activation) {
  Finishing finishing;
  finishing.result = result;
  finishing.channels = graph[result].shape.empty() ? 1 : graph[result].shape.back();
  finishing.bounds = bounds_of(graph[result], activation);
  finishing.rounds = graph[result].type != DType::f32;
  return finishing;
}

Finishing finishing_for(const Graph& graph, const Convolution& conv, bool dequantized) {
  Finishing finishing = finishing_for(graph, conv.output, conv.activation);
  const Index channels = finishing.channels = conv.out.channels;
  finishing.is_product = conv.groups == 1 && conv.is_pointwise();
  std::vector<double> bias;
  if (conv.bias != kNoTensor) {
    const Constant& values = *graph[conv.bias].constant;
    bias.resize(channels + kColumnSlack);
    for (Index i = 0; i < channels; ++i) {
      bias[i] = values.type() == DType::f32 ? values.as<float>()[i]
                                            : static_cast<double>(integer_at(values.data(), values.type(), i));
    }
  }
  if (conv.numerics == Numerics::real || (conv.numerics == Numerics::dynamic && dequantized)) {
    finishing.initial = std::move(bias);
    return finishing;
  }

  const Quantization& weights = graph[conv.filter].quantization;
  const bool in_blocks = weights.varying && weights.varying->block_size > 0;
  const float input_scale = encoding_of(graph[conv.input]).scale, output_scale = encoding_of(graph[conv.output]).scale;
  if (!in_blocks) finishing.scale.resize(channels + kColumnSlack);
  for (Index i = 0; i < channels && !in_blocks; ++i)
    finishing.scale[i] = static_cast<float>(double{input_scale} * weights.scale_at(i) / output_scale);
  if (conv.numerics == Numerics::bytes) {
    // Nearly dead channels have large scales, but their sums are far from the ends of 32 bits.
    const Index depth = conv.y.size * conv.x.size * conv.group_inputs();
    const double most_products = 255.0 * 255 * static_cast<double>(depth);
    finishing.fits_integers = true;
    for (Index i = 0; i < channels && !in_blocks; ++i) {
      const double largest_sum = std::min(0x1p31, most_products + (bias.empty() ? 0 : std::abs(bias[i])));
      finishing.fits_integers &= finishing.scale[i] * largest_sum <= 0x1p30;
    }
    finishing.initial = std::move(bias);
    return finishing;
  }
  // A 64-bit bias does not fit the sums, and a float one is not in their units.
  finishing.bias.resize(bias.size());
  for (Index i = 0; i < channels && !bias.empty(); ++i) {
    finishing.bias[i] = static_cast<float>(conv.numerics == Numerics::shorts ? bias[i] * finishing.scale[i] : bias[i]);
  }
  return finishing;
}

}  // namespace slipstream::cpu
