#pragma once

#include "backends/cpu/builder.h"
#include "kernels/recurrent.h"

namespace slipstream::cpu {

// For an Svdf with constant weights. The step lacks only its operands: the input and the state.
Step make_svdf_step(const Builder& builder, const Node& node, kernels::CellActivation activation);

}  // namespace slipstream::cpu
