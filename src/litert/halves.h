// Models whose activations are float16 are computed in float32, so that every kernel and fusion serves them. A result
// is rounded to float16 only where it leaves a partition, or meets an operator that keeps its type.
#pragma once

#include <vector>

#include "litert/host_view.h"
#include "litert/tensors.h"

namespace slipstream::litert {

// Products, pools and reductions of float16 are widened, as are quantised embeddings that become float16, and most of
// what `follows_widened` results.
bool should_widen(const HostNode& node, const Graph& graph, bool follows_widened);

// The node's float32 form, between conversions of its float16 operands and results.
std::vector<Node> translate_widened(HostNode node, Graph& graph, ConstantPool& pool);

// Whether the node is one of those conversions. The host's tensors have the numbers below `host_tensors`.
bool is_added_conversion(const Node& node, const Graph& graph, Index host_tensors);

// Has each widened node of a partition read the float32 results of the others. This leaves most conversions unread.
void bypass_conversions(std::vector<Node>& nodes, const Graph& graph, Index host_tensors);

}  // namespace slipstream::litert
