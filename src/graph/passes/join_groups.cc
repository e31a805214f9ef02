// Converters that avoid grouped convolutions write one convolution for each group, even for a depthwise layer.
#include <cstring>

#include "graph/passes/channels.h"

namespace slipstream::passes {
namespace {

bool are_stored_alike(const Tensor& a, const Tensor& b) {
  return a.type == b.type && a.shape == b.shape && a.constant->stored().type == b.constant->stored().type;
}

// Each output can keep a scale of its own. A dynamic-range layer cannot join: it scales its input by itself.
bool has_weights_to_join(const Rewriter& graph, const Node& node) {
  if (!has_plain_weights(graph, node)) return false;
  const Tensor &input = graph[node.inputs[0]], &filter = graph[node.inputs[1]];
  const DType stored = filter.constant->stored().type;
  if (input.type == DType::f32) return filter.type == DType::f32 && (stored == DType::f32 || stored == DType::f16);
  const VaryingScales* varying = filter.quantization.varying.get();
  return input.type != DType::u8 && filter.type == DType::i8 && filter.quantization.zero_point_at(0) == 0 &&
         (varying == nullptr || varying->axis == 0);
}

bool convolve_alike(const Rewriter& graph, const Node& a, const Node& b) {
  const auto &first = *a.as<ops::Conv2D>(), &second = *b.as<ops::Conv2D>();
  return first.window == second.window && first.activation == second.activation && a.has_input(2) == b.has_input(2) &&
         are_stored_alike(graph[a.inputs[1]], graph[b.inputs[1]]) &&
         (!a.has_input(2) || are_stored_alike(graph[a.inputs[2]], graph[b.inputs[2]]));
}

// One operand of all the convolutions, along its first axis.
TensorId join_operands(Rewriter& graph, const std::vector<const Node*>& groups, int position) {
  if (!groups[0]->has_input(position)) return kNoTensor;
  Tensor joined = graph[groups[0]->inputs[position]];
  const DType type = kept_values(joined).type;
  const Index outputs = joined.shape[0], bytes = byte_size(type, joined.count());
  joined.shape[0] *= std::ssize(groups);
  Buffer values(bytes * std::ssize(groups));
  VaryingScales scales;
  for (Index group = 0; group < std::ssize(groups); ++group) {
    const Tensor& part = graph[groups[group]->inputs[position]];
    std::memcpy(values.data() + group * bytes, kept_values(part).data, bytes);
    for (Index i = 0; i < outputs; ++i) scales.scales.push_back(part.quantization.scale_at(i));
  }
  if (joined.quantization) joined.quantization.varying = std::make_shared<VaryingScales>(std::move(scales));
  joined.constant = constant_from(std::move(values), type, joined.type, joined.shape);
  return graph.add(std::move(joined));
}

bool join(Rewriter& graph, const Node& concat) {
  if (!concat.is<ops::Concat>() || concat.as<ops::Concat>()->axis != 3 || concat.inputs.size() < 2) return false;
  const TensorId output = concat.outputs[0];
  const Node* split = nullptr;
  std::vector<const Node*> groups;
  for (const TensorId part : concat.inputs) {
    const Node* group = graph.made_only_for_reader_by<ops::Conv2D>(part);
    if (group == nullptr || !graph.same_encoding(part, output) || !has_weights_to_join(graph, *group)) return false;
    if (groups.empty()) split = graph.made_by<ops::Split>(group->inputs[0]);
    if (split == nullptr || split->as<ops::Split>()->axis != 3 || split->outputs.size() != concat.inputs.size() ||
        group->inputs[0] != split->outputs[groups.size()] || !graph.same_encoding(group->inputs[0], split->inputs[0])) {
      return false;
    }
    groups.push_back(group);
    if (!convolve_alike(graph, *groups[0], *group)) return false;
  }
  const TensorId filter = join_operands(graph, groups, 1), bias = join_operands(graph, groups, 2);
  graph.emit({groups[0]->op, {split->inputs[0], filter, bias}, {output}});
  return true;
}

}  // namespace

void join_groups(Graph& graph) { rewrite_if_any<ops::Split>(graph, join); }

}  // namespace slipstream::passes
