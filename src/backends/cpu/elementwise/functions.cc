#include "backends/cpu/elementwise/functions.h"

#include <algorithm>
#include <cmath>

namespace slipstream::cpu {
namespace {

using kernels::Function;
using ops::Binary;
using ops::Compare;
using ops::Unary;

// The function that has the name of an operator's kind, if there is one.
template <class Kind>
std::optional<NodeFunction> namesake(Kind kind, kernels::FunctionArguments arguments = {}) {
#define SLIPSTREAM_FUNCTION(name, ...)                                      \
  if constexpr (requires { Kind::name; }) {                                 \
    if (kind == Kind::name) return NodeFunction{Function::name, arguments}; \
  }
#include "kernels/functions.inc"
  return std::nullopt;
}

// The grid is shifted so that it holds 0.
NodeFunction fake_quantization(const ops::FakeQuant& op) {
  const auto last = static_cast<float>((1 << op.bits) - 1);
  const float step = (op.max - op.min) / last, zero = std::round(std::clamp(-op.min / step, 0.0F, last));
  return {Function::fake_quant, {1 / step, step, -zero * step, (last - zero) * step}};
}

}  // namespace

std::optional<NodeFunction> function_of(const Node& node) {
  if (const auto* op = node.as<ops::Clamp>()) return NodeFunction{Function::clamp, {.min = op->min, .max = op->max}};
  if (const auto* op = node.as<Unary>()) return namesake(op->kind, {.alpha = op->alpha});
  if (const auto* op = node.as<Binary>()) {
    if (op->kind == Binary::bitwise_and) return NodeFunction{Function::min};
    if (op->kind == Binary::bitwise_or) return NodeFunction{Function::max};
    return namesake(op->kind, {.min = op->activation.min, .max = op->activation.max});
  }
  if (const auto* op = node.as<Compare>()) {
    if (op->kind == Compare::greater) return NodeFunction{.function = Function::less, .swaps_operands = true};
    if (op->kind == Compare::greater_equal) {
      return NodeFunction{.function = Function::less_equal, .swaps_operands = true};
    }
    return namesake(op->kind);
  }
  if (const auto* op = node.as<ops::FakeQuant>()) return fake_quantization(*op);
  if (node.is<ops::Select>()) return NodeFunction{Function::select};
  return std::nullopt;
}

bool is_logical(const Node& node) {
  if (const auto* op = node.as<Unary>()) return op->kind == Unary::logical_not;
  const auto* op = node.as<Binary>();
  return op != nullptr && (op->kind == Binary::bitwise_and || op->kind == Binary::bitwise_or);
}

Index cycles_of(Function function) {
  constexpr Index kCycles[] = {
#define SLIPSTREAM_FUNCTION(name, arity, cycles, ...) cycles,
#include "kernels/functions.inc"
  };
  return kCycles[static_cast<int>(function)];
}

}  // namespace slipstream::cpu
