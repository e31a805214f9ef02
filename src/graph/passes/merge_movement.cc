#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// Moves the slice from `input` to what that was made from. False if it has to stay.
bool look_past_producer(const Rewriter& graph, ops::Slice& slice, TensorId& input) {
  if (const Node* producer = graph.made_by<ops::Slice>(input)) {
    const ops::Slice& first = *producer->as<ops::Slice>();
    if (first.extent != graph.shape(input)) return false;
    for (int axis = 0; axis < slice.begin.size(); ++axis) {
      slice.begin[axis] = first.begin[axis] + slice.begin[axis] * first.step[axis];
      slice.step[axis] = slice.extent[axis] > 1 ? slice.step[axis] * first.step[axis] : 1;
    }
    input = producer->inputs[0];
    return true;
  }
  const Node* concat = graph.made_by<ops::Concat>(input);
  if (concat == nullptr) return false;
  const int axis = concat->as<ops::Concat>()->axis;
  const Index span = (slice.extent[axis] - 1) * slice.step[axis];
  Index begin = slice.begin[axis];
  for (const TensorId part : concat->inputs) {
    const Index extent = graph[part].shape[axis];
    if (begin < extent) {
      if (begin + span < 0 || begin + span >= extent) return false;
      if (graph[part].constant || !graph.same_encoding(part, input)) return false;
      slice.begin[axis] = begin;
      input = part;
      return true;
    }
    begin -= extent;
  }
  return false;
}

bool merge_slice(Rewriter& graph, const Node& node) {
  ops::Slice slice = *node.as<ops::Slice>();
  TensorId input = node.inputs[0];
  if (graph.count(node.outputs[0]) == 0) return false;
  while (look_past_producer(graph, slice, input)) {
  }
  if (input == node.inputs[0]) return false;
  if (slice.extent == graph.shape(input) && slice.step == Dims::filled(slice.step.size(), 1)) {
    graph.replace(node.outputs[0], input);
  } else {
    graph.emit({slice, {input}, node.outputs});
  }
  return true;
}

bool merge_pad(Rewriter& graph, const Node& node) {
  const Node* producer = graph.made_only_for_reader_by<ops::Pad>(node.inputs[0]);
  if (producer == nullptr || node.has_input(1) || producer->has_input(1)) return false;
  ops::Pad pad = *node.as<ops::Pad>();
  const ops::Pad& first = *producer->as<ops::Pad>();
  if (pad.mode != ops::Pad::constant || first.mode != ops::Pad::constant) return false;
  if (!graph.same_encoding(node.inputs[0], node.outputs[0])) return false;
  for (int axis = 0; axis < pad.before.size(); ++axis) {
    pad.before[axis] += first.before[axis];
    pad.after[axis] += first.after[axis];
  }
  graph.emit({pad, producer->inputs, node.outputs});
  return true;
}

bool merge_concat(Rewriter& graph, const Node& node) {
  constexpr size_t kMostParts = 64;  // Keeps a long chain of Concats from taking quadratic time.
  std::vector<TensorId> parts;
  for (const TensorId input : node.inputs) {
    const Node* inner = graph.made_only_for_reader_by<ops::Concat>(input);
    if (inner != nullptr && inner->as<ops::Concat>()->axis == node.as<ops::Concat>()->axis &&
        inner->inputs.size() < kMostParts && graph.same_encoding(input, node.outputs[0])) {
      parts.insert(parts.end(), inner->inputs.begin(), inner->inputs.end());
    } else {
      parts.push_back(input);
    }
  }
  if (parts == node.inputs) return false;
  graph.emit({node.op, std::move(parts), node.outputs});
  return true;
}

}  // namespace

void merge_movement(Graph& graph) {
  rewrite_if_any<ops::Reshape, ops::Transpose, ops::Slice, ops::Pad, ops::Concat>(graph, [](Rewriter& rewriter,
                                                                                            const Node& node) {
    if (node.is<ops::Slice>()) return merge_slice(rewriter, node);
    if (node.is<ops::Pad>()) return merge_pad(rewriter, node);
    if (node.is<ops::Concat>()) return merge_concat(rewriter, node);
    const auto* transpose = node.as<ops::Transpose>();
    if (transpose == nullptr && !node.is<ops::Reshape>()) return false;
    const TensorId input = node.inputs[0];
    if (!rewriter.same_encoding(input, node.outputs[0])) return false;
    const bool is_minimal = transpose == nullptr && rewriter.before_reshapes(input) == input &&
                            rewriter.shape(input) != rewriter.shape(node.outputs[0]);
    if (is_minimal) return false;
    rewriter.replace(node.outputs[0], transpose != nullptr ? rewriter.transpose(input, transpose->permutation) : input);
    return true;
  });
}

}  // namespace slipstream::passes
