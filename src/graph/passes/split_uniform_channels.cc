#include <numeric>
#include <utility>

#include "graph/passes/channels.h"
#include "graph/passes/windows.h"

namespace slipstream::passes {
namespace {

// The 1x1 image that was spread to make this one, or kNoTensor.
TensorId single_pixel_behind(const Rewriter& graph, TensorId id) {
  const Node* node = graph.producer(id);
  if (node == nullptr || !(node->is<ops::Resize>() || node->is<ops::Broadcast>() || node->is<ops::Tile>())) {
    return kNoTensor;
  }
  const Dims image = graph.shape(id);
  return graph.shape(node->inputs[0]) == Dims{image[0], 1, 1, image[3]} ? node->inputs[0] : kNoTensor;
}

bool split_convolution(Rewriter& graph, const Node& node, const Remember& remember) {
  const auto* op = node.as<ops::Conv2D>();
  if (op == nullptr || !is_pointwise(op->window)) return false;
  const Tensor filter = graph[node.inputs[1]];
  const Node* concat = graph.made_only_for_reader_by<ops::Concat>(node.inputs[0]);
  if (concat == nullptr || concat->as<ops::Concat>()->axis != 3 || concat->inputs.size() < 2) return false;
  if (!filter.constant || filter.type != DType::f32 || filter.shape[3] != graph[node.inputs[0]].shape[3]) return false;

  // With the uniform part at either end, the others' weights are one range.
  const bool is_first = single_pixel_behind(graph, concat->inputs.front()) != kNoTensor;
  const TensorId pixel = single_pixel_behind(graph, is_first ? concat->inputs.front() : concat->inputs.back());
  if (pixel == kNoTensor) return false;
  std::vector<TensorId> others = concat->inputs;
  others.erase(is_first ? others.begin() : others.end() - 1);
  const TensorId output = node.outputs[0];
  const Index uniform = graph[pixel].shape[3];
  Dims shape = graph.shape(node.inputs[0]);
  shape[3] -= uniform;
  if (shape[3] == 0 || graph[others[0]].constant) return false;

  const auto convolve = [&](TensorId x, Index first, TensorId bias) {
    Dims result = graph.shape(x);
    std::vector<Index> channels(std::exchange(result[3], filter.shape[0]));
    std::iota(channels.begin(), channels.end(), first);
    const TensorId weights = take_channels(graph, node.inputs[1], 3, channels, remember);
    return graph.emit(ops::Conv2D{op->window}, {x, weights, bias}, output, result);
  };
  const TensorId offsets = convolve(pixel, is_first ? 0 : shape[3], node.inputs[2]);
  const TensorId image = others.size() == 1 ? others[0] : graph.emit(concat->op, others, output, shape);
  const TensorId varying = convolve(image, is_first ? uniform : 0, kNoTensor);
  graph.emit({ops::Binary{ops::Binary::add, op->activation}, {varying, offsets}, {output}});
  return true;
}

}  // namespace

void split_uniform_channels(Graph& graph, const Remember& remember) {
  rewrite_if_any<ops::Concat>(
      graph, [&](Rewriter& rewriter, const Node& node) { return split_convolution(rewriter, node, remember); });
}

}  // namespace slipstream::passes
