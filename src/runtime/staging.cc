#include "runtime/staging.h"

#include <algorithm>

#include "graph/shapes.h"
#include "runtime/folding.h"

namespace slipstream {
namespace {

// Whether the node's shape operands only say where to read, so that its result's shape is the same for all of their
// values, zeros included.
bool keeps_shape_for_all_values(const Graph& graph, const Node& node) {
  if (node.is<ops::CumulativeSum>()) return true;
  if (node.is<ops::Slice>() && node.has_input(2) && graph.input(node, 2).constant) {
    const std::vector<Index> sizes = graph.input(node, 2).constant->integers();
    return std::all_of(sizes.begin(), sizes.end(), [](Index size) { return size >= 0; });
  }
  const auto* slice = node.as<ops::StridedSlice>();
  if (slice != nullptr && node.has_input(3) && graph.input(node, 3).constant) {
    const std::vector<Index> strides = graph.input(node, 3).constant->integers();
    if (slice->ellipsis_mask != 0 || slice->new_axis_mask != 0 || slice->end_is_offset || strides.size() > kMaxRank) {
      return false;
    }
    const int all_axes = (1 << strides.size()) - 1;
    const int single_or_whole = slice->shrink_axis_mask | (slice->begin_mask & slice->end_mask);
    return (single_or_whole & all_axes) == all_axes &&
           std::all_of(strides.begin(), strides.end(), [](Index stride) { return stride == 1; });
  }
  return false;
}

// Such a node is cheap to plan, and often costs nothing beside the node that it follows.
bool only_passes_data_on(const Graph& graph, const Node& node) {
  return node.is<ops::Concat>() || node.is<ops::Reshape>() || node.is<ops::Squeeze>() || node.is<ops::ExpandDims>() ||
         (node.is<ops::Cast>() && graph.input(node).type == graph.output(node).type);
}

}  // namespace

// Odd stages hold the nodes that wait for data, even stages the rest.
Staging split_into_stages(const Graph& graph) {
  Staging staging{{{}}, std::vector<bool>(graph.tensors.size())};
  std::vector<size_t> stage_of_tensor(graph.tensors.size());
  std::vector<bool> from_shapes(graph.tensors.size());
  for (NodeId position = 0; position < std::ssize(graph.nodes); ++position) {
    const Node& node = graph.nodes[position];
    const size_t first_deciding = first_shape_operand(node);
    size_t stage = 0;
    bool waits = false, varies = false, folds = true;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const TensorId id = node.inputs[input];
      if (id == kNoTensor || graph[id].constant) continue;
      const bool awaited = input >= first_deciding && !from_shapes[id];
      stage = std::max(stage, stage_of_tensor[id] + (awaited ? 1 : 0));
      waits = waits || awaited;
      varies = varies || staging.varies[id];
      folds = folds && from_shapes[id];
    }
    folds = folds || reads_only_shape(node);
    if (waits) {
      stage |= 1;
    } else if (stage % 2 == 1 && !folds && !only_passes_data_on(graph, node)) {
      ++stage;
    }
    for (const TensorId id : node.outputs) {
      stage_of_tensor[id] = stage;
      from_shapes[id] = folds;
      staging.varies[id] = varies || (waits && !keeps_shape_for_all_values(graph, node));
    }
    staging.stages.resize(std::max(staging.stages.size(), stage + 1));
    staging.stages[stage].push_back(position);
  }
  const auto is_empty = [](const std::vector<NodeId>& nodes) { return nodes.empty(); };
  staging.stages.erase(std::remove_if(staging.stages.begin() + 1, staging.stages.end(), is_empty),
                       staging.stages.end());
  return staging;
}

std::vector<bool> inputs_that_decide_shapes(const Graph& stage) {
  std::vector<bool> decides(stage.tensors.size());
  for (auto node = stage.nodes.rbegin(); node != stage.nodes.rend(); ++node) {
    if (reads_only_shape(*node)) continue;
    const bool result_decides =
        std::any_of(node->outputs.begin(), node->outputs.end(), [&](TensorId id) -> bool { return decides[id]; });
    for (size_t input = result_decides ? 0 : first_shape_operand(*node); input < node->inputs.size(); ++input) {
      if (node->has_input(input)) decides[node->inputs[input]] = true;
    }
  }
  std::vector<bool> of_inputs;
  for (const TensorId id : stage.inputs) of_inputs.push_back(decides[id]);
  return of_inputs;
}

std::vector<Dims> predict_shapes(Graph graph, const Backends& backends) {
  for (Node& node : graph.nodes) {
    bool waits = false;
    for (size_t input = first_shape_operand(node); input < node.inputs.size(); ++input) {
      if (!node.has_input(input) || graph.input(node, input).constant) continue;
      Tensor zeros = graph.input(node, input);
      zeros.constant = Constant::owning(Buffer::zeroed(zeros.bytes()), zeros.type, zeros.shape);
      node.inputs[input] = graph.add(std::move(zeros));
      waits = true;
    }
    if (waits) {
      // The zeros must not reach the result's values, so what they select from must not look constant.
      Tensor source = graph.input(node);
      source.constant = nullptr;
      node.inputs[0] = graph.add(std::move(source));
    }
    specialize_and_fold(graph, node, backends);
  }
  std::vector<Dims> shapes;
  for (const TensorId id : graph.outputs) shapes.push_back(graph[id].shape);
  return shapes;
}

}  // namespace slipstream
