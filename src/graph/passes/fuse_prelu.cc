#include <algorithm>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

using ops::Binary;
constexpr ops::Clamp kRectifier = {.min = 0};

// Of a product with a constant: the other operand, and the constant.
struct Scaled {
  TensorId operand = kNoTensor, factor = kNoTensor;
};

Scaled as_scaled(const Rewriter& graph, TensorId id, ops::Clamp activation = {}) {
  const Node* node = graph.made_only_for_reader_by<Binary>(id);
  if (node == nullptr || node->as<Binary>()->kind != Binary::mul || node->as<Binary>()->activation != activation)
    return {};
  const int factor = graph[node->inputs[0]].constant ? 0 : 1;
  return graph[node->inputs[factor]].constant ? Scaled{node->inputs[1 - factor], node->inputs[factor]} : Scaled{};
}

bool is_plain_difference(const Node& node) {
  const auto* binary = node.as<Binary>();
  return binary != nullptr && binary->kind == Binary::sub && binary->activation == ops::Clamp{};
}

// max(x, 0) - slope x max(-x, 0)
bool fuse_rectifiers(Rewriter& graph, const Node& node) {
  if (!is_plain_difference(node)) return false;
  const Node* positive = graph.made_only_for_reader_by<ops::Clamp>(node.inputs[0]);
  const Scaled negative = as_scaled(graph, node.inputs[1]);
  if (positive == nullptr || *positive->as<ops::Clamp>() != kRectifier || negative.operand == kNoTensor) return false;
  const TensorId x = positive->inputs[0], output = node.outputs[0];
  const Scaled negated = as_scaled(graph, negative.operand, kRectifier);
  if (negated.operand != x || graph.scalar(negated.factor) != -1.0F) return false;
  if (graph[output].type != DType::f32 || graph.shape(output) != graph.shape(x)) return false;
  graph.emit({Binary{Binary::prelu}, {x, negative.factor}, {output}});
  return true;
}

}  // namespace

void fuse_prelu(Graph& graph) {
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_plain_difference))
    rewrite_if_any<ops::Clamp>(graph, fuse_rectifiers);
}

}  // namespace slipstream::passes
