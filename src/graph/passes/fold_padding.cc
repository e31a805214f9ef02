#include <limits>

#include "graph/passes.h"
#include "graph/passes/axes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// A constant Pad, with its amounts restated for the axes of a later tensor.
struct FoundPad {
  const Node* node;
  Dims before, after;
  std::vector<const Node*> moves;  // The Transposes and Reshapes in between, in order.
};

std::optional<FoundPad> find_pad(const Rewriter& graph, TensorId id, int most_moves = 3) {
  const Node* node = graph.producer(id);
  if (node == nullptr || node->inputs.empty() || !node->has_input(0)) return std::nullopt;
  const TensorId input = node->inputs[0];
  if (!graph.same_encoding(input, id) || graph.count(input) == 0) return std::nullopt;
  if (const auto* pad = node->as<ops::Pad>()) {
    if (pad->mode != ops::Pad::constant || graph[input].constant) return std::nullopt;
    return FoundPad{node, pad->before, pad->after, {}};
  }
  const auto* transpose = node->as<ops::Transpose>();
  if (most_moves == 0 || (transpose == nullptr && !node->is<ops::Reshape>())) return std::nullopt;
  if (transpose != nullptr && !graph.has_one_reader(id)) return std::nullopt;
  auto found = find_pad(graph, input, most_moves - 1);
  const auto matches =
      transpose != nullptr ? inverse(transpose->permutation) : matching_axes(graph.shape(input), graph.shape(id));
  if (!found || !matches) return std::nullopt;
  // A padded axis is longer than 1, so it has a match.
  found->before = *carried_over(found->before, *matches, graph[id].shape.size(), 0);
  found->after = *carried_over(found->after, *matches, graph[id].shape.size(), 0);
  found->moves.push_back(node);
  return found;
}

// What `padded` would be without the Pad.
TensorId unpadded(Rewriter& graph, const FoundPad& pad) {
  TensorId value = pad.node->inputs[0];
  for (const Node* move : pad.moves) {
    if (const auto* transpose = move->as<ops::Transpose>()) {
      value = graph.transpose(value, transpose->permutation);
      continue;
    }
    const Dims padded = graph.shape(move->outputs[0]);
    const Dims matches = *matching_axes(graph.shape(move->inputs[0]), padded);
    value = graph.reshape(value, *carried_over(graph.shape(value), matches, padded.size(), 1));
  }
  return value;
}

std::optional<float> pad_value(const Rewriter& graph, const Node& pad) {
  if (!pad.has_input(1)) return 0.0F;
  return graph.same_encoding(pad.inputs[1], pad.outputs[0]) ? graph.scalar(pad.inputs[1]) : std::nullopt;
}

// No element of the tensor is less than this.
float lower_bound(const Rewriter& graph, TensorId id) {
  const Tensor& tensor = graph[id];
  if (tensor.quantization) {
    const Index lowest = integer_range(tensor.type).min - tensor.quantization.zero_point;
    return tensor.quantization.scale * static_cast<float>(lowest);
  }
  if (const Node* node = graph.producer(id)) {
    if (const auto* convolution = node->as<ops::Conv2D>()) return convolution->activation.min;
    if (const auto* binary = node->as<ops::Binary>()) return binary->activation.min;
    if (const auto* clamp = node->as<ops::Clamp>()) return clamp->min;
  }
  return -std::numeric_limits<float>::infinity();
}

ops::Window* window_of(Node& node) {
  if (auto* convolution = node.as<ops::Conv2D>()) return &convolution->window;
  if (auto* depthwise = node.as<ops::DepthwiseConv2D>()) return &depthwise->window;
  return &node.as<ops::Pool>()->window;
}

bool fold_pad(Rewriter& graph, const Node& node) {
  const auto pad = find_pad(graph, node.inputs[0]);
  if (!pad || pad->before.size() != 4) return false;
  if (pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] != 0) return false;
  const std::optional<float> value = pad_value(graph, *pad->node);
  if (!value || !(node.is<ops::Pool>() ? *value <= lower_bound(graph, pad->node->inputs[0]) : *value == 0))
    return false;

  Node folded = node;
  ops::Window& window = *window_of(folded);
  for (int axis = 0; axis < 2; ++axis) {
    window.before[axis] += pad->before[axis + 1];
    window.after[axis] += pad->after[axis + 1];
    // Every window still reaches the image.
    const Index reach = (window.size[axis] - 1) * window.dilation[axis];
    if (window.before[axis] > reach || window.after[axis] > reach) return false;
  }
  window.padding = ops::Padding::given;
  folded.inputs[0] = unpadded(graph, *pad);
  graph.emit(std::move(folded));
  return true;
}

bool fold_crop(Rewriter& graph, const Node& node) {
  const Node* producer = graph.made_only_for_reader_by<ops::TransposeConv2D>(node.inputs[0]);
  const ops::Slice& crop = *node.as<ops::Slice>();
  const TensorId output = node.outputs[0];
  if (producer == nullptr || crop.step != Dims::filled(4, 1) || graph.count(output) == 0) return false;
  const Dims whole = graph.shape(node.inputs[0]);
  if (crop.extent[0] != whole[0] || crop.extent[3] != whole[3] || !graph.same_encoding(node.inputs[0], output)) {
    return false;
  }
  ops::TransposeConv2D op = *producer->as<ops::TransposeConv2D>();
  for (int axis = 0; axis < 2; ++axis) {
    op.window.before[axis] += crop.begin[axis + 1];
    op.window.after[axis] += whole[axis + 1] - crop.begin[axis + 1] - crop.extent[axis + 1];
  }
  op.window.padding = ops::Padding::given;
  graph.replace(output, graph.emit(op, producer->inputs, output, crop.extent));
  return true;
}

}  // namespace

void fold_padding(Graph& graph) {
  rewrite_if_any<ops::Pad, ops::TransposeConv2D>(graph, [](Rewriter& rewriter, const Node& node) {
    if (node.is<ops::Slice>()) return fold_crop(rewriter, node);
    const auto* pool = node.as<ops::Pool>();
    const bool takes_padding =
        node.is<ops::Conv2D>() || node.is<ops::DepthwiseConv2D>() || (pool != nullptr && pool->kind == ops::Pool::max);
    return takes_padding && fold_pad(rewriter, node);
  });
}

}  // namespace slipstream::passes
