#include "kernels/attention.h"

#include <algorithm>

#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "base/cpu.h"

namespace slipstream::cpu {
namespace {

// An operand's extents and strides, as [batch, heads, sequence, depth].
struct Heads {
  Heads(const Tensor& tensor, ops::Attention::Layout layout) {
    const Dims order = layout == ops::Attention::heads_first ? Dims{0, 1, 2, 3} : Dims{0, 2, 1, 3};
    shape = permuted(tensor.shape, order);
    strides = permuted(dense_strides(tensor.shape), order);
  }

  Dims shape, strides;
};

Index offset(const Dims& strides, Index batch, Index head, Index position) {
  return batch * strides[0] + head * strides[1] + position * strides[2];
}

bool accepts_attention(const Graph& graph, const Node& node) {
  return node.is<ops::Attention>() && std::all_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
           return id == kNoTensor || graph[id].type == DType::f32;
         });
}

void build_attention(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_attention(builder.graph, node)) return;
  const Graph& graph = builder.graph;
  const ops::Attention& op = *node.as<ops::Attention>();
  const Heads query(graph.input(node, 0), op.query), key(graph.input(node, 1), op.key);
  const Heads value(graph.input(node, 2), op.value), output(graph.output(node), op.output);
  const Index heads = query.shape[1], queries = query.shape[2], keys = key.shape[2], group = heads / key.shape[1];
  const bool masked = node.has_input(3);
  const Dims mask =
      broadcast_strides(masked ? graph.input(node, 3).shape : Dims{}, {query.shape[0], heads, queries, keys});

  const kernels::AttentionKernels& kernels = *builder.kernels.attention;
  const kernels::AttentionKernel kernel =
      2 * queries <= builder.kernels.lanes ? kernels.few_queries : kernels.many_queries;
  const Index all_heads = query.shape[0] * heads, depths = query.shape[3] + value.shape[3];
  const Index macs = checked_multiply(all_heads * queries, keys * depths);

  // A head's queries go in chunks whose running sums stay in the second-level cache, and that threads can share evenly.
  const Index chunk_floats = cache_sizes().level2 / 16;
  const Index steps = ceil_div(queries, kernel.query_step);
  const Index least_tasks = task_count(builder.threads, all_heads * steps, macs / 12);
  const Index chunks =
      std::min(steps, std::max(ceil_div(queries * depths, chunk_floats), ceil_div(least_tasks, all_heads)));
  const Index jobs = all_heads * chunks, tasks = least_tasks == 1 ? 1 : std::min(jobs, 8 * least_tasks);

  const kernels::AttentionHead largest{.queries = ceil_div(steps, chunks) * kernel.query_step,
                                       .keys = keys,
                                       .depth = query.shape[3],
                                       .value_depth = value.shape[3],
                                       .scale = op.scale,
                                       .logit_cap = op.logit_cap,
                                       .query_stride = query.strides[2],
                                       .key_stride = key.strides[2],
                                       .value_stride = value.strides[2],
                                       .output_stride = output.strides[2],
                                       .mask_query_stride = mask[2],
                                       .mask_key_stride = mask[3]};
  Step step{.kernel = "attention",
            .inputs = node.inputs,
            .outputs = node.outputs,
            .thread_scratch_bytes = byte_size(DType::f32, kernel.scratch_floats(largest)),
            .macs = macs};
  // The kernel looks for equal rows too, but again for each head.
  const bool shares_rows = masked && heads > 1 && mask[1] == 0 && mask[2] != 0;
  const Index masks = mask[0] != 0 ? query.shape[0] : 1;
  step.run = [=, has_equal_rows = kernels.has_equal_rows](const Frame& frame) {
    bool has_one_row = shares_rows;
    for (Index batch = 0; batch < masks && has_one_row; ++batch)
      has_one_row = has_equal_rows(frame.in<float>(3) + batch * mask[0], queries, mask[2], mask[2]);
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(jobs, task, tasks);
      for (Index job = range.begin; job < range.end; ++job) {
        const Index batch = job / chunks / heads, head = job / chunks % heads;
        const Range chunk = part_of(queries, job % chunks, chunks, kernel.query_step);
        kernels::AttentionHead work = largest;
        work.queries = chunk.size();
        work.query = frame.in<float>(0) + offset(query.strides, batch, head, chunk.begin);
        work.key = frame.in<float>(1) + offset(key.strides, batch, head / group, 0);
        work.value = frame.in<float>(2) + offset(value.strides, batch, head / group, 0);
        if (masked) work.mask = frame.in<float>(3) + offset(mask, batch, head, chunk.begin);
        if (has_one_row) work.mask_query_stride = 0;
        work.output = frame.out<float>() + offset(output.strides, batch, head, chunk.begin);
        kernel.run(work, frame.scratch<float>(thread));
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kAttentionFamily = {accepts_attention, build_attention};

}  // namespace slipstream::cpu
