#include <algorithm>

#include "backends/cpu/elementwise/functions.h"
#include "backends/cpu/format.h"
#include "graph/rounding.h"

namespace slipstream::cpu {

std::optional<NodeFunction> fixed_point_function_of(const Graph& graph, const Node& node) {
  using kernels::Function;
  const Tensor &a = graph.input(node), &b = graph[node.inputs.back()], &y = graph.output(node);
  if (!is_quantized_byte(a) || !is_quantized_byte(b) || !is_quantized_byte(y) || node.is<ops::Cast>())
    return std::nullopt;
  const float scale_a = a.quantization.scale, scale_b = b.quantization.scale, scale_y = y.quantization.scale;
  const auto* binary = node.as<ops::Binary>();
  const kernels::Bounds bounds = bounds_of(y, binary != nullptr ? binary->activation : ops::Clamp{});
  NodeFunction result{Function::fixed_rescale, {1 / scale_a, 1 / scale_b, bounds.min, bounds.max, scale_y}};
  kernels::Multiplier(&multipliers)[3] = result.arguments.multipliers;

  if (node.is<ops::Convert>()) {
    multipliers[0] = multiplier_for(double{scale_a} / scale_y);
  } else if (const auto* unary = node.as<ops::Unary>(); unary != nullptr && unary->kind == ops::Unary::hard_swish) {
    result.function = Function::fixed_hard_swish;
    multipliers[0] = multiplier_for(scale_a / 128 / scale_y);
    multipliers[1] = multiplier_for(scale_a / 128 / (3.0F / 32768));
  } else if (binary != nullptr && binary->kind == ops::Binary::mul) {
    result.function = Function::fixed_mul;
    multipliers[0] = multiplier_for(scale_a * scale_b / scale_y);
  } else if (binary != nullptr && (binary->kind == ops::Binary::add || binary->kind == ops::Binary::sub)) {
    result.function = binary->kind == ops::Binary::add ? Function::fixed_add : Function::fixed_sub;
    const double common = 2.0 * std::max(scale_a, scale_b);
    multipliers[0] = multiplier_for(common / (1 << kernels::kFixedSumBits) / scale_y);
    multipliers[1] = multiplier_for(scale_a / common);
    multipliers[2] = multiplier_for(scale_b / common);
  } else {
    return std::nullopt;
  }
  return result;
}

}  // namespace slipstream::cpu
