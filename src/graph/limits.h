// How large a model may be, beside kMaxRank. docs/reliability.md states these, and what happens past them.
#pragma once

#include <cstdint>

#include "graph/dims.h"

namespace slipstream {

constexpr Index kMaxElements = INT32_MAX;         // Of one tensor.
constexpr Index kMaxArenaBytes = Index{1} << 33;  // For the inner results and the scratch of one plan.
constexpr Index kMaxNodes = 100'000;              // Of one subgraph.

// Throws for a negative extent, or too many elements. An extent of 0 counts as 1, so that no product of some of the
// extents exceeds the limit either.
void check_shape(const Dims& shape);

}  // namespace slipstream
