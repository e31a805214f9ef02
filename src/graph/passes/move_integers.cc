#include <algorithm>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

bool is_narrow_quantized(const Tensor& tensor) {
  const bool narrow = tensor.type == DType::i8 || tensor.type == DType::u8 || tensor.type == DType::i16;
  return narrow && tensor.quantization && !tensor.quantization.varying;
}

// Whether each result is an element of the first input, or zero.
bool only_moves(const Node& node) {
  if (const auto* resize = node.as<ops::Resize>()) return resize->kind == ops::Resize::nearest;
  if (node.is<ops::Pad>()) return !node.has_input(1);
  return node.is<ops::Reshape>() || node.is<ops::Transpose>() || node.is<ops::Slice>() || node.is<ops::Tile>() ||
         node.is<ops::Broadcast>() || node.is<ops::DepthToSpace>() || node.is<ops::SpaceToDepth>();
}

bool move_before_quantizing(Rewriter& graph, const Node& quantize) {
  if (!quantize.is<ops::Convert>()) return false;
  const TensorId output = quantize.outputs[0];
  TensorId real = quantize.inputs[0];
  if (graph[real].type != DType::f32 || !is_narrow_quantized(graph[output])) return false;

  std::vector<const Node*> moves;  // The last first.
  while (graph.has_one_reader(real) && graph.producer(real) != nullptr && only_moves(*graph.producer(real))) {
    moves.push_back(graph.producer(real));
    real = moves.back()->inputs[0];
  }
  const Node* dequantize = graph.made_by<ops::Convert>(real);
  if (dequantize == nullptr || !is_narrow_quantized(graph[dequantize->inputs[0]])) return false;

  TensorId value = dequantize->inputs[0];
  if (!graph.same_encoding(value, output)) {
    if (moves.empty()) return false;
    value = graph.emit(ops::Convert{}, {real}, output, graph.shape(real));
  }
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    std::vector<TensorId> inputs = (*move)->inputs;
    inputs[0] = value;
    value = graph.emit((*move)->op, std::move(inputs), output, graph.shape((*move)->outputs[0]));
  }
  graph.replace(output, value);
  return true;
}

// Parts that lie end to end can be quantised straight into their places, and are then not copied as floats first.
bool quantize_before_joining(Rewriter& graph, const Node& quantize) {
  constexpr size_t kMostParts = 4;  // Each may become a step.
  if (!quantize.is<ops::Convert>()) return false;
  const TensorId real = quantize.inputs[0], output = quantize.outputs[0];
  if (graph[real].type != DType::f32 || !is_narrow_quantized(graph[output])) return false;
  const Node* concat = graph.made_only_for_reader_by<ops::Concat>(real);
  if (concat == nullptr || concat->inputs.size() > kMostParts) return false;
  const auto is_computed = [&](TensorId part) { return !graph[part].constant && graph.count(part) > 0; };
  if (elements(graph.shape(real), 0, concat->as<ops::Concat>()->axis) != 1 ||
      !std::all_of(concat->inputs.begin(), concat->inputs.end(), is_computed)) {
    return false;
  }

  std::vector<TensorId> parts;
  for (const TensorId part : concat->inputs) {
    const Node* dequantize = graph.made_by<ops::Convert>(part);
    const bool was_so = dequantize != nullptr && graph.same_encoding(dequantize->inputs[0], output);
    parts.push_back(was_so ? dequantize->inputs[0] : graph.emit(quantize.op, {part}, output, graph.shape(part)));
  }
  graph.replace(output, graph.emit(concat->op, std::move(parts), output, graph.shape(real)));
  return true;
}

// Dequantising keeps the order of numbers, unless its scale makes some of them zero or infinite.
bool reduce_before_dequantizing(Rewriter& graph, const Node& node) {
  const auto* reduce = node.as<ops::Reduce>();
  const bool finds_extremes =
      reduce != nullptr && (reduce->kind == ops::Reduce::min || reduce->kind == ops::Reduce::max);
  if (!finds_extremes && !node.is<ops::ArgReduce>()) return false;
  const Node* dequantize = graph.made_by<ops::Convert>(node.inputs[0]);
  if (dequantize == nullptr || graph[node.inputs[0]].type != DType::f32) return false;
  const TensorId bytes = dequantize->inputs[0];
  const float scale = graph[bytes].quantization.scale;
  if (!is_narrow_quantized(graph[bytes]) || graph[bytes].type == DType::i16 || graph.count(bytes) == 0 ||
      !(scale > 0x1p-100F && scale < 0x1p100F))
    return false;
  const TensorId operand = finds_extremes ? graph.emit(node.op, {bytes}, bytes, graph.shape(node.outputs[0])) : bytes;
  graph.emit({finds_extremes ? dequantize->op : node.op, {operand}, node.outputs});
  return true;
}

}  // namespace

void move_integers(Graph& graph) {
  rewrite_if_any<ops::Convert>(graph, [](Rewriter& rewriter, const Node& node) {
    return move_before_quantizing(rewriter, node) || quantize_before_joining(rewriter, node) ||
           reduce_before_dequantizing(rewriter, node);
  });
}

}  // namespace slipstream::passes
