// Softmax, Normalize and LocalResponseNorm, as functions of whole rows.
#pragma once

#include <functional>

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

struct RowFunction {
  const char* name;
  Index cycles_per_element;
  Index scratch_bytes;
  // The rows are dense, and stored as the node's tensors are. Only a norm reads the frame, for its gain and bias.
  std::function<void(const Frame& frame, const std::byte* x, Index rows, std::byte* y, float* scratch)> run;
};

bool is_row_function(const Graph& graph, const Node& node);
RowFunction row_function_of(const Builder& builder, const Node& node);

}  // namespace slipstream::cpu
