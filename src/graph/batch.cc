#include "graph/batch.h"

#include <algorithm>
#include <numeric>

namespace slipstream {
namespace {

template <class... Ops>
bool is_any_of(const Node& node) {
  return (node.is<Ops>() || ...);
}

// Each operand has the result's first axis, or is a constant that is the same all along it.
bool shares_first_axis(const Graph& graph, const Node& node) {
  const Dims& result = graph.output(node).shape;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
    const Dims& shape = graph[id].shape;
    if (graph[id].constant) return shape.size() < result.size() || shape[0] == 1;
    return shape.size() == result.size() && shape[0] == result[0];
  });
}

// For an operator whose other operands are parameters.
bool leaves_first_axis(const Node& node, const Dims& x, const Dims& y) {
  using namespace ops;
  if (const auto* op = node.as<Transpose>()) return op->permutation[0] == 0;
  if (const auto* op = node.as<Slice>()) return op->step[0] == 1 && op->extent[0] == x[0] && y[0] == x[0];
  if (const auto* op = node.as<Pad>()) return op->before[0] == 0 && op->after[0] == 0;
  if (const auto* op = node.as<Split>()) return op->axis != 0;
  if (const auto* op = node.as<Unpack>()) return op->axis != 0;
  if (const auto* op = node.as<Reduce>()) return (op->axes & 1) == 0;
  if (const auto* op = node.as<ArgReduce>()) return op->axis != 0;
  if (const auto* op = node.as<CumulativeSum>()) return op->axis != 0;
  if (is_any_of<FullyConnected, Softmax, Normalize, LocalResponseNorm, TopK>(node)) return y.size() > 1;
  return is_any_of<Reshape, Conv2D, DepthwiseConv2D, TransposeConv2D, Conv3D, TransposeConv3D, Pool, MaxPoolWithArgmax,
                   Resize, DepthToSpace, SpaceToDepth>(node);
}

bool keeps_items_apart(const Graph& graph, const Node& node) {
  using namespace ops;
  const auto varies = [&](TensorId id) { return id != kNoTensor && !graph[id].constant; };
  const bool all_vary = std::all_of(node.inputs.begin(), node.inputs.end(), varies);
  if (is_any_of<Clamp, Unary, Binary, Compare, Cast, Convert, FakeQuant, Broadcast, Tile>(node))
    return shares_first_axis(graph, node);
  if (const auto* op = node.as<Select>()) return !op->condition_picks_rows && shares_first_axis(graph, node);
  if (node.is<MatMul>()) return graph.output(node).shape.size() > 2 && shares_first_axis(graph, node);
  if (const auto* op = node.as<Concat>()) return op->axis != 0 && all_vary;
  if (const auto* op = node.as<Pack>()) return op->axis != 0 && all_vary;
  if (node.is<MaxUnpool>()) return all_vary;
  if (node.inputs.empty() || !varies(node.inputs[0]) || std::any_of(node.inputs.begin() + 1, node.inputs.end(), varies))
    return false;
  return leaves_first_axis(node, graph.input(node).shape, graph.output(node).shape);
}

}  // namespace

Index independent_parts(const Graph& graph) {
  Index parts = 0;
  for (const Node& node : graph.nodes) {
    for (const std::vector<TensorId>* side : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *side) {
        if (id == kNoTensor || graph[id].constant) continue;
        const Tensor& tensor = graph[id];
        if (tensor.shape.empty() || tensor.count() == 0 || tensor.quantization.varying || is_packed(tensor.type))
          return 1;
        parts = std::gcd(parts, tensor.shape[0]);
      }
    }
    if (parts <= 1 || !keeps_items_apart(graph, node)) return 1;
  }
  return std::max<Index>(parts, 1);
}

void shrink_to_part(Graph& graph, Index parts) {
  std::vector<bool> is_shrunk(graph.tensors.size());
  for (Node& node : graph.nodes) {
    for (const std::vector<TensorId>* side : {&node.inputs, &node.outputs}) {
      for (const TensorId id : *side) {
        if (id == kNoTensor || graph[id].constant || is_shrunk[id]) continue;
        graph[id].shape[0] /= parts;
        is_shrunk[id] = true;
      }
    }
    if (auto* reshape = node.as<ops::Reshape>()) reshape->shape = graph.output(node).shape;
    if (auto* slice = node.as<ops::Slice>()) slice->extent[0] /= parts;
  }
}

}  // namespace slipstream
