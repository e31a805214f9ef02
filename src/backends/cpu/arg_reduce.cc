// ArgReduce: the place of the least or greatest value along an axis.
#include <algorithm>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "base/error.h"
#include "kernels/reduce.h"

namespace slipstream::cpu {
namespace {

using kernels::Fold;

// For int32, which floats cannot all tell apart.
void place_among_integers(Fold fold, const int32_t* x, Index rows, Index stride, int32_t* y) {
  *y = 0;
  for (int32_t row = 1; row < rows; ++row) {
    const int32_t value = x[row * stride], best = x[*y * stride];
    if (fold == Fold::min ? value < best : value > best) *y = row;
  }
}

bool accepts_arg_reduce(const Graph& graph, const Node& node) {
  return node.is<ops::ArgReduce>() && (fits_float(graph.input(node).type) || graph.input(node).type == DType::i32);
}

void build_arg_reduce(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_arg_reduce(builder.graph, node)) return;
  const ops::ArgReduce& op = *node.as<ops::ArgReduce>();
  const Tensor &input = builder.graph.input(node), &output = builder.graph.output(node);
  const Index extent = input.shape[op.axis], inner = elements(input.shape, op.axis + 1, input.shape.size());
  require(extent <= INT32_MAX, "an axis of extent ", extent, " is too long");
  const Index results = output.count(), width = byte_size(input.type);
  const Index tasks = task_count(builder.threads, results, input.count() / 2);
  const Fold fold = op.kind == ops::ArgReduce::min ? Fold::min : Fold::max;
  const Storage storage = storage_of(input.type);
  const bool is_wide = output.type == DType::i64;

  Step step{.kernel = "arg_reduce",
            .inputs = node.inputs,
            .outputs = node.outputs,
            .shared_scratch_bytes = is_wide ? byte_size(DType::i32, results) : 0};
  step.run = [=, kernels = builder.kernels.reduce](const Frame& frame) {
    int32_t* const places = is_wide ? reinterpret_cast<int32_t*>(frame.shared_scratch) : frame.out<int32_t>();
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range range = part_of(results, task, tasks);
      for (Index first = range.begin, count = 0; first < range.end; first += count) {
        const std::byte* x = frame.in() + (first / inner * extent * inner + first % inner) * width;
        if (storage == Storage::i32) {
          count = 1;
          place_among_integers(fold, reinterpret_cast<const int32_t*>(x), extent, inner, places + first);
        } else if (inner == 1) {
          count = range.size();
          kernels->place_in_rows(fold, storage, x, count, extent, places + first);
        } else {
          count = std::min(inner - first % inner, range.end - first);
          kernels->place_in_columns(fold, storage, x, extent, count, inner, places + first);
        }
      }
      if (is_wide) std::copy(places + range.begin, places + range.end, frame.out<int64_t>() + range.begin);
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kArgReduceFamily = {accepts_arg_reduce, build_arg_reduce};

}  // namespace slipstream::cpu
