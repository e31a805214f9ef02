// StableHLO's scatter and window reduction name a subgraph that says how two elements combine. Nobody runs that body:
// LiteRT's kernels read which operator it holds, and so do we.
#pragma once

#include <optional>

#include "litert/host.h"

namespace slipstream::litert {

// Nothing for other operators.
std::optional<int> body_subgraph(const HostNode& node);

Combiner combiner_in(Host& host, int subgraph);

}  // namespace slipstream::litert
