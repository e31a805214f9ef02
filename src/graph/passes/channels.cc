#include "graph/passes/channels.h"

#include <cstring>

#include "base/error.h"

namespace slipstream::passes {
namespace {

ConstantPtr copy_channels(const Tensor& whole, const Dims& shape, int axis, const std::vector<Index>& positions) {
  auto [type, from] = kept_values(whole);
  const Index run = byte_size(type, elements(shape, axis + 1, shape.size())), count = std::ssize(positions);
  Buffer values(byte_size(type, elements(shape)));
  std::byte* to = values.data();
  for (Index outer = elements(shape, 0, axis); outer > 0; --outer, from += whole.shape[axis] * run) {
    for (Index first = 0, end = 0; first < count; first = end) {
      for (end = first + 1; end < count && positions[end] == positions[end - 1] + 1;) ++end;
      std::memcpy(to, from + positions[first] * run, (end - first) * run);
      to += (end - first) * run;
    }
  }
  return constant_from(std::move(values), type, whole.type, shape);
}

Quantization take_scales(const Quantization& whole, int axis, const std::vector<Index>& positions) {
  if (!whole.varying || whole.varying->axis != axis) return whole;
  VaryingScales taken{.scales = {}, .zero_points = {}, .axis = axis};
  for (const Index position : positions) {
    taken.scales.push_back(whole.scale_at(position));
    if (!whole.varying->zero_points.empty()) taken.zero_points.push_back(whole.zero_point_at(position));
  }
  return {whole.scale_at(positions[0]), whole.zero_point_at(positions[0]),
          std::make_shared<VaryingScales>(std::move(taken))};
}

bool is_plain_constant(const Tensor& tensor) {
  const VaryingScales* varying = tensor.quantization.varying.get();
  return tensor.constant && tensor.count() > 0 && !is_packed(tensor.type) &&
         (varying == nullptr || (varying->block_size == 0 && varying->zero_points.empty()));
}

}  // namespace

bool has_plain_weights(const Rewriter& graph, const Node& node) {
  const Tensor &input = graph[node.inputs[0]], &filter = graph[node.inputs[1]];
  if (node.has_input(2) && (!is_plain_constant(graph[node.inputs[2]]) || graph.shape(node.inputs[2]).size() != 1))
    return false;
  return is_plain_constant(filter) && input.shape.size() == 4 && filter.shape[3] == input.shape[3];
}

KeptValues kept_values(const Tensor& constant) {
  const Constant::Stored& stored = constant.constant->stored();
  if (stored.type == DType::f16) return {DType::f16, static_cast<const std::byte*>(stored.data)};
  return {constant.type, constant.constant->as<std::byte>()};
}

ConstantPtr constant_from(Buffer values, DType kept, DType type, const Dims& shape) {
  const ConstantPtr owner = Constant::owning(std::move(values), kept, shape);
  return kept != type ? Constant::widening(owner, shape, {}) : owner;
}

TensorId take_channels(Rewriter& graph, TensorId constant, int axis, const std::vector<Index>& positions,
                       const Remember& remember) {
  const Tensor whole = graph[constant];
  Dims shape = whole.shape;
  shape[axis] = std::ssize(positions);
  std::string key = text("channels of ", whole.shape, " along ", axis, ' ');
  key.append(reinterpret_cast<const char*>(positions.data()), positions.size() * sizeof(Index));
  return graph.add({whole.type, shape, take_scales(whole.quantization, axis, positions),
                    remember(whole.constant, key, [&] { return copy_channels(whole, shape, axis, positions); })});
}

}  // namespace slipstream::passes
