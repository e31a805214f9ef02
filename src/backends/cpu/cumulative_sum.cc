// CumulativeSum of floats, over [outer, extent, inner].
#include <algorithm>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "kernels/reduce.h"

namespace slipstream::cpu {
namespace {

bool accepts_cumulative_sum(const Graph& graph, const Node& node) {
  return node.is<ops::CumulativeSum>() && graph.input(node).type == DType::f32;
}

void build_cumulative_sum(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_cumulative_sum(builder.graph, node)) return;
  const ops::CumulativeSum op = *node.as<ops::CumulativeSum>();
  const Tensor& input = builder.graph.input(node);
  if (input.count() == 0) return builder.take({id});
  const Index extent = input.shape[op.axis], inner = elements(input.shape, op.axis + 1, input.shape.size());
  const Index lines = input.count() / extent, tasks = task_count(builder.threads, lines, input.count() / 4);
  Step step{.kernel = "cumulative sum", .inputs = {node.inputs[0]}, .outputs = node.outputs};
  step.run = [=, kernel = builder.kernels.reduce->running_sums](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range part = part_of(lines, task, tasks);
      for (Index line = part.begin, count = 0; line < part.end; line += count) {
        count = std::min(part.end - line, inner - line % inner);
        const Index first = (line / inner * extent + (op.reverse ? extent - 1 : 0)) * inner + line % inner;
        kernel(frame.in<float>() + first, extent, count, op.reverse ? -inner : inner, op.exclusive,
               frame.out<float>() + first);
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kCumulativeSumFamily = {accepts_cumulative_sum, build_cumulative_sum};

}  // namespace slipstream::cpu
