// Finds elementwise nodes that can run as one pass over memory.
#pragma once

#include <functional>
#include <vector>

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

constexpr int kMostGroupNodes = 24;
constexpr int kMostGroupInputs = 12;

// Whether an Expression can compute the node.
bool is_elementwise(const Graph& graph, const Node& node);

// Whether only these nodes need the tensor.
bool is_internal(const Builder& builder, TensorId id, const std::vector<NodeId>& group);

// The largest group of untaken nodes, in order, that follows from `source` and whose only result for the rest of the
// graph is its last node's. Empty if there is none, or if `source` itself is needed elsewhere. All results have as
// many elements as `source`, and `admits` has passed every node.
std::vector<NodeId> group_after(const Builder& builder, TensorId source,
                                const std::function<bool(const Node&)>& admits);

// The same from an elementwise node, which it includes, along with nodes that feed only the group.
std::vector<NodeId> group_around(const Builder& builder, NodeId first);

}  // namespace slipstream::cpu
