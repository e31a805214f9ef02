// Computing ahead of time what constants and shapes decide.
#pragma once

#include <vector>

#include "runtime/engine.h"

namespace slipstream {

bool has_only_constant_inputs(const Graph& graph, const Node& node);

// Whether specialisation alone always computes the node, so that no back end ever sees it.
bool is_computed_by_planning(const Node& node);

// Specialises the node. If that leaves nothing to do at run time, makes its outputs constant and returns true.
// Throws a NodeError.
bool specialize_and_fold(Graph& graph, Node& node, const Backends& backends);

// Removes the nodes that are marked, and those that neither an output nor any state depends on.
// Returns the former position of each that remains.
std::vector<NodeId> remove_needless_nodes(Graph& graph, const std::vector<bool>& folded);

}  // namespace slipstream
