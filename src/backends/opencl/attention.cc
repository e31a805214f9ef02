#include "backends/opencl/families.h"
#include "backends/opencl/gemm.h"
#include "backends/opencl/reductions.h"

namespace slipstream::opencl {
namespace {

Refusal refuse_attention(const Graph& graph, const Node& node) {
  for (const TensorId id : node.inputs) {
    if (id != kNoTensor && graph[id].type != DType::f32) return no_kernel_for(graph[id]);
  }
  return std::nullopt;
}

// A tensor of attention as [batch, heads, sequence, depth].
struct Heads {
  Heads(const Dims& shape, ops::Attention::Layout layout) {
    const Dims order = head_order(layout);
    extents = permuted(shape, order);
    strides = permuted(dense_strides(shape), order);
    row_strides = permuted(dense_strides({shape[0], shape[1], shape[2], 1}), order);
  }
  Index first_row(Index batch, Index head) const { return batch * row_strides[0] + head * row_strides[1]; }

  Dims extents, strides, row_strides;
};

// Scores, softmax and a second product. The two arrays between them are always float32.
void lower_attention(Builder& builder, const Node& node) {
  const auto& op = *node.as<ops::Attention>();
  const Graph& graph = builder.graph;
  const Heads query(graph.input(node, 0).shape, op.query), key(graph.input(node, 1).shape, op.key);
  const Heads value(graph.input(node, 2).shape, op.value), result(graph.output(node).shape, op.output);
  const Index batches = query.extents[0], heads = query.extents[1], queries = query.extents[2],
              depth = query.extents[3];
  const Index shared_heads = key.extents[1], keys = key.extents[2], width = value.extents[3];
  const Dims scores_shape = {batches, heads, queries, keys};
  const Index rows = batches * heads * queries, depth_quads = ceil_div(depth, 4), key_quads = ceil_div(keys, 4);
  builder.name("attention");

  const auto weights = [&](size_t position, const Heads& of, bool sums_over_sequence) {
    const int summed = sums_over_sequence ? 2 : 3, kept = 5 - summed;
    const Tensor& tensor = graph.input(node, position);
    return WeightView{tensor.constant ? Operand{} : builder.read(node.inputs[position]),
                      tensor,
                      {batches, shared_heads, 1, 1, of.extents[summed], of.extents[kept]},
                      {of.strides[0], of.strides[1], 0, 0, of.strides[summed], of.strides[kept]}};
  };
  Gemm scoring{whole_quads(builder, builder.read(node.inputs[0]), rows, depth),
               query.row_strides[2] * depth_quads,
               1,
               {},
               {queries, queries},
               {}};
  Gemm mixing{{}, key_quads, 1, {}, {queries, queries}, {}, result.row_strides[2]};
  const Operand scores = builder.temporary(F32, elements(scores_shape));
  for (Index matrix = 0; matrix < batches * heads; ++matrix) {
    const Index batch = matrix / heads, head = matrix % heads;
    const int32_t shared = to_int32(matrix / (heads / shared_heads));
    scoring.matrices.push_back(
        {to_int32(query.first_row(batch, head) * depth_quads), shared, to_int32(matrix * queries), 0});
    mixing.matrices.push_back(
        {to_int32(matrix * queries * key_quads), shared, to_int32(result.first_row(batch, head)), 0});
  }

  Epilogue scaling(builder, keys);
  scaling.apply(SCALE, op.logit_cap > 0 ? op.scale / op.logit_cap : op.scale);
  if (op.logit_cap > 0) {
    scaling.apply(TANH);
    scaling.apply(SCALE, op.logit_cap);
  }
  if (node.has_input(3)) scaling.combine(ADD, node.inputs[3], scores_shape);
  scaling.store_in(scores);
  add_gemm(builder, scoring, weights(1, key, false), scaling);

  const Operand shares = builder.temporary(F32, elements(scores_shape));
  Epilogue storing(builder, keys);
  storing.store_in(shares);
  add_row_function(builder, {SOFTMAX, scores, rows, keys}, storing);

  mixing.x = whole_quads(builder, shares, rows, keys);
  Epilogue ending(builder, width);
  ending.produce(node.outputs[0]);
  add_gemm(builder, mixing, weights(2, value, true), ending);
}

}  // namespace

const Family kAttentionFamily = {is_one_of<ops::Attention>, refuse_attention, lower_attention};

}  // namespace slipstream::opencl
