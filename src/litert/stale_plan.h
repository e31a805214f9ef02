#pragma once

#include <vector>

#include "litert/host.h"

namespace slipstream::litert {

// After allocate, resize and then delegate, the host keeps the lifetimes that it planned for the old nodes, so tensors
// would overlap or get no memory. In that state, this takes all results out of its arena. Call it before replacing.
// `is_private` tells, by the host's numbers, the tensors that no partition will write.
void escape_stale_memory_plan(Host& host, const std::vector<bool>& is_private);

}  // namespace slipstream::litert
