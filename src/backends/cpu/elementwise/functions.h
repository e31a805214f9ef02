// Which kernel computes which elementwise operator.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "kernels/elementwise.h"

namespace slipstream::cpu {

struct NodeFunction {
  kernels::Function function;
  kernels::FunctionArguments arguments = {};
  bool swaps_operands = false;
};

// For Clamp, Unary, Binary, Compare and Select.
std::optional<NodeFunction> function_of(const Node& node);

// For Rounding::fixed_point: nothing if that changes nothing for the node.
std::optional<NodeFunction> fixed_point_function_of(const Graph& graph, const Node& node);

// Whether the function stands for the operator only on bool tensors.
bool is_logical(const Node& node);

// Roughly, for one vector.
Index cycles_of(kernels::Function function);

}  // namespace slipstream::cpu
