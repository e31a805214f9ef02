#pragma once

#include <vector>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {

// Whether `take_channels` can take from the convolution's filter and bias, and the filter spans all input channels.
bool has_plain_weights(const Rewriter& graph, const Node& node);

// Adds a constant that has only these positions of another along an axis, with their scales. Not for int4.
TensorId take_channels(Rewriter& graph, TensorId constant, int axis, const std::vector<Index>& positions,
                       const Remember& remember);

}  // namespace slipstream::passes
