#include "graph/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/windows.h"

namespace slipstream::passes {
namespace {

bool delay(Rewriter& graph, const Node& node) {
  if (!node.is<ops::Conv2D>() || !is_pointwise(node.as<ops::Conv2D>()->window)) return false;
  const Node* resize = graph.made_only_for_reader_by<ops::Resize>(node.inputs[0]);
  if (resize == nullptr) return false;
  const TensorId small = resize->inputs[0], output = node.outputs[0];
  const Dims from = graph.shape(small), to = graph.shape(output);
  // An enlargement keeps every pixel, and so the range that dynamic quantisation finds.
  if (to[1] < from[1] || to[2] < from[2] || !graph.same_encoding(small, node.inputs[0])) return false;
  ops::Conv2D convolution = *node.as<ops::Conv2D>();
  ops::Clamp later;
  if (resize->as<ops::Resize>()->kind == ops::Resize::bilinear) {
    // Mixing pixels commutes only with what is linear, and the convolution loses its epilogue, so it must be large.
    constexpr Index kLeastChannels = 16;
    const bool pays = from[3] >= kLeastChannels && to[1] * to[2] >= 2 * from[1] * from[2];
    if (!pays || graph[node.inputs[1]].type != DType::f32) return false;
    std::swap(later, convolution.activation);
  }
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = small;
  TensorId value = graph.emit(convolution, std::move(inputs), output, {from[0], from[1], from[2], to[3]});
  value = graph.emit(resize->op, {value}, output, to);
  if (later != ops::Clamp{}) value = graph.emit(later, {value}, output, to);
  graph.replace(output, value);
  return true;
}

}  // namespace

void delay_upsampling(Graph& graph) { rewrite_if_any<ops::Resize>(graph, delay); }

}  // namespace slipstream::passes
