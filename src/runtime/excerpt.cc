#include "runtime/excerpt.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace slipstream {

Excerpt cut_out(const Graph& whole, std::vector<Node> nodes, std::vector<TensorId> outputs) {
  Excerpt part{{}, {}, std::move(outputs)};
  part.graph.tensors.reserve(2 * nodes.size() + 2);
  std::unordered_map<TensorId, TensorId> inner;
  const auto renumbered = [&](TensorId id, bool is_result) {
    if (id == kNoTensor) return id;
    const auto [entry, is_new] = inner.try_emplace(id);
    if (!is_new) return entry->second;
    entry->second = part.graph.add(whole[id]);
    if (!is_result && !whole[id].constant) {
      part.inputs.push_back(id);
      part.graph.inputs.push_back(entry->second);
    }
    return entry->second;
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
  const auto is_outside = [&](NodeId node) { return !std::binary_search(nodes.begin(), nodes.end(), node); };
  std::vector<Node> copies;
  copies.reserve(nodes.size());
  std::vector<TensorId> outputs;
  for (const NodeId node : nodes) {
    copies.push_back(whole.nodes[node]);
    for (const TensorId id : whole.nodes[node].outputs) {
      const std::vector<NodeId>& readers = uses.readers[id];
      if (uses.is_output[id] || std::any_of(readers.begin(), readers.end(), is_outside)) outputs.push_back(id);
    }
  }
  return cut_out(whole, std::move(copies), std::move(outputs));
}

}  // namespace slipstream
