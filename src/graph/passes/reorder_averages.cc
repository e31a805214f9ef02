// Averaging pixels commutes with mixing channels, so whichever of the two shrinks the image can go first.
#include <algorithm>
#include <utility>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/windows.h"

namespace slipstream::passes {
namespace {

// With fewer, a convolution costs little more than the pool.
constexpr Index kLeastChannels = 16;

bool mixes_float_channels(const Rewriter& graph, const Node& node) {
  const auto* convolution = node.as<ops::Conv2D>();
  return convolution != nullptr && is_pointwise(convolution->window) && graph[node.inputs[0]].type == DType::f32 &&
         graph[node.inputs[1]].type == DType::f32 && graph[node.outputs[0]].type == DType::f32;
}

bool averages_pixels(const Rewriter& graph, const Node& node) {
  const auto* pool = node.as<ops::Pool>();
  return pool != nullptr && pool->kind == ops::Pool::average && graph.shape(node.inputs[0]).size() == 4;
}

bool surrounds_with_zeros(const Node& node) {
  const auto* pad = node.as<ops::Pad>();
  return pad != nullptr && pad->mode == ops::Pad::constant && !node.has_input(1) && pad->before[3] + pad->after[3] == 0;
}

Dims with_channels(Dims shape, Index channels) {
  shape[3] = channels;
  return shape;
}

// An average leaves out padding, so it keeps the bias as it is.
bool pool_first(Rewriter& graph, const Node& pool) {
  const Node* mix = graph.made_only_for_reader_by<ops::Conv2D>(pool.inputs[0]);
  if (mix == nullptr || !mixes_float_channels(graph, *mix) || mix->as<ops::Conv2D>()->activation != ops::Clamp{})
    return false;
  const TensorId output = pool.outputs[0];
  const Dims from = graph.shape(mix->inputs[0]), to = graph.shape(output);
  if (to[3] < kLeastChannels || 2 * to[1] * to[2] > from[1] * from[2]) return false;

  ops::Pool average = *pool.as<ops::Pool>();
  ops::Conv2D convolution = *mix->as<ops::Conv2D>();
  std::swap(average.activation, convolution.activation);
  std::vector<TensorId> inputs = mix->inputs;
  inputs[0] = graph.emit(average, {inputs[0]}, output, with_channels(to, from[3]));
  graph.replace(output, graph.emit(convolution, std::move(inputs), output, to));
  return true;
}

// Zeros around the image must stay zeros, so the bias comes last.
bool mix_first(Rewriter& graph, const Node& mix) {
  const Node* pool = graph.made_only_for_reader_by<ops::Pool>(mix.inputs[0]);
  if (pool == nullptr || !averages_pixels(graph, *pool) || pool->as<ops::Pool>()->activation != ops::Clamp{})
    return false;
  const Node* pad = graph.made_only_for_reader_by<ops::Pad>(pool->inputs[0]);
  if (pad != nullptr && !surrounds_with_zeros(*pad)) pad = nullptr;
  const TensorId source = (pad != nullptr ? pad : pool)->inputs[0], output = mix.outputs[0];
  const Dims from = graph.shape(source), to = graph.shape(output);
  if (from[3] < std::max(kLeastChannels, 2 * to[3]) || from[1] * from[2] > to[1] * to[2]) return false;

  ops::Conv2D convolution = *mix.as<ops::Conv2D>();
  const ops::Clamp activation = std::exchange(convolution.activation, {});
  TensorId value = graph.emit(convolution, {source, mix.inputs[1], kNoTensor}, output, with_channels(from, to[3]));
  if (pad != nullptr) value = graph.emit(pad->op, {value}, output, with_channels(graph.shape(pad->outputs[0]), to[3]));
  value = graph.emit(pool->op, {value}, output, to);
  if (mix.has_input(2)) value = graph.emit(ops::Binary{ops::Binary::add}, {value, mix.inputs[2]}, output, to);
  if (activation != ops::Clamp{}) value = graph.emit(activation, {value}, output, to);
  graph.replace(output, value);
  return true;
}

bool reorder(Rewriter& graph, const Node& node) {
  if (averages_pixels(graph, node)) return pool_first(graph, node);
  return mixes_float_channels(graph, node) && mix_first(graph, node);
}

}  // namespace

void reorder_averages(Graph& graph) { rewrite_if_any<ops::Pool>(graph, reorder); }

}  // namespace slipstream::passes
