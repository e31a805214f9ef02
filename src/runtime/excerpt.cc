#include "runtime/excerpt.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace slipstream {

namespace {

// An excerpt's numbers for the tensors of the whole. A table is quicker, unless it would be mostly empty.
class Renumbering {
 public:
  Renumbering(size_t tensors, size_t nodes) : table_(tensors <= 64 * nodes ? tensors : 0, kNoTensor) {}

  TensorId& operator[](TensorId id) {
    return table_.empty() ? map_.try_emplace(id, kNoTensor).first->second : table_[id];
  }

 private:
  std::vector<TensorId> table_;
  std::unordered_map<TensorId, TensorId> map_;
};

// The results of the nodes that something beside them reads.
std::vector<TensorId> leaving(const Graph& whole, const Uses& uses, std::span<const NodeId> nodes) {
  const auto is_outside = [&](NodeId node) { return !std::binary_search(nodes.begin(), nodes.end(), node); };
  std::vector<TensorId> outputs;
  for (const NodeId node : nodes) {
    for (const TensorId id : whole.nodes[node].outputs) {
      const std::vector<NodeId>& readers = uses.readers[id];
      if (uses.is_output[id] || std::any_of(readers.begin(), readers.end(), is_outside)) outputs.push_back(id);
    }
  }
  return outputs;
}

}  // namespace

Excerpt cut_out(const Graph& whole, std::vector<Node> nodes, std::vector<TensorId> outputs) {
  Excerpt part{{}, {}, std::move(outputs)};
  size_t operands = part.outputs.size();
  for (const Node& node : nodes) operands += node.inputs.size() + node.outputs.size();
  part.graph.tensors.reserve(std::min(operands, whole.tensors.size()));
  Renumbering renumbering(whole.tensors.size(), nodes.size());
  const auto renumbered = [&](TensorId id, bool is_result) {
    if (id == kNoTensor) return id;
    TensorId& inner = renumbering[id];
    if (inner != kNoTensor) return inner;
    inner = part.graph.add(whole[id]);
    if (!is_result && !whole[id].constant) {
      part.inputs.push_back(id);
      part.graph.inputs.push_back(inner);
    }
    return inner;
  };
  for (Node& node : nodes) {
    for (TensorId& id : node.inputs) id = renumbered(id, false);
    for (TensorId& id : node.outputs) id = renumbered(id, true);
  }
  for (const TensorId id : part.outputs) part.graph.outputs.push_back(renumbered(id, false));
  part.graph.nodes = std::move(nodes);
  return part;
}

Excerpt cut_out(const Graph& whole, const Uses& uses, std::span<const NodeId> nodes) {
  std::vector<Node> copies;
  copies.reserve(nodes.size());
  for (const NodeId node : nodes) copies.push_back(whole.nodes[node]);
  return cut_out(whole, std::move(copies), leaving(whole, uses, nodes));
}

Excerpt move_out(Graph& whole, const Uses& uses, std::span<const NodeId> nodes) {
  std::vector<TensorId> outputs = leaving(whole, uses, nodes);
  if (nodes.size() == whole.nodes.size()) return cut_out(whole, std::move(whole.nodes), std::move(outputs));
  std::vector<Node> taken;
  taken.reserve(nodes.size());
  for (const NodeId node : nodes) taken.push_back(std::move(whole.nodes[node]));
  return cut_out(whole, std::move(taken), std::move(outputs));
}

}  // namespace slipstream
