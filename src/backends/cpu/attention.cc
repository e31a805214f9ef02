#include "kernels/attention.h"

#include <algorithm>
#include <array>

#include "backends/cpu/attention_source.h"
#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"
#include "base/cpu.h"

namespace slipstream::cpu {
namespace {

// An operand's extents and strides, as [batch, heads, sequence, depth].
struct Heads {
  Heads(const Tensor& tensor, ops::Attention::Layout layout, const AttentionSource& source = {})
      : shape(permuted(tensor.shape, head_order(layout))),
        strides(permuted(dense_strides(tensor.shape), head_order(layout))),
        is_transposed(layout == ops::Attention::sequence_last) {
    for (Index& stride : strides) stride = stride >= source.width ? stride / source.width * source.stride : stride;
  }

  kernels::AttentionMatrix matrix() const { return {shape[3], strides[is_transposed ? 3 : 2], is_transposed}; }

  Dims shape, strides;
  bool is_transposed;
};

// All heads of a node. Its strides are those of [batch, heads, sequence].
struct Problem {
  Index batch, heads;
  Index group;  // So many heads share their keys and values.
  Dims query, key, value, mask, output;
  std::array<Index, 3> offsets;  // Of the query, the key and the value.
  bool is_masked;
  kernels::AttentionHead head;

  Index all_heads() const { return batch * heads; }
  Index macs() const {
    return checked_multiply(all_heads() * head.queries, head.keys * (head.key.depth + head.value.depth));
  }
};

Problem describe(const Graph& graph, const Node& node, const std::array<AttentionSource, 3>& sources) {
  const ops::Attention& op = *node.as<ops::Attention>();
  Heads query(graph.input(node, 0), op.query, sources[0]), output(graph.output(node), op.output);
  const Heads key(graph.input(node, 1), op.key, sources[1]), value(graph.input(node, 2), op.value, sources[2]);
  Index heads = query.shape[1], queries = query.shape[2];
  Dims mask = broadcast_strides(node.has_input(3) ? graph.input(node, 3).shape : Dims{},
                                {query.shape[0], heads, queries, key.shape[2]});
  if (queries == 1) {  // The heads of a group then count as queries of one, which reads the keys only once.
    queries = heads / key.shape[1];
    heads = key.shape[1];
    for (Dims* strides : {&query.strides, &output.strides, &mask}) {
      (*strides)[2] = (*strides)[1];
      (*strides)[1] *= queries;
    }
  }
  return {query.shape[0],
          heads,
          heads / key.shape[1],
          query.strides,
          key.strides,
          value.strides,
          mask,
          output.strides,
          {sources[0].offset, sources[1].offset, sources[2].offset},
          node.has_input(3),
          {.queries = queries,
           .keys = key.shape[2],
           .key = key.matrix(),
           .value = value.matrix(),
           .scale = op.scale * sources[0].scale * sources[1].scale,
           .logit_cap = op.logit_cap,
           .query_stride = query.strides[2],
           .output_stride = output.strides[2],
           .mask_query_stride = mask[2],
           .mask_key_stride = mask[3]}};
}

// Some queries of the head that has this number in the whole batch.
kernels::AttentionHead bind(const Problem& problem, const Frame& frame, Index number, Range queries) {
  const Index batch = number / problem.heads, head = number % problem.heads;
  const auto own = [&](const Dims& strides) {
    return batch * strides[0] + head * strides[1] + queries.begin * strides[2];
  };
  const auto shared = [&](const Dims& strides) { return batch * strides[0] + head / problem.group * strides[1]; };
  kernels::AttentionHead work = problem.head;
  work.queries = queries.size();
  work.query = frame.in<float>(0) + problem.offsets[0] + own(problem.query);
  work.key.first = frame.in<float>(1) + problem.offsets[1] + shared(problem.key);
  work.value.first = frame.in<float>(2) + problem.offsets[2] + shared(problem.value);
  if (problem.is_masked) work.mask = frame.in<float>(3) + own(problem.mask);
  work.output = frame.out<float>() + own(problem.output);
  return work;
}

// Staging the keys and values pays for several panels of queries, and scaling the sums for enough terms.
bool crosses_products(const Builder& builder, const kernels::AttentionHead& head) {
  const Index depth = std::min(head.key.depth, head.value.depth);
  return builder.options.crosses_products && builder.kernels.gemm->crossing != nullptr && head.keys >= 48 &&
         depth >= 32 && head.queries >= (depth >= 64 ? 128 : 256);
}

void plan_panels(const Builder& builder, const Problem& problem, Step& step) {
  const kernels::AttentionKernels kernels = *builder.kernels.attention;
  const Index all_heads = problem.all_heads(), queries = problem.head.queries;

  // A head's queries go in chunks whose running sums stay in the second-level cache, and that threads can share evenly.
  // Each chunk stages the keys of crossed products anew, so those take longer ones.
  const Index chunk_floats = cache_sizes().level2 / (problem.head.may_cross ? 8 : 16),
              depths = problem.head.key.depth + problem.head.value.depth;
  const Index panels = ceil_div(queries, kernels.panel_queries);
  const Index least_tasks = task_count(builder.threads, all_heads * panels, step.macs / 12);
  const Index chunks =
      std::min(panels, std::max(ceil_div(queries * depths, chunk_floats), ceil_div(least_tasks, all_heads)));
  const Index jobs = all_heads * chunks, tasks = least_tasks == 1 ? 1 : std::min(jobs, 8 * least_tasks);
  kernels::AttentionHead largest = problem.head;
  largest.queries = ceil_div(panels, chunks) * kernels.panel_queries;
  step.thread_scratch_bytes = byte_size(DType::f32, kernels.scratch_floats(largest));

  // The kernel looks for equal rows too, but again for each head.
  const Dims& mask = problem.mask;
  const bool shares_rows = problem.is_masked && problem.heads > 1 && mask[1] == 0 && mask[2] != 0;
  const Index masks = mask[0] != 0 ? problem.batch : 1;
  step.run = [=](const Frame& frame) {
    bool has_one_row = shares_rows;
    for (Index batch = 0; batch < masks && has_one_row; ++batch)
      has_one_row = kernels.has_equal_rows(frame.in<float>(3) + batch * mask[0], queries, mask[2], mask[2]);
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(jobs, task, tasks);
      for (Index job = range.begin; job < range.end; ++job) {
        kernels::AttentionHead work =
            bind(problem, frame, job / chunks, part_of(queries, job % chunks, chunks, kernels.panel_queries));
        if (has_one_row) work.mask_query_stride = 0;
        kernels.attend(work, frame.scratch<float>(thread));
      }
    });
  };
}

void plan_decoding(const Builder& builder, const Problem& problem, Step& step) {
  constexpr Index kAmpleJobs = 12, kLeastKeys = 256;
  const kernels::DecodingKernels kernels = *builder.kernels.decoding;
  const kernels::AttentionHead& head = problem.head;
  // The parts change the order of the sums, so their number is the same for any number of threads.
  const Index all_heads = problem.all_heads();
  const Index parts = std::min(
      {kernels::DecodingKernels::kMostParts, ceil_div(kAmpleJobs, all_heads), ceil_div(head.keys, kLeastKeys)});
  const Index jobs = all_heads * parts, floats = kernels.partial_floats(head);
  const Index tasks = task_count(builder.threads, jobs, step.macs / head.queries / 2);
  step.shared_scratch_bytes = byte_size(DType::f32, jobs * floats);
  step.thread_scratch_bytes = byte_size(DType::f32, kernels.scratch_floats(head));
  step.run = [=](const Frame& frame) {
    float* const partials = reinterpret_cast<float*>(frame.shared_scratch);
    const Range queries = {0, problem.head.queries};
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(jobs, task, tasks);
      for (Index job = range.begin; job < range.end; ++job) {
        const kernels::AttentionHead work = bind(problem, frame, job / parts, queries);
        kernels.attend_part(work, job % parts, parts, partials + job * floats, frame.scratch<float>(thread));
        if (parts == 1) kernels.join_parts(work, 1, partials + job * floats);
      }
    });
    for (Index number = 0; parts > 1 && number < all_heads; ++number) {
      kernels.join_parts(bind(problem, frame, number, queries), parts, partials + number * parts * floats);
    }
  };
}

bool accepts_attention(const Graph& graph, const Node& node) {
  return node.is<ops::Attention>() && std::all_of(node.inputs.begin(), node.inputs.end(), [&](TensorId id) {
           return id == kNoTensor || graph[id].type == DType::f32;
         });
}

void build_attention(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_attention(builder.graph, node)) return;
  Step step{.kernel = "attention", .inputs = node.inputs, .outputs = node.outputs};
  std::vector<NodeId> nodes = {id};
  std::array<AttentionSource, 3> sources;
  for (int i = 0; i < 3; ++i) {
    const bool is_read_once = std::count(node.inputs.begin(), node.inputs.end(), node.inputs[i]) == 1;
    sources[i] = is_read_once ? find_source(builder, node.inputs[i], i < 2, nodes) : AttentionSource{node.inputs[i]};
    step.inputs[i] = sources[i].tensor;
  }
  Problem problem = describe(builder.graph, node, sources);
  problem.head.may_cross = crosses_products(builder, problem.head);
  if (problem.head.may_cross) step.kernel += " crossed";
  step.macs = problem.macs();
  const bool has_few_queries = problem.head.queries <= std::max<Index>(4, builder.kernels.lanes / 2);
  (has_few_queries ? plan_decoding : plan_panels)(builder, problem, step);
  builder.emit(nodes, std::move(step));
}

}  // namespace

const Family kAttentionFamily = {accepts_attention, build_attention};

}  // namespace slipstream::cpu
