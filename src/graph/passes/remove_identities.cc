#include <algorithm>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool keeps_sequence(const ops::Slice& slice) {
  for (int axis = 0; axis < slice.step.size(); ++axis) {
    if (slice.step[axis] < 0 && slice.extent[axis] > 1) return false;
  }
  return true;
}

// The operand that a float operation with a neutral scalar returns.
TensorId unchanged_operand(const Rewriter& graph, const Node& node, const ops::Binary& binary) {
  if (graph[node.outputs[0]].type != DType::f32 || binary.activation != ops::Clamp{}) return kNoTensor;
  const bool adds = binary.kind == ops::Binary::add || binary.kind == ops::Binary::sub;
  if (!adds && binary.kind != ops::Binary::mul && binary.kind != ops::Binary::div) return kNoTensor;
  const float neutral = adds ? 0 : 1;
  if (graph.scalar(node.inputs[1]) == neutral) return node.inputs[0];
  const bool commutes = binary.kind == ops::Binary::add || binary.kind == ops::Binary::mul;
  return commutes && graph.scalar(node.inputs[0]) == neutral ? node.inputs[1] : kNoTensor;
}

// The input whose stored values are the node's result, if there is one.
TensorId copied_input(const Rewriter& graph, const Node& node) {
  const TensorId output = node.outputs[0];
  const TensorId input =
      node.is<ops::Binary>() ? unchanged_operand(graph, node, *node.as<ops::Binary>()) : node.inputs[0];
  if (input == kNoTensor || graph[input].constant) return kNoTensor;
  if (graph[input].type != graph[output].type || graph.count(input) != graph.count(output)) return kNoTensor;

  if (const auto* slice = node.as<ops::Slice>()) return keeps_sequence(*slice) ? input : kNoTensor;
  if (node.is<ops::Pad>() || node.is<ops::Broadcast>() || node.is<ops::Tile>() || node.is<ops::Cast>()) return input;
  if (!graph.same_encoding(input, output)) return kNoTensor;
  if (node.is<ops::Resize>()) return graph.shape(input) == graph.shape(output) ? input : kNoTensor;
  if (const auto* clamp = node.as<ops::Clamp>()) return *clamp == ops::Clamp{} ? input : kNoTensor;
  const bool copies =
      node.is<ops::Binary>() || node.is<ops::Convert>() || node.is<ops::Concat>() || node.is<ops::Reduce>();
  return copies ? input : kNoTensor;
}

bool drop_empty_parts(Rewriter& graph, const Node& node) {
  std::vector<TensorId> parts = node.inputs;
  std::erase_if(parts, [&](TensorId part) { return graph.count(part) == 0; });
  if (parts.empty() || parts.size() == node.inputs.size()) return false;
  graph.emit({node.op, std::move(parts), node.outputs});
  return true;
}

}  // namespace

void remove_identities(Graph& graph) {
  rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1) return false;
    if (const TensorId input = copied_input(rewriter, node); input != kNoTensor) {
      rewriter.replace(node.outputs[0], input);
      return true;
    }
    return node.is<ops::Concat>() && drop_empty_parts(rewriter, node);
  });
}

}  // namespace slipstream::passes
