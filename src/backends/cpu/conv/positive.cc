#include "backends/cpu/conv/positive.h"

#include <algorithm>

namespace slipstream::cpu {
namespace {

bool rectifies(const Node& node) {
  if (const auto* clamp = node.as<ops::Clamp>()) return clamp->min >= 0;
  return std::visit(
      [](const auto& op) {
        if constexpr (requires { op.activation.min; }) return op.activation.min >= 0;
        return false;
      },
      node.op);
}

bool dampens_negatives(const Node& node) {
  using enum ops::Unary::Kind;
  constexpr ops::Unary::Kind kKinds[] = {logistic, gelu, gelu_tanh, hard_swish, leaky_relu};
  const auto* unary = node.as<ops::Unary>();
  return unary != nullptr && std::count(std::begin(kKinds), std::end(kKinds), unary->kind) > 0;
}

// x times a function of x, as SiLU is written.
bool gates_itself(const Builder& builder, const Node& node) {
  const auto* binary = node.as<ops::Binary>();
  const auto gates = [&](TensorId gate, TensorId x) {
    const NodeId maker = builder.uses.producer[gate];
    return maker != kNoNode && dampens_negatives(builder.node(maker)) && builder.node(maker).inputs[0] == x;
  };
  return binary != nullptr && binary->kind == ops::Binary::mul &&
         (gates(node.inputs[0], node.inputs[1]) || gates(node.inputs[1], node.inputs[0]));
}

bool only_moves(const Node& node) {
  return node.is<ops::Reshape>() || node.is<ops::Pad>() || node.is<ops::Transpose>() || node.is<ops::Slice>();
}

// Looks at no more than `budget` nodes.
bool traces_to_rectifiers(const Builder& builder, TensorId id, int& budget) {
  const NodeId producer = builder.uses.producer[id];
  if (producer == kNoNode || --budget < 0) return false;
  const Node& node = builder.node(producer);
  if (rectifies(node) || dampens_negatives(node) || gates_itself(builder, node)) return true;

  const auto traces = [&](TensorId input) { return traces_to_rectifiers(builder, input, budget); };
  const auto* binary = node.as<ops::Binary>();
  if (node.is<ops::Concat>() ||
      (binary != nullptr && (binary->kind == ops::Binary::add || binary->kind == ops::Binary::mul))) {
    return std::all_of(node.inputs.begin(), node.inputs.end(), traces);
  }
  return (only_moves(node) || node.is<ops::Pool>() || node.is<ops::Resize>()) && traces(node.inputs[0]);
}

bool traces_to_zeros(const Builder& builder, TensorId id, bool past_maxima, int& budget) {
  const NodeId producer = builder.uses.producer[id];
  if (producer == kNoNode || --budget < 0) return false;
  const Node& node = builder.node(producer);
  if (rectifies(node)) return true;

  const auto traces = [&](TensorId input) { return traces_to_zeros(builder, input, past_maxima, budget); };
  if (node.is<ops::Concat>()) return std::all_of(node.inputs.begin(), node.inputs.end(), traces);
  const auto* binary = node.as<ops::Binary>();
  if (binary != nullptr && binary->kind == ops::Binary::mul)
    return std::any_of(node.inputs.begin(), node.inputs.end(), traces);
  const auto* pool = node.as<ops::Pool>();
  const bool picks = past_maxima && pool != nullptr && pool->kind == ops::Pool::max;
  return (only_moves(node) || picks) && traces(node.inputs[0]);
}

constexpr int kMostTracedNodes = 16;

}  // namespace

bool is_mostly_positive(const Builder& builder, TensorId id) {
  int budget = kMostTracedNodes;
  return traces_to_rectifiers(builder, id, budget);
}

bool has_many_zeros(const Builder& builder, TensorId id) {
  int budget = kMostTracedNodes;
  return traces_to_zeros(builder, id, false, budget);
}

bool is_rectified(const Builder& builder, TensorId id) {
  for (int step = 0; step < kMostTracedNodes && builder.uses.producer[id] != kNoNode; ++step) {
    const Node& node = builder.node(builder.uses.producer[id]);
    if (builder.graph[id].type != DType::f32) return false;
    if (rectifies(node)) return true;
    if (!node.is<ops::Reshape>() && !node.is<ops::Transpose>()) return false;
    id = node.inputs[0];
  }
  return false;
}

bool has_some_zeros(const Builder& builder, TensorId id) {
  int budget = kMostTracedNodes;
  return traces_to_zeros(builder, id, true, budget);
}

}  // namespace slipstream::cpu
