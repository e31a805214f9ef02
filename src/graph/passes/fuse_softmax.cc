#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool is_plain(const Node* node, ops::Binary::Kind kind) {
  const auto* binary = node != nullptr ? node->as<ops::Binary>() : nullptr;
  return binary != nullptr && binary->kind == kind && binary->activation == ops::Clamp{};
}

// Whether the node's second operand is its first, reduced along the last axis.
bool meets_own_rows(const Rewriter& graph, const Node& node, ops::Reduce::Kind kind) {
  const TensorId x = node.inputs[0];
  const Node* producer = graph.made_by<ops::Reduce>(graph.before_reshapes(node.inputs[1]));
  Dims rows = graph.shape(x);
  if (producer == nullptr || producer->inputs[0] != x || rows.empty()) return false;
  const ops::Reduce& reduce = *producer->as<ops::Reduce>();
  rows.back() = 1;
  return reduce.kind == kind && (reduce.axes >> (rows.size() - 1) & 1) != 0 &&
         with_rank(graph.shape(node.inputs[1]), rows.size()) == rows;
}

bool fuse_quotient(Rewriter& graph, const Node& node) {
  if (!is_plain(&node, ops::Binary::div) || graph[node.outputs[0]].type != DType::f32) return false;
  const Node* exp = graph.made_by<ops::Unary>(node.inputs[0]);
  if (exp == nullptr || exp->as<ops::Unary>()->kind != ops::Unary::exp) return false;
  const Node* shifted = graph.producer(exp->inputs[0]);
  if (!is_plain(shifted, ops::Binary::sub) || !meets_own_rows(graph, *shifted, ops::Reduce::max) ||
      !meets_own_rows(graph, node, ops::Reduce::sum)) {
    return false;
  }
  graph.emit({ops::Softmax{}, {shifted->inputs[0]}, node.outputs});
  return true;
}

}  // namespace

void fuse_softmax(Graph& graph) { rewrite_if_any<ops::Reduce>(graph, fuse_quotient); }

}  // namespace slipstream::passes
