#include "runtime/assignment.h"

#include <algorithm>
#include <utility>

#include "runtime/external_backend.h"

namespace slipstream {

size_t first_accepting(const Backends& backends, size_t first, const Graph& graph, const Node& node,
                       std::vector<BackendRefusal>* refusals) {
  for (size_t position = first; position < backends.listed.size(); ++position) {
    const Backend& backend = *backends.listed[position];
    Refusal refusal = backend.refusal(graph, node);
    if (!refusal) return position;
    if (refusals != nullptr) refusals->push_back({std::string(backend.name()), std::move(*refusal)});
  }
  return backends.listed.size();
}

bool is_external(const Backend& backend) { return dynamic_cast<const ExternalBackend*>(&backend) != nullptr; }

bool has_external(const Backends& backends) {
  return std::any_of(backends.listed.begin(), backends.listed.end(),
                     [](const Backend* backend) { return is_external(*backend); });
}

std::vector<std::vector<NodeId>> group_into_shares(const Graph& graph, const Uses& uses,
                                                   const std::vector<NodeId>& nodes,
                                                   const std::vector<size_t>& backend_of_node) {
  std::vector<std::vector<NodeId>> shares;
  std::vector<size_t> share_of_node(graph.nodes.size());
  for (const NodeId node : nodes) {
    // Each node joins the earliest share of its back end at which its inputs are ready.
    size_t share = 0;
    for (const TensorId id : graph.nodes[node].inputs) {
      if (id != kNoTensor && uses.producer[id] != kNoNode) share = std::max(share, share_of_node[uses.producer[id]]);
    }
    while (share < shares.size() && backend_of_node[shares[share].front()] != backend_of_node[node]) ++share;
    if (share == shares.size()) shares.emplace_back();
    shares[share].push_back(node);
    share_of_node[node] = share;
  }
  return shares;
}

}  // namespace slipstream
