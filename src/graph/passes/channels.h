#pragma once

#include <vector>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {

// Adds a constant that has only these positions of another along an axis, with their scales. Not for int4.
TensorId take_channels(Rewriter& graph, TensorId constant, int axis, const std::vector<Index>& positions,
                       const Remember& remember);

}  // namespace slipstream::passes
