#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool is_pointwise(const ops::Window& window) {
  for (int axis = 0; axis < 2; ++axis) {
    if (window.size[axis] != 1 || window.stride[axis] != 1 || window.before[axis] + window.after[axis] != 0) {
      return false;
    }
  }
  return true;
}

bool delay(Rewriter& graph, const Node& node) {
  if (!node.is<ops::Conv2D>() || !is_pointwise(node.as<ops::Conv2D>()->window)) return false;
  const Node* resize = graph.made_only_for_reader_by<ops::Resize>(node.inputs[0]);
  if (resize == nullptr || resize->as<ops::Resize>()->kind != ops::Resize::nearest) return false;
  const TensorId small = resize->inputs[0], output = node.outputs[0];
  const Dims from = graph.shape(small), to = graph.shape(output);
  // An enlargement keeps every pixel, and so the range that dynamic quantisation finds.
  if (to[1] < from[1] || to[2] < from[2] || !graph.same_encoding(small, node.inputs[0])) return false;
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = small;
  const TensorId convolved = graph.emit(node.op, std::move(inputs), output, {from[0], from[1], from[2], to[3]});
  graph.emit({resize->op, {convolved}, {output}});
  return true;
}

}  // namespace

void delay_upsampling(Graph& graph) { rewrite_if_any<ops::Resize>(graph, delay); }

}  // namespace slipstream::passes
