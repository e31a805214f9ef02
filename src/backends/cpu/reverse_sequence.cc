#include <algorithm>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

bool accepts_reverse_sequence(const Graph& /*graph*/, const Node& node) { return node.is<ops::ReverseSequence>(); }

void build_reverse_sequence(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_reverse_sequence(builder.graph, node)) return;
  const auto [sequence_axis, batch_axis] = *node.as<ops::ReverseSequence>();
  const Tensor& x = builder.graph.input(node);
  // The axes after both are copied as one run, and positions count such runs.
  const int inner = std::max(sequence_axis, batch_axis) + 1;
  const Index run_bytes = byte_size(x.type, elements(x.shape, inner, x.shape.size()));
  const Index steps = x.shape[sequence_axis], step_stride = elements(x.shape, sequence_axis + 1, inner);
  const Index batch = x.shape[batch_axis], batch_stride = elements(x.shape, batch_axis + 1, inner);
  const Index runs = run_bytes > 0 ? elements(x.shape, 0, inner) : 0;
  const Index tasks = task_count(builder.threads, runs, runs * (16 + run_bytes / 16));

  Step step{"reverse_sequence", {}, node.inputs, node.outputs};
  step.run = [=, type = builder.graph.input(node, 1).type](const Frame& frame) {
    for (Index member = 0; member < batch; ++member) {
      const Index length = integer_at(frame.in(1), type, member);
      require(length >= 0 && length <= steps, "a length of ", length, " is out of range for ", steps, " steps");
    }
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range part = part_of(runs, task, tasks);
      for (Index run = part.begin; run < part.end; ++run) {
        const Index time = run / step_stride % steps,
                    length = integer_at(frame.in(1), type, run / batch_stride % batch);
        const Index source = time < length ? run + (length - 1 - 2 * time) * step_stride : run;
        std::memcpy(frame.out() + run * run_bytes, frame.in() + source * run_bytes, run_bytes);
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kReverseSequenceFamily = {accepts_reverse_sequence, build_reverse_sequence};

}  // namespace slipstream::cpu
