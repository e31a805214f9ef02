#pragma once

#include "fuzz/host.h"

namespace slipstream::fuzz {

// Runs the model three times: on CpuRef and on CpuAcc with every result in view, and on CpuAcc as a user would, with
// `fused`. Throws unless each error names a node, and the shapes agree. If the model `is_tame`, its numbers must agree
// too. Returns the last run.
Outcome compare_back_ends(const Model& model, bool is_tame, const RunOptions& fused);

// The model, one line for each node and for each of its operands.
std::string describe(const Model& model);

}  // namespace slipstream::fuzz
