#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

ops::Window* convolution_window(Op& op) {
  if (auto* convolution = std::get_if<ops::Conv2D>(&op)) return &convolution->window;
  auto* depthwise = std::get_if<ops::DepthwiseConv2D>(&op);
  return depthwise != nullptr ? &depthwise->window : nullptr;
}

// A sequence [batch, time, channels] is convolved as an image whose other spatial axis has extent 1.
Dims as_image(Dims shape, int first_axis) {
  if (shape.size() == 3) shape.insert(2 - first_axis, 1);
  return shape;
}

bool fuse_phases(Rewriter& graph, const Node& node) {
  const auto* gather = node.as<ops::BatchToSpace>();
  if (gather == nullptr) return false;
  const TensorId phases = graph.before_reshapes(node.inputs[0]);
  const Node* convolution = graph.producer(phases);
  if (convolution == nullptr || !graph.has_one_reader(phases)) return false;
  Op op = convolution->op;
  ops::Window* window = convolution_window(op);
  if (window == nullptr) return false;
  // Dynamic-range quantisation finds a scale for each phase.
  if (graph[phases].type == DType::f32 && graph[convolution->inputs[1]].type != DType::f32) return false;
  const TensorId spread = graph.before_reshapes(convolution->inputs[0]);
  const Node* producer = graph.made_by<ops::SpaceToBatch>(spread);
  if (producer == nullptr) return false;
  const ops::SpaceToBatch& scatter = *producer->as<ops::SpaceToBatch>();
  const TensorId input = producer->inputs[0], output = node.outputs[0];
  const int axes = scatter.block.size();
  if (scatter.block != gather->block || axes < 1 || axes > 2 || graph[input].shape.size() != axes + 2) return false;
  if (!graph.same_encoding(input, spread) || !graph.same_encoding(phases, output)) return false;

  const int first_axis = axes == 1 && graph[convolution->inputs[0]].shape[1] == 1 ? 1 : 0;
  if (as_image(graph.shape(spread), first_axis) != graph.shape(convolution->inputs[0]) ||
      as_image(graph.shape(node.inputs[0]), first_axis) != graph.shape(phases)) {
    return false;
  }
  for (int i = 0; i < axes; ++i) {
    const int axis = first_axis + i;
    const Index block = scatter.block[i];
    window->dilation[axis] *= block;
    window->before[axis] = window->before[axis] * block + scatter.before[i] - gather->before[i];
    window->after[axis] = window->after[axis] * block + scatter.after[i] - gather->after[i];
    const Index reach = (window->size[axis] - 1) * window->dilation[axis];
    if (window->stride[axis] != 1 || std::min(window->before[axis], window->after[axis]) < 0 ||
        std::max(window->before[axis], window->after[axis]) > reach) {
      return false;
    }
  }
  window->padding = ops::Padding::given;
  std::vector<TensorId> inputs = convolution->inputs;
  inputs[0] = graph.reshape(input, as_image(graph.shape(input), first_axis));
  graph.replace(output, graph.emit(op, std::move(inputs), output, as_image(graph.shape(output), first_axis)));
  return true;
}

}  // namespace

void fuse_dilation(Graph& graph) { rewrite_if_any<ops::BatchToSpace>(graph, fuse_phases); }

}  // namespace slipstream::passes
