// From LiteRT's operators to ours. One translation answers both "can we take this node?" and "build it".
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "litert/host_view.h"

namespace slipstream::litert {

// The host's name for the operator: "CONV_2D", or a custom or composite operator's own.
std::string operator_name(const HostNode& node);

// The nodes that compute the host's node, usually one. The host's tensors are in `graph` under their own numbers,
// and those of this node have been imported without fault; constants and intermediate results may be added.
// Throws an Error that says, in words for the user, why the node cannot be taken.
//
// The importer itself deals with resource variables, and with DEQUANTIZE and DENSIFY of constants.
std::vector<Node> translate(const HostNode& node, Graph& graph);

}  // namespace slipstream::litert
