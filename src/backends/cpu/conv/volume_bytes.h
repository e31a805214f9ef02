// 8-bit convolutions with a run-time filter. They run as float ones on the centred values, whose sums are whole
// numbers.
#pragma once

#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/format.h"
#include "kernels/elementwise.h"

namespace slipstream::cpu {

bool is_byte_convolution(const Graph& graph, const Node& node);
// For such a node, whether a float holds each partial sum exactly, whatever the data.
bool has_exact_byte_sums(const Graph& graph, const Node& node);

struct ByteSums {
  std::vector<float> bias;
  // In fixed point this makes steps of the sums, and the multiplier is 1.
  kernels::ElementwiseKernel rescale = nullptr;
  kernels::FunctionArguments arguments = {};
  float multiplier;
  kernels::Bounds bounds;
  Format format;
};

ByteSums describe_byte_sums(const Builder& builder, const Node& node, ops::Clamp activation);

// May overwrite the sums.
void requantize(const kernels::Table& kernels, const ByteSums& how, float* sums, Index count, std::byte* to);

}  // namespace slipstream::cpu
