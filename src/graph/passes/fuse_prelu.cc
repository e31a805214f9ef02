// Converters spell a parametric ReLU from rectifiers, magnitudes, signs and constant factors in many ways. Each of
// those keeps a function straight on both sides of zero, so a tensor is followed as its two slopes.
#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

using ops::Binary;
constexpr ops::Clamp kPositivePart = {.min = 0}, kNegativePart = {.max = 0};
constexpr int kLongestSpelling = 6;

// f(x) is `above` x where x is positive, and `below` x where it is negative.
struct Slopes {
  float above = 1, below = 1;
};

// The same for each element of a constant's shape.
struct Bend {
  Dims shape = {};
  std::vector<Slopes> slopes = {{}};
};

Slopes greater_of(Slopes a, Slopes b) { return {std::max(a.above, b.above), std::min(a.below, b.below)}; }
Slopes lesser_of(Slopes a, Slopes b) { return {std::min(a.above, b.above), std::max(a.below, b.below)}; }
Slopes negated(Slopes a) { return {-a.above, -a.below}; }

// For a product, `b` is the constant factor.
Slopes combined(Binary::Kind kind, Slopes a, Slopes b) {
  if (kind == Binary::max) return greater_of(a, b);
  if (kind == Binary::min) return lesser_of(a, b);
  if (kind == Binary::mul) return {a.above * b.above, a.below * b.below};
  if (kind == Binary::sub) b = negated(b);
  return {a.above + b.above, a.below + b.below};
}

std::optional<Bend> combined(Binary::Kind kind, const Bend& a, const Bend& b) {
  const Bend& larger = a.slopes.size() >= b.slopes.size() ? a : b;
  if (a.slopes.size() > 1 && b.slopes.size() > 1 && a.shape != b.shape) return std::nullopt;
  Bend result = larger;
  for (size_t i = 0; i < result.slopes.size(); ++i)
    result.slopes[i] = combined(kind, a.slopes[i % a.slopes.size()], b.slopes[i % b.slopes.size()]);
  return result;
}

std::optional<Bend> clamped(std::optional<Bend> bend, ops::Clamp clamp) {
  if (!bend || clamp == ops::Clamp{}) return bend;
  if (clamp != kPositivePart && clamp != kNegativePart) return std::nullopt;
  return combined(clamp == kPositivePart ? Binary::max : Binary::min, *bend, {{}, {{0, 0}}});
}

bool joins_two_bends(const Node& node) {
  const auto* binary = node.as<Binary>();
  return binary != nullptr && (binary->kind == Binary::add || binary->kind == Binary::sub ||
                               binary->kind == Binary::max || binary->kind == Binary::min);
}

// The operand that varies, if the tensor is made for one reader by an operator that may keep it straight.
TensorId bent_operand(const Rewriter& graph, TensorId id) {
  const Node* node = graph.has_one_reader(id) && graph[id].type == DType::f32 ? graph.producer(id) : nullptr;
  if (node == nullptr) return kNoTensor;
  const auto* unary = node->as<ops::Unary>();
  const auto* binary = node->as<Binary>();
  const bool is_straight = node->is<ops::Clamp>() || joins_two_bends(*node) ||
                           (binary != nullptr && binary->kind == Binary::mul) ||
                           (unary != nullptr && (unary->kind == ops::Unary::neg || unary->kind == ops::Unary::abs));
  return is_straight ? node->inputs[binary != nullptr && graph[node->inputs[0]].constant ? 1 : 0] : kNoTensor;
}

TensorId unbent(const Rewriter& graph, TensorId id) {
  for (int step = 0; step < kLongestSpelling && bent_operand(graph, id) != kNoTensor; ++step)
    id = bent_operand(graph, id);
  return id;
}

std::optional<Bend> bend_of(const Rewriter& graph, const Node& node, TensorId x, int depth);

std::optional<Bend> bend_of_operand(const Rewriter& graph, TensorId id, TensorId x, int depth) {
  if (id == x) return Bend{};
  if (graph.scalar(id) == 0.0F) return Bend{{}, {{0, 0}}};
  if (depth == kLongestSpelling || bent_operand(graph, id) == kNoTensor) return std::nullopt;
  return bend_of(graph, *graph.producer(id), x, depth + 1);
}

std::optional<Bend> as_factors(const Tensor& tensor) {
  if (!tensor.constant || tensor.type != DType::f32 || tensor.count() == 0) return std::nullopt;
  Bend factors = {tensor.shape, {}};
  const float* values = tensor.constant->as<float>();
  for (Index i = 0; i < tensor.count(); ++i) {
    if (!std::isfinite(values[i])) return std::nullopt;
    factors.slopes.push_back({values[i], values[i]});
  }
  return factors;
}

std::optional<Bend> bend_of(const Rewriter& graph, const Node& node, TensorId x, int depth) {
  const auto* binary = node.as<Binary>();
  const bool scales = binary != nullptr && binary->kind == Binary::mul;
  const int first = scales && graph[node.inputs[0]].constant ? 1 : 0;
  std::optional<Bend> a = bend_of_operand(graph, node.inputs[first], x, depth);
  if (!a) return std::nullopt;
  if (const auto* clamp = node.as<ops::Clamp>()) return clamped(std::move(a), *clamp);
  if (const auto* unary = node.as<ops::Unary>()) {
    for (Slopes& slopes : a->slopes)
      slopes = unary->kind == ops::Unary::neg ? negated(slopes) : greater_of(slopes, negated(slopes));
    return a;
  }
  const TensorId other = node.inputs[1 - first];
  const std::optional<Bend> b = scales ? as_factors(graph[other]) : bend_of_operand(graph, other, x, depth);
  return b ? clamped(combined(binary->kind, *a, *b), binary->activation) : std::nullopt;
}

bool fuse_bend(Rewriter& graph, const Node& node) {
  if (!joins_two_bends(node) || graph[node.outputs[0]].type != DType::f32) return false;
  const TensorId x = unbent(graph, node.inputs[0]), output = node.outputs[0];
  if (unbent(graph, node.inputs[1]) != x || graph[x].type != DType::f32 || graph.shape(output) != graph.shape(x))
    return false;
  const std::optional<Bend> bend = bend_of(graph, node, x, 0);
  if (!bend) return false;
  std::vector<float> below;
  for (const Slopes& slopes : bend->slopes) {
    if (slopes.above != 1 || !std::isfinite(slopes.below)) return false;
    below.push_back(slopes.below);
  }
  const TensorId slope =
      graph.add({DType::f32, bend->shape, {}, Constant::copying(below.data(), DType::f32, bend->shape)});
  graph.emit({Binary{Binary::prelu}, {x, slope}, {output}});
  return true;
}

// Every spelling has such a node, and most models have none.
bool may_bend(const Node& node) {
  const auto* unary = node.as<ops::Unary>();
  const auto* binary = node.as<Binary>();
  return node.is<ops::Clamp>() || (unary != nullptr && unary->kind == ops::Unary::abs) ||
         (binary != nullptr && (binary->kind == Binary::max || binary->kind == Binary::min));
}

}  // namespace

void fuse_prelu(Graph& graph) {
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), may_bend)) rewrite(graph, fuse_bend);
}

}  // namespace slipstream::passes
