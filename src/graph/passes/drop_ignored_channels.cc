#include "graph/passes/channels.h"

namespace slipstream::passes {
namespace {

bool is_plain_constant(const Tensor& tensor) {
  const VaryingScales* varying = tensor.quantization.varying.get();
  return tensor.constant && tensor.count() > 0 && tensor.type != DType::i4 &&
         (varying == nullptr || (varying->block_size == 0 && varying->zero_points.empty()));
}

// A dynamic-range layer is left alone: its scale depends on all channels of its input.
bool has_plain_weights(const Rewriter& graph, const Node& node) {
  const Tensor &input = graph[node.inputs[0]], &filter = graph[node.inputs[1]];
  if (node.has_input(2) && (!is_plain_constant(graph[node.inputs[2]]) || graph.shape(node.inputs[2]).size() != 1))
    return false;
  return is_plain_constant(filter) && input.shape.size() == 4 && filter.shape[3] == input.shape[3] &&
         (input.type == DType::f32) == (filter.type == DType::f32);
}

// The input channels to keep: those that a weight reads, and enough others to fill whole vectors. Nothing unless that
// saves a tenth, which the first rows of most filters already rule out.
std::vector<Index> channels_to_keep(const Tensor& filter) {
  constexpr Index kMultiple = 8;
  const Index channels = filter.shape[3], most = (channels - ceil_div(channels, 10)) / kMultiple * kMultiple;
  Constant::Stored stored = filter.constant->stored();
  if (filter.type != DType::f32) stored.quantization = {1, filter.quantization.zero_point_at(0)};
  std::vector<float> row(channels);
  std::vector<bool> is_read(channels);
  Index read = 0;
  for (Index first = 0; first < filter.count() && read <= most; first += channels) {
    widen_to_float(stored, first, channels, row.data());
    for (Index channel = 0; channel < channels; ++channel) {
      if (row[channel] == 0 || is_read[channel]) continue;
      is_read[channel] = true;
      ++read;
    }
  }
  std::vector<Index> kept;
  if (read == 0 || read > most) return kept;
  for (Index channel = 0, spare = round_up(read, kMultiple) - read; channel < channels; ++channel) {
    if (is_read[channel] || spare-- > 0) kept.push_back(channel);
  }
  return kept;
}

bool narrow(Rewriter& graph, const Node& reader, const Remember& remember) {
  if (!reader.is<ops::Conv2D>() || !has_plain_weights(graph, reader)) return false;
  const Node* depthwise = graph.made_only_for_reader_by<ops::DepthwiseConv2D>(reader.inputs[0]);
  const Node* maker =
      graph.made_only_for_reader_by<ops::Conv2D>((depthwise != nullptr ? *depthwise : reader).inputs[0]);
  if (maker == nullptr || !has_plain_weights(graph, *maker) ||
      (depthwise != nullptr && !has_plain_weights(graph, *depthwise))) {
    return false;
  }
  const std::vector<Index> kept = channels_to_keep(graph[reader.inputs[1]]);
  if (kept.empty()) return false;

  const auto take = [&](TensorId id, int axis) { return take_channels(graph, id, axis, kept, remember); };
  const auto make_kept = [&](const Node& node, TensorId input, int filter_axis) {
    Dims shape = graph.shape(node.outputs[0]);
    shape[3] = std::ssize(kept);
    const TensorId filter = take(node.inputs[1], filter_axis),
                   bias = node.has_input(2) ? take(node.inputs[2], 0) : kNoTensor;
    return graph.emit(node.op, {input, filter, bias}, node.outputs[0], shape);
  };
  Node narrowed = reader;
  narrowed.inputs[0] = make_kept(*maker, maker->inputs[0], 0);
  if (depthwise != nullptr) narrowed.inputs[0] = make_kept(*depthwise, narrowed.inputs[0], 3);
  narrowed.inputs[1] = take(reader.inputs[1], 3);
  graph.emit(std::move(narrowed));
  return true;
}

}  // namespace

void drop_ignored_channels(Graph& graph, const Remember& remember) {
  rewrite_if_any<ops::Conv2D>(graph,
                              [&](Rewriter& rewriter, const Node& node) { return narrow(rewriter, node, remember); });
}

}  // namespace slipstream::passes
