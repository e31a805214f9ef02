#include <cstring>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool works_by_element(const Node& node) {
  return node.is<ops::Binary>() || node.is<ops::Compare>() || node.is<ops::Select>() || node.is<ops::Unary>() ||
         node.is<ops::Clamp>() || node.is<ops::Cast>() || node.is<ops::Convert>();
}

Dims shape_of_all(const Rewriter& graph, const std::vector<TensorId>& operands) {
  Dims shape;
  for (const TensorId operand : operands) shape = broadcast(shape, graph.shape(operand));
  return shape;
}

// The converter spells a broadcast as a product with ones, or a conjunction with truths.
bool is_one_value_repeated(const Tensor& tensor) {
  if (!tensor.constant || tensor.count() < 2 || tensor.constant->stored().type != tensor.type) return false;
  if (is_packed(tensor.type) || tensor.quantization.varying) return false;
  const Index size = byte_size(tensor.type);
  return std::memcmp(tensor.constant->data(), tensor.constant->as<std::byte>() + size, tensor.bytes() - size) == 0;
}

bool delay_broadcast(Rewriter& graph, const Node& node) {
  if (!works_by_element(node) || graph[node.outputs[0]].quantization.varying) return false;
  const TensorId output = node.outputs[0];
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    const Node* producer = graph.made_by<ops::Broadcast>(input);
    if (producer != nullptr && graph.same_encoding(producer->inputs[0], input)) input = producer->inputs[0];
  }
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (!graph[inputs[position]].constant) continue;
    std::vector<TensorId> others = inputs;
    others.erase(others.begin() + static_cast<Index>(position));
    const bool enlarges = elements(shape_of_all(graph, others)) < elements(shape_of_all(graph, inputs));
    const Tensor constant = graph[inputs[position]];
    if (!enlarges || !is_one_value_repeated(constant)) continue;
    inputs[position] = graph.add(
        {constant.type, {}, constant.quantization, Constant::copying(constant.constant->data(), constant.type, {})});
  }
  if (inputs == node.inputs) return false;
  const Dims shape = shape_of_all(graph, inputs);
  if (shape == graph.shape(output)) {
    graph.emit({node.op, std::move(inputs), node.outputs});
  } else {
    graph.emit({ops::Broadcast{}, {graph.emit(node.op, std::move(inputs), output, shape)}, node.outputs});
  }
  return true;
}

}  // namespace

void delay_broadcasts(Graph& graph) { rewrite_if_any<ops::Broadcast, ops::Binary>(graph, delay_broadcast); }

}  // namespace slipstream::passes
