#include <algorithm>

#include "base/error.h"
#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// A pixel of the small image lies under two neighbouring taps of each axis, so it meets their sum.
ConstantPtr summed_taps(const Tensor& filter, const Dims& shape) {
  const Index inputs = shape[3];
  Buffer sums = Buffer::zeroed(byte_size(DType::f32, elements(shape)));
  std::vector<float> tap(inputs);
  for (Index position = 0; position < shape[0] * 9; ++position) {
    const Index output = position / 9, y = position / 3 % 3, x = position % 3;
    widen_to_float(filter.constant->stored(), position * inputs, inputs, tap.data());
    for (const Index row : {2 - y, 3 - y}) {
      for (const Index column : {2 - x, 3 - x}) {
        float* sum = sums.as<float>() + ((output * 4 + row) * 4 + column) * inputs;
        for (Index i = 0; i < inputs; ++i) sum[i] += tap[i];
      }
    }
  }
  return Constant::owning(std::move(sums), DType::f32, shape);
}

// Wide layers run in Winograd's tiles either way: of 4x4 results, or of 5x5 for each of four phases.
bool gains_by_folding(const Dims& small, Index outputs) {
  const Index plain_tiles = ceil_div(small[1], 2) * ceil_div(small[2], 2);
  return std::min(small[3], outputs) < 32 || 40 * ceil_div(small[1], 5) * ceil_div(small[2], 5) <= 9 * plain_tiles;
}

bool fold_resize(Rewriter& graph, const Node& node, const Remember& remember) {
  const auto* op = node.as<ops::Conv2D>();
  const Node* resize = op != nullptr ? graph.made_only_for_reader_by<ops::Resize>(node.inputs[0]) : nullptr;
  if (resize == nullptr || resize->as<ops::Resize>()->kind != ops::Resize::nearest ||
      resize->as<ops::Resize>()->align_corners)
    return false;
  const Tensor filter = graph[node.inputs[1]];
  const Dims small = graph.shape(resize->inputs[0]), large = graph.shape(node.outputs[0]);
  if (!filter.constant || filter.type != DType::f32 || filter.shape != Dims{large[3], 3, 3, small[3]}) return false;
  if (node.has_input(2) && !graph[node.inputs[2]].constant) return false;
  if (!gains_by_folding(small, large[3])) return false;
  ops::Window window = op->window;
  for (const int axis : {0, 1}) {
    if (window.stride[axis] != 1 || window.dilation[axis] != 1 || window.before[axis] != 1) return false;
    if (large[axis + 1] != 2 * small[axis + 1] || graph[node.inputs[0]].shape[axis + 1] != large[axis + 1])
      return false;
    window.size[axis] = 4;
    window.stride[axis] = 2;
  }
  const Dims shape = {large[3], 4, 4, small[3]};
  const ConstantPtr sums =
      remember(filter.constant, text("doubled ", shape), [&] { return summed_taps(filter, shape); });
  const TensorId weights = graph.add({DType::f32, shape, {}, sums});
  graph.emit(
      {ops::TransposeConv2D{window, op->activation}, {resize->inputs[0], weights, node.inputs[2]}, node.outputs});
  return true;
}

}  // namespace

void fold_doubling(Graph& graph, const Remember& remember) {
  rewrite_if_any<ops::Resize>(
      graph, [&](Rewriter& rewriter, const Node& node) { return fold_resize(rewriter, node, remember); });
}

}  // namespace slipstream::passes
