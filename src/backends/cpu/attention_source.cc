#include "backends/cpu/attention_source.h"

#include <algorithm>
#include <optional>

namespace slipstream::cpu {
namespace {

// Nothing unless the slice takes one run from each row, and the operand's last axes fill that run.
std::optional<AttentionSource> through_slice(const Graph& graph, const Node& node, const Dims& operand, float scale) {
  const ops::Slice& slice = *node.as<ops::Slice>();
  const Dims &whole = graph.input(node).shape, strides = dense_strides(operand);
  if (slice.step != Dims::filled(whole.size(), 1)) return std::nullopt;
  const int axis =
      static_cast<int>(std::mismatch(whole.begin(), whole.end(), slice.extent.begin()).first - whole.begin());
  if (axis == whole.size()) return std::nullopt;
  const Index inner = elements(whole, axis + 1, whole.size()), width = slice.extent[axis] * inner;
  if (elements(slice.extent, axis, whole.size()) != width) return std::nullopt;
  if (std::find(strides.begin(), strides.end() - 1, width) == strides.end() - 1) return std::nullopt;
  return AttentionSource{node.inputs[0], slice.begin[axis] * inner, width, whole[axis] * inner, scale};
}

}  // namespace

AttentionSource find_source(const Builder& builder, TensorId operand, bool may_scale, std::vector<NodeId>& nodes) {
  const Graph& graph = builder.graph;
  AttentionSource source{operand};
  std::vector<NodeId> passed;
  for (TensorId id = operand; builder.uses.only_reader(id) != kNoNode && builder.uses.producer[id] != kNoNode;) {
    passed.push_back(builder.uses.producer[id]);
    const Node& node = builder.node(passed.back());
    if (builder.is_taken(passed.back()) || !node.has_input(0) || graph.input(node).type != DType::f32) break;
    id = node.inputs[0];
    if (node.is<ops::Reshape>()) continue;
    const auto* binary = node.as<ops::Binary>();
    std::optional<AttentionSource> found;
    if (node.is<ops::Slice>()) {
      found = through_slice(graph, node, graph[operand].shape, source.scale);
    } else if (may_scale && binary != nullptr && binary->kind == ops::Binary::mul &&
               binary->activation == ops::Clamp{}) {
      const Tensor& factor = graph.input(node, 1);
      const float scale = factor.constant && factor.count() == 1 ? source.scale * *factor.constant->as<float>() : 0;
      if (scale >= 0x1p-16F && scale <= 0x1p16F) found = AttentionSource{.tensor = id, .scale = scale};
    }
    if (!found) break;
    source = *found;
    nodes.insert(nodes.end(), passed.begin(), passed.end());
    passed.clear();
    if (node.is<ops::Slice>()) break;
  }
  return source;
}

}  // namespace slipstream::cpu
