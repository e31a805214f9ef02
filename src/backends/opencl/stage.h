// One elementwise node as a stage of an epilogue (cl/epilogue.cl).
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "backends/opencl/numbers.h"
#include "graph/rounding.h"

namespace slipstream::opencl {

// function(a x scale_a, b x scale_b, c); if it rounds, then times `scale` and to the nearest integer; then bounded.
struct Stage {
  Function function = COPY;
  std::array<int, 3> sources = {};  // a, b and c
  std::string_view name = {};
  float alpha = 0;
  float scale_a = 1, scale_b = 1, scale = 1;
  bool rounds = false;
  ops::Clamp bounds = {};
  Multiplier multiplier_a = {}, multiplier_b = {}, multiplier = {};  // For the fixed-point functions.
};

// Nothing if the node is not elementwise, or has a function or types that the kernels lack. The stage's sources are
// positions among the node's inputs.
std::optional<Stage> stage_of(const Graph& graph, const Node& node, Rounding rounding);

// Float32, or a byte with one scale.
bool is_real(const Tensor& tensor);

}  // namespace slipstream::opencl
