#pragma once

#include "backends/cpu/builder.h"
#include "kernels/recurrent.h"

namespace slipstream::cpu {

// For a float or dynamic-range Svdf with constant weights. The step lacks only its operands: the input and the state.
Step make_svdf_step(const Builder& builder, const Node& node, kernels::CellActivation activation);

}  // namespace slipstream::cpu
