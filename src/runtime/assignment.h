// Which back end runs a node.
#pragma once

#include <string>
#include <vector>

#include "runtime/engine.h"

namespace slipstream {

struct BackendRefusal {
  std::string backend;
  std::string reason;
};

// The position in the list of the first back end, from `first` on, that accepts the node as imported; the length of
// the list if none does. `refusals`, if given, receives the reasons of those passed over.
size_t first_accepting(const Backends& backends, size_t first, const Graph& graph, const Node& node,
                       std::vector<BackendRefusal>* refusals = nullptr);

// Whether it, or any in the list, is an ExternalBackend.
bool is_external(const Backend& backend);
bool has_external(const Backends& backends);

// Orders the nodes into few runs that each have one back end, given each node's.
std::vector<std::vector<NodeId>> group_into_shares(const Graph& graph, const Uses& uses,
                                                   const std::vector<NodeId>& nodes,
                                                   const std::vector<size_t>& backend_of_node);

}  // namespace slipstream
