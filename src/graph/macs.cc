#include "graph/macs.h"

namespace slipstream {

Index macs_of(const Graph& graph, const Node& node) {
  const Index results = graph.output(node).count();
  if (results == 0) return 0;
  const auto weights_per = [&](int axis) { return graph.input(node, 1).count() / graph.input(node, 1).shape[axis]; };
  if (node.is<ops::Conv2D>() || node.is<ops::FullyConnected>()) return checked_multiply(results, weights_per(0));
  if (node.is<ops::DepthwiseConv2D>()) return checked_multiply(results, weights_per(3));
  if (node.is<ops::TransposeConv2D>()) return checked_multiply(graph.input(node).count(), weights_per(3));
  if (const auto* product = node.as<ops::MatMul>()) {
    const Dims& a = graph.input(node).shape;
    return checked_multiply(results, a[a.size() - (product->transpose_a ? 2 : 1)]);
  }
  if (const auto* attention = node.as<ops::Attention>()) {
    const Index keys = graph.input(node, 1).shape[head_order(attention->key)[2]];
    return checked_multiply(graph.input(node).count() + results, keys);
  }
  if (!node.is<ops::Lstm>() && !node.is<ops::Rnn>() && !node.is<ops::Svdf>()) return 0;
  Index weights = 0;
  for (const TensorId id : node.inputs) {
    if (id != kNoTensor && graph[id].constant && graph[id].shape.size() == 2) weights += graph[id].count();
  }
  return checked_multiply(results / graph.output(node).shape.back(), weights);
}

}  // namespace slipstream
