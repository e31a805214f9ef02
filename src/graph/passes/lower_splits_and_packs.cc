#include "graph/passes.h"
#include "graph/passes/rewriter.h"
#include "graph/quantized.h"

namespace slipstream::passes {
namespace {

void emit_slices(Rewriter& graph, const Node& node, int axis) {
  const Dims shape = graph.shape(node.inputs[0]);
  ops::Slice slice{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1), shape};
  for (const TensorId part : node.outputs) {
    slice.extent[axis] = node.is<ops::Unpack>() ? 1 : graph[part].shape[axis];
    graph.emit({slice, {node.inputs[0]}, {part}});
    slice.begin[axis] += slice.extent[axis];
  }
}

void emit_concat(Rewriter& graph, const Node& node, int axis) {
  const TensorId output = node.outputs[0];
  std::vector<TensorId> parts = node.inputs;
  for (TensorId& part : parts) {
    Dims shape = graph.shape(part);
    const bool rescales =
        is_quantized(graph[part]) && is_quantized(graph[output]) && !graph.same_encoding(part, output);
    if (rescales && graph.count(part) > 0) part = graph.emit(ops::Convert{}, {part}, output, shape);
    if (node.is<ops::Pack>()) shape.insert(axis, 1);
    part = graph.reshape(part, shape);
  }
  graph.emit({ops::Concat{axis}, std::move(parts), {output}});
}

}  // namespace

void lower_splits_and_packs(Graph& graph) {
  rewrite_if_any<ops::Split, ops::Unpack, ops::Pack, ops::Concat>(graph, [](Rewriter& rewriter, const Node& node) {
    if (const auto* split = node.as<ops::Split>()) {
      emit_slices(rewriter, node, split->axis);
    } else if (const auto* unpack = node.as<ops::Unpack>()) {
      emit_slices(rewriter, node, unpack->axis);
    } else if (const auto* pack = node.as<ops::Pack>()) {
      emit_concat(rewriter, node, pack->axis);
    } else if (const auto* concat = node.as<ops::Concat>()) {
      emit_concat(rewriter, node, concat->axis);
    } else {
      return false;
    }
    return true;
  });
}

}  // namespace slipstream::passes
