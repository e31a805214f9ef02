#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool fuse_scaled_sum(Rewriter& graph, const Node& node) {
  const auto* binary = node.as<ops::Binary>();
  if (binary == nullptr || binary->activation != ops::Clamp{} || graph[node.outputs[0]].type != DType::f32)
    return false;
  const Node* sum = graph.made_only_for_reader_by<ops::Reduce>(node.inputs[0]);
  if (sum == nullptr || sum->as<ops::Reduce>()->kind != ops::Reduce::sum || graph.count(sum->inputs[0]) == 0 ||
      graph.shape(node.inputs[0]) != graph.shape(node.outputs[0])) {
    return false;
  }
  const Index terms = graph.count(sum->inputs[0]) / graph.count(node.outputs[0]);
  const auto count = static_cast<float>(terms);
  const bool divides = binary->kind == ops::Binary::div;
  if ((!divides && binary->kind != ops::Binary::mul) || graph.scalar(node.inputs[1]) != (divides ? count : 1 / count))
    return false;
  ops::Reduce mean = *sum->as<ops::Reduce>();
  mean.kind = ops::Reduce::mean;
  graph.emit({mean, sum->inputs, node.outputs});
  return true;
}

}  // namespace

void fuse_means(Graph& graph) { rewrite_if_any<ops::Reduce>(graph, fuse_scaled_sum); }

}  // namespace slipstream::passes
