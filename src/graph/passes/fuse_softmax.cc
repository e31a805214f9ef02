#include <limits>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool is_plain(const Node* node, ops::Binary::Kind kind) {
  const auto* binary = node != nullptr ? node->as<ops::Binary>() : nullptr;
  return binary != nullptr && binary->kind == kind && binary->activation == ops::Clamp{};
}

// JAX keeps a row's maximum from going below the lowest float. A row that this changes has no softmax either way.
TensorId before_lowest_bound(const Rewriter& graph, TensorId id) {
  const Node* bound = graph.producer(graph.before_reshapes(id));
  if (!is_plain(bound, ops::Binary::max)) return id;
  return graph.scalar(bound->inputs[1]) == std::numeric_limits<float>::lowest() ? bound->inputs[0] : id;
}

// Whether the node's second operand is its first, reduced along the last axis.
bool meets_own_rows(const Rewriter& graph, const Node& node, ops::Reduce::Kind kind) {
  const TensorId x = node.inputs[0];
  const TensorId reduced = kind == ops::Reduce::max ? before_lowest_bound(graph, node.inputs[1]) : node.inputs[1];
  const Node* producer = graph.made_by<ops::Reduce>(graph.before_reshapes(reduced));
  if (producer == nullptr || graph.before_reshapes(producer->inputs[0]) != graph.before_reshapes(x)) return false;
  const Dims source = graph.shape(producer->inputs[0]);
  Dims rows = graph.shape(x);
  if (rows.empty() || source.empty() || source.back() != rows.back()) return false;
  const ops::Reduce& reduce = *producer->as<ops::Reduce>();
  rows.back() = 1;
  return reduce.kind == kind && (reduce.axes >> (source.size() - 1) & 1) != 0 &&
         with_rank(graph.shape(node.inputs[1]), rows.size()) == rows;
}

// What `id` is made of by taking each row's maximum off, or else kNoTensor.
TensorId before_shift(const Rewriter& graph, TensorId id) {
  const Node* shifted = graph.producer(id);
  const bool is_shift = is_plain(shifted, ops::Binary::sub) && meets_own_rows(graph, *shifted, ops::Reduce::max);
  return is_shift ? shifted->inputs[0] : kNoTensor;
}

bool fuse_quotient(Rewriter& graph, const Node& node) {
  if (!is_plain(&node, ops::Binary::div) || graph[node.outputs[0]].type != DType::f32) return false;
  const Node* exp = graph.made_by<ops::Unary>(node.inputs[0]);
  if (exp == nullptr || exp->as<ops::Unary>()->kind != ops::Unary::exp) return false;
  const TensorId x = before_shift(graph, exp->inputs[0]);
  if (x == kNoTensor || !meets_own_rows(graph, node, ops::Reduce::sum)) return false;
  graph.emit({ops::Softmax{}, {x}, node.outputs});
  return true;
}

// A Softmax takes the maximum off by itself.
bool drop_shift(Rewriter& graph, const Node& node) {
  if (!node.is<ops::Softmax>() || graph[node.inputs[0]].type != DType::f32) return false;
  const TensorId x = before_shift(graph, node.inputs[0]);
  if (x == kNoTensor) return false;
  graph.emit({node.op, {x}, node.outputs});
  return true;
}

}  // namespace

void fuse_softmax(Graph& graph) {
  rewrite_if_any<ops::Reduce>(graph, [](Rewriter& rewriter, const Node& node) {
    return fuse_quotient(rewriter, node) || drop_shift(rewriter, node);
  });
}

}  // namespace slipstream::passes
