#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace slipstream {

// Some nodes of a graph as a graph of their own, with only the tensors that they touch.
struct Excerpt {
  Graph graph;
  std::vector<TensorId> inputs;  // What the graph's inputs and outputs are called in the whole.
  std::vector<TensorId> outputs;
};

// The inputs are whatever is needed and neither constant nor computed by these nodes.
Excerpt cut_out(const Graph& whole, std::vector<Node> nodes, std::vector<TensorId> outputs);

// The outputs are the results that the rest of the graph needs. `nodes` is sorted.
Excerpt cut_out(const Graph& whole, const Uses& uses, std::span<const NodeId> nodes);
// The same, without copying the nodes, which are then lost to `whole`.
Excerpt move_out(Graph& whole, const Uses& uses, std::span<const NodeId> nodes);

}  // namespace slipstream
