#include "graph/shapes.h"

#include <algorithm>

#include "graph/limits.h"
#include "graph/shapes/shaping.h"

namespace slipstream {
namespace {

const shapes::Rule& rule_for(const Node& node) {
  static const OpTable<shapes::Rule> table = {
      shapes::elementwise_rules(), shapes::convolution_rules(), shapes::movement_rules(),  shapes::slicing_rules(),
      shapes::gather_rules(),      shapes::reduction_rules(),   shapes::recurrent_rules(), shapes::signal_rules(),
      shapes::detection_rules(),   shapes::scatter_rules(),
  };
  const shapes::Rule* rule = table.find(node.op);
  require(rule != nullptr, "operator ", node.op.index(), " has no shape rule");
  return *rule;
}

}  // namespace

size_t first_shape_operand(const Node& node) {
  return std::min(rule_for(node).first_shape_operand, node.inputs.size());
}

bool reads_only_shape(const Node& node) { return rule_for(node).reads_only_shape; }

void specialize(Graph& graph, Node& node) {
  const size_t kept = first_shape_operand(node);
  for (const TensorId id : node.inputs) {
    if (id != kNoTensor) check_shape(graph[id].shape);
  }
  shapes::Shaping shaping{graph, node};
  rule_for(node).specialize(shaping);
  node.inputs.resize(kept);
}

}  // namespace slipstream
