#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {

void align_conditions(Graph& graph) {
  rewrite_if_any<ops::Select>(graph, [](Rewriter& rewriter, const Node& node) {
    const auto* select = node.as<ops::Select>();
    if (select == nullptr || !select->condition_picks_rows) return false;
    Dims shape = Dims::filled(rewriter.shape(node.outputs[0]).size(), 1);
    shape[0] = rewriter.count(node.inputs[0]);
    rewriter.emit(
        {ops::Select{}, {rewriter.reshape(node.inputs[0], shape), node.inputs[1], node.inputs[2]}, node.outputs});
    return true;
  });
}

void widen_short_broadcasts(Graph& graph) {
  constexpr Index kShortRow = 64, kLeastUses = 16;
  rewrite_if_any<ops::Binary>(graph, [](Rewriter& rewriter, const Node& node) {
    if (!node.is<ops::Binary>() || rewriter.shape(node.outputs[0]).size() < 3) return false;
    const Dims shape = rewriter.shape(node.outputs[0]);
    const int last = shape.size() - 1;
    if (shape[last] < 2 || shape[last] > kShortRow) return false;
    for (const int side : {0, 1}) {
      const TensorId operand = node.inputs[side];
      Dims wide = with_rank(rewriter.shape(operand), shape.size());
      if (wide[last] != 1 || wide[last - 1] == 1 || rewriter[operand].quantization.varying) continue;
      wide[last] = shape[last];
      if (elements(wide) == 0 || elements(wide) > elements(shape) / kLeastUses) continue;
      Node widened = node;
      widened.inputs[side] = rewriter.emit(ops::Broadcast{}, {operand}, operand, wide);
      rewriter.emit({widened.op, widened.inputs, widened.outputs});
      return true;
    }
    return false;
  });
}

}  // namespace slipstream::passes
