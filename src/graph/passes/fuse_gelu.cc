// Converters order the products and sums of 0.5 x (1 + tanh(c x + d x^3)) in many ways, so each tensor is followed as a
// polynomial until it is that one.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

using Cubic = std::array<double, 4>;  // From the constant term up.

// plain(x) + gated(x) t, where t is the hyperbolic tangent of GELU. A number has no x.
struct GeluPart {
  TensorId x;
  Cubic plain, gated = {};
};

bool is_close(const Cubic& a, const Cubic& b) {
  return std::equal(a.begin(), a.end(), b.begin(), [](double p, double q) { return std::abs(p - q) <= 2e-7 * q; });
}

// False if the product is no cubic.
bool add_product(Cubic& sum, const Cubic& a, const Cubic& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= sum.size()) return false;
      sum[i + j] += a[i] * b[j];
    }
  }
  return true;
}

std::optional<GeluPart> combine_parts(ops::Binary::Kind kind, const GeluPart& a, const GeluPart& b) {
  if (a.x != b.x && a.x != kNoTensor && b.x != kNoTensor) return std::nullopt;
  GeluPart result{a.x != kNoTensor ? a.x : b.x, {}};
  if (kind == ops::Binary::pow) {
    if (a.plain != Cubic{0, 1} || a.gated != Cubic{} || b.x != kNoTensor || b.plain != Cubic{3}) return std::nullopt;
    return GeluPart{a.x, {0, 0, 0, 1}};
  }
  if (kind == ops::Binary::add) {
    for (const GeluPart* term : {&a, &b}) {
      add_product(result.plain, term->plain, {1});
      add_product(result.gated, term->gated, {1});
    }
    return result;
  }
  const bool fits = kind == ops::Binary::mul && (a.gated == Cubic{} || b.gated == Cubic{}) &&
                    add_product(result.plain, a.plain, b.plain) && add_product(result.gated, a.plain, b.gated) &&
                    add_product(result.gated, a.gated, b.plain);
  return fits ? std::optional(result) : std::nullopt;
}

class GeluMatcher {
 public:
  bool operator()(Rewriter& graph, const Node& node) {
    if (node.outputs.size() != 1 || graph[node.outputs[0]].type != DType::f32) return false;
    const std::optional<GeluPart> part = part_made_by(graph, node);
    if (!part || part->x == kNoTensor || graph.shape(part->x) != graph.shape(node.outputs[0])) return false;
    if (!is_close(part->plain, {0, 0.5}) || !is_close(part->gated, {0, 0.5})) {
      parts_.emplace(node.outputs[0], *part);
      return false;
    }
    graph.emit({ops::Unary{ops::Unary::gelu_tanh}, {part->x}, node.outputs});
    return true;
  }

 private:
  GeluPart part_of_tensor(const Rewriter& graph, TensorId id) const {
    if (const std::optional<float> number = graph.scalar(id)) return {kNoTensor, {*number}};
    const auto found = parts_.find(id);
    return found != parts_.end() ? found->second : GeluPart{id, {0, 1}};
  }

  std::optional<GeluPart> part_made_by(const Rewriter& graph, const Node& node) const {
    if (const auto* binary = node.as<ops::Binary>(); binary != nullptr && binary->activation == ops::Clamp{})
      return combine_parts(binary->kind, part_of_tensor(graph, node.inputs[0]), part_of_tensor(graph, node.inputs[1]));
    const auto* unary = node.as<ops::Unary>();
    if (unary == nullptr || unary->kind != ops::Unary::tanh) return std::nullopt;
    constexpr double kSlope = 0.7978845608028654;
    const GeluPart inner = part_of_tensor(graph, node.inputs[0]);
    if (inner.gated != Cubic{} || !is_close(inner.plain, {0, kSlope, 0, kSlope * 0.044715})) return std::nullopt;
    return GeluPart{inner.x, {}, {1}};
  }

  std::unordered_map<TensorId, GeluPart> parts_;
};

}  // namespace

void fuse_gelu(Graph& graph) {
  const auto is_tanh = [](const Node& node) {
    return node.is<ops::Unary>() && node.as<ops::Unary>()->kind == ops::Unary::tanh;
  };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_tanh)) rewrite(graph, GeluMatcher());
}

}  // namespace slipstream::passes
