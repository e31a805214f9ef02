#include <algorithm>
#include <numeric>

#include "graph/passes/channels.h"
#include "graph/passes/windows.h"

namespace slipstream::passes {
namespace {

bool is_one_pixel(const Dims& image) { return image[1] * image[2] == 1; }

// The node that made this image of a smaller one, if convolving that one instead pays.
const Node* enlargement_of(const Rewriter& graph, TensorId id) {
  constexpr Index kLeastChannels = 32;  // The result has to be enlarged and added.
  const Node* node = graph.producer(id);
  if (node == nullptr || !(node->is<ops::Resize>() || node->is<ops::Broadcast>() || node->is<ops::Tile>())) {
    return nullptr;
  }
  const Dims large = graph.shape(id), small = graph.shape(node->inputs[0]);
  if (small == Dims{large[0], 1, 1, large[3]}) return node;
  return node->is<ops::Resize>() && large[3] >= kLeastChannels && elements(large) >= 3 * elements(small) ? node
                                                                                                         : nullptr;
}

bool split_convolution(Rewriter& graph, const Node& node, const Remember& remember) {
  const auto* op = node.as<ops::Conv2D>();
  if (op == nullptr || !is_pointwise(op->window)) return false;
  const Tensor filter = graph[node.inputs[1]];
  const Node* concat = graph.made_by<ops::Concat>(node.inputs[0]);
  if (concat == nullptr || concat->as<ops::Concat>()->axis != 3) return false;
  if (!filter.constant || filter.type != DType::f32 || filter.shape[3] != graph[node.inputs[0]].shape[3]) return false;

  struct Part {
    const Node* enlargement;
    std::vector<Index> channels;
  };
  std::vector<Part> enlarged;
  std::vector<TensorId> others;
  std::vector<Index> other_channels;
  Index first = 0;
  for (const TensorId id : concat->inputs) {
    std::vector<Index> channels(graph[id].shape[3]);
    std::iota(channels.begin(), channels.end(), first);
    first += std::ssize(channels);
    if (const Node* enlargement = enlargement_of(graph, id)) {
      enlarged.push_back({enlargement, std::move(channels)});
    } else {
      others.push_back(id);
      other_channels.insert(other_channels.end(), channels.begin(), channels.end());
    }
  }
  if (enlarged.empty() || other_channels.empty() || graph[others[0]].constant) return false;
  if (others.size() > 1 && !graph.has_one_reader(node.inputs[0])) return false;

  const TensorId output = node.outputs[0];
  const auto convolve = [&](TensorId x, const std::vector<Index>& channels, TensorId bias) {
    Dims result = graph.shape(x);
    result[3] = filter.shape[0];
    const TensorId weights = take_channels(graph, node.inputs[1], 3, channels, remember);
    return graph.emit(ops::Conv2D{op->window}, {x, weights, bias}, output, result);
  };
  TensorId sum = kNoTensor;
  for (const auto& [enlargement, channels] : enlarged) {
    TensorId term = convolve(enlargement->inputs[0], channels, sum == kNoTensor ? node.inputs[2] : kNoTensor);
    if (!is_one_pixel(graph.shape(term))) term = graph.emit(enlargement->op, {term}, output, graph.shape(output));
    sum = sum == kNoTensor ? term
                           : graph.emit(ops::Binary{ops::Binary::add}, {sum, term}, output,
                                        broadcast(graph.shape(sum), graph.shape(term)));
  }
  Dims shape = graph.shape(node.inputs[0]);
  shape[3] = std::ssize(other_channels);
  const TensorId image = others.size() == 1 ? others[0] : graph.emit(concat->op, others, output, shape);
  const TensorId rest = convolve(image, other_channels, kNoTensor);
  graph.emit({ops::Binary{ops::Binary::add, op->activation}, {rest, sum}, {output}});
  return true;
}

}  // namespace

void split_enlarged_channels(Graph& graph, const Remember& remember) {
  rewrite_if_any<ops::Concat>(
      graph, [&](Rewriter& rewriter, const Node& node) { return split_convolution(rewriter, node, remember); });
}

}  // namespace slipstream::passes
