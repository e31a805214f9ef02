#pragma once

#include "graph/graph.h"

namespace slipstream::cpu {

// Whether it is an average pool over all of a sizeable image, which runs as a mean does. Threads then sum the lines
// that they wrote, where a chain's pool could give them only different channels.
bool pools_as_reduction(const Graph& graph, const Node& node);

}  // namespace slipstream::cpu
