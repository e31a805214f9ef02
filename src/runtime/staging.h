// Splits a graph where a shape depends on data, so that each part can be planned once that data exists.
#pragma once

#include <vector>

#include "runtime/engine.h"

namespace slipstream {

struct Staging {
  // Sorted nodes, to be run in this order. The first stage, which may be empty, needs no data to be planned.
  std::vector<std::vector<NodeId>> stages;
  std::vector<bool> varies;  // For each tensor, whether its shape can depend on data.
};

// Nodes that are planned anew for each value get stages of their own, away from those that do the arithmetic.
Staging split_into_stages(const Graph& graph);

// For each input of a stage, whether a shape depends on its values.
std::vector<bool> inputs_that_decide_shapes(const Graph& stage);

// The shapes of the outputs of a graph in which none varies, without the data that its later stages wait for.
std::vector<Dims> predict_shapes(Graph graph, const Backends& backends);

}  // namespace slipstream
