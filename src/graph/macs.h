#pragma once

#include "graph/graph.h"

namespace slipstream {

// The multiply-accumulates that define a specialised node, however it is computed. 0 for a node that is no product.
Index macs_of(const Graph& graph, const Node& node);

}  // namespace slipstream
