#include <algorithm>
#include <cmath>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

struct Bounded {
  TensorId input;
  ops::Clamp bounds;
};

std::optional<Bounded> as_clamp(const Rewriter& graph, const Node& node) {
  if (const auto* clamp = node.as<ops::Clamp>()) return Bounded{node.inputs[0], *clamp};
  const auto* binary = node.as<ops::Binary>();
  if (binary == nullptr || binary->activation != ops::Clamp{}) return std::nullopt;
  if (binary->kind != ops::Binary::min && binary->kind != ops::Binary::max) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const TensorId input = node.inputs[side], other = node.inputs[1 - side], output = node.outputs[0];
    const std::optional<float> limit = graph.scalar(other);
    if (!limit || std::isnan(*limit) || graph.shape(input) != graph.shape(output)) continue;
    if (!graph.same_encoding(input, output) || !graph.same_encoding(other, output)) continue;
    return Bounded{input, binary->kind == ops::Binary::max ? ops::Clamp{.min = *limit} : ops::Clamp{.max = *limit}};
  }
  return std::nullopt;
}

ops::Clamp* activation_of(Node& node) {
  if (auto* op = node.as<ops::Clamp>()) return op;
  if (auto* op = node.as<ops::Conv2D>()) return &op->activation;
  if (auto* op = node.as<ops::DepthwiseConv2D>()) return &op->activation;
  if (auto* op = node.as<ops::TransposeConv2D>()) return &op->activation;
  if (auto* op = node.as<ops::FullyConnected>()) return &op->activation;
  if (auto* op = node.as<ops::Pool>()) return &op->activation;
  auto* op = node.as<ops::Binary>();
  const bool has_activation =
      op != nullptr && (op->kind == ops::Binary::add || op->kind == ops::Binary::sub || op->kind == ops::Binary::mul);
  return has_activation ? &op->activation : nullptr;
}

bool fold_clamp(Rewriter& graph, const Node& node) {
  const auto clamp = as_clamp(graph, node);
  if (!clamp || !(clamp->bounds.min <= clamp->bounds.max)) return false;
  const TensorId input = clamp->input, output = node.outputs[0];
  // A change of quantisation is a rounding of its own.
  if (!graph.same_encoding(input, output) || (graph[input].type != DType::f32 && !graph[input].quantization)) {
    return false;
  }
  if (graph.producer(input) != nullptr && graph.has_one_reader(input)) {
    Node fused = *graph.producer(input);
    if (ops::Clamp* activation = activation_of(fused)) {
      const auto [min, max] = clamp->bounds;
      *activation = {std::clamp(activation->min, min, max), std::clamp(activation->max, min, max)};
      fused.outputs = {output};
      graph.emit(std::move(fused));
      return true;
    }
  }
  graph.emit({clamp->bounds, {input}, {output}});
  return true;
}

}  // namespace

void fold_clamps(Graph& graph) { rewrite_if_any<ops::Clamp, ops::Binary>(graph, fold_clamp); }

}  // namespace slipstream::passes
