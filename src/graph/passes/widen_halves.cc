#include <algorithm>
#include <utility>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {

void widen_halves(Graph& graph) {
  const auto is_half = [](const Tensor& tensor) { return tensor.type == DType::f16; };
  const auto computes = [](const Node& node) {
    return node.is<ops::Unary>() || node.is<ops::Binary>() || node.is<ops::Compare>() || node.is<ops::Clamp>();
  };
  const auto computes_halves = [&](const Node& node) { return computes(node) && is_half(graph.input(node)); };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), computes_halves)) return;
  rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    if (!computes(node) || !is_half(rewriter[node.inputs[0]])) return false;
    const auto like_but_wide = [&](TensorId id) { return rewriter.add({DType::f32, rewriter.shape(id)}); };
    Node wide{node.op, node.inputs, node.outputs};
    for (TensorId& input : wide.inputs) {
      const TensorId narrow = std::exchange(input, like_but_wide(input));
      rewriter.emit({ops::Cast{}, {narrow}, {input}});
    }
    const bool narrows = is_half(rewriter[node.outputs[0]]);
    if (narrows) wide.outputs = {like_but_wide(node.outputs[0])};
    rewriter.emit(wide);
    if (narrows) rewriter.emit({ops::Cast{}, wide.outputs, node.outputs});
    return true;
  });
}

}  // namespace slipstream::passes
