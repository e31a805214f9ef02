#include "graph/passes/channels.h"

namespace slipstream::passes {
namespace {

// A dynamic-range layer is left alone: its scale depends on all channels of its input.
bool may_narrow(const Rewriter& graph, const Node& node) {
  return has_plain_weights(graph, node) &&
         (graph[node.inputs[0]].type == DType::f32) == (graph[node.inputs[1]].type == DType::f32);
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
  if (!reader.is<ops::Conv2D>() || !may_narrow(graph, reader)) return false;
  const Node* depthwise = graph.made_only_for_reader_by<ops::DepthwiseConv2D>(reader.inputs[0]);
  const Node* maker =
      graph.made_only_for_reader_by<ops::Conv2D>((depthwise != nullptr ? *depthwise : reader).inputs[0]);
  if (maker == nullptr || !may_narrow(graph, *maker) || (depthwise != nullptr && !may_narrow(graph, *depthwise))) {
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
