#include "graph/passes.h"
#include "graph/passes/digits.h"

namespace slipstream::passes {
namespace {

bool compose(Rewriter& graph, const Node& node) {
  if (!digits_of(graph, &node)) return false;
  const Node* earlier = sole_maker_before_reshape(graph, node.inputs[0]);
  const std::optional<Digits> first = digits_of(graph, earlier);
  const auto axes = first ? digits_by_axis(*first, graph.shape(node.inputs[0])) : std::nullopt;
  if (!axes) return false;
  const Digits both = joined_digits(*axes, node.as<ops::Transpose>()->permutation);
  if (both.size() > kMaxRank) return false;
  graph.replace(node.outputs[0], read_by_digits(graph, earlier->inputs[0], both));
  return true;
}

}  // namespace

bool compose_transposes(Graph& graph) { return rewrite_if_any<ops::Transpose>(graph, compose); }

}  // namespace slipstream::passes
