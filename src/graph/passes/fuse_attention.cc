#include <cmath>
#include <limits>

#include "graph/passes.h"
#include "graph/passes/axes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// What hides scores: a tensor that is added to them, or a condition on which they give way to a very low number.
struct Mask {
  TensorId operand;
  Dims masked_shape;  // What it was broadcast to.
  std::optional<float> fill = {};
  bool fills_where_true = false;
};

// softmax(masks(scale x product)), where the scaled product may be capped.
struct Scores {
  const Node* product = nullptr;
  float scale = 1, logit_cap = 0;
  std::vector<Mask> masks = {};  // The last to be applied comes first.

  bool takes_another_mask() const { return masks.size() < 2 && scale == 1 && logit_cap == 0; }
};

Dims leading_axes(Dims shape) {
  shape.erase(shape.size() - 1);
  shape.erase(shape.size() - 1);
  return shape;
}

Index rows_of(const Dims& shape) { return shape[shape.size() - 2]; }

// A product of float matrices that are computed at run time, with nothing broadcast.
bool is_plain_product(const Rewriter& graph, const Node& node) {
  if (!node.is<ops::MatMul>() || node.as<ops::MatMul>()->transpose_a) return false;
  const Index matrices = elements(leading_axes(graph.shape(node.outputs[0])));
  for (const TensorId id : node.inputs) {
    const Tensor& operand = graph[id];
    if (operand.type != DType::f32 || operand.constant || operand.count() == 0) return false;
    if (elements(leading_axes(operand.shape)) != matrices) return false;
  }
  return true;
}

// The node that computes the scores `id`, past reshapes that keep their rows whole, if nothing else reads them.
const Node* private_producer(const Rewriter& graph, TensorId id, const Dims& scores) {
  for (;;) {
    const Dims shape = graph.shape(id);
    const Node* node = graph.producer(id);
    if (node == nullptr || !graph.has_one_reader(id) || shape.size() < 2 || graph.count(id) != elements(scores) ||
        shape.back() != scores.back()) {
      return nullptr;
    }
    if (!node->is<ops::Reshape>()) return node;
    id = node->inputs[0];
  }
}

// Adding a number does the same as putting it in a score's place, if it swallows any score. A smaller one still leaves
// no weight, so the lowest float can stand in for it, unless another mask is held against it afterwards.
std::optional<float> swallowing_fill(std::optional<float> fill, bool is_last_mask) {
  if (fill && *fill <= -1e30F) return fill;
  return fill && *fill <= -1e9F && is_last_mask ? std::optional(std::numeric_limits<float>::lowest()) : std::nullopt;
}

std::optional<Scores> find_scores(const Rewriter& graph, TensorId id, const Dims& shape, Scores scores) {
  constexpr int kMostSteps = 7;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = private_producer(graph, id, shape);
    if (node == nullptr) break;
    if (is_plain_product(graph, *node)) {
      if (rows_of(graph.shape(node->outputs[0])) != rows_of(shape)) break;
      scores.product = node;
      return scores;
    }
    if (node->is<ops::Unary>() && node->as<ops::Unary>()->kind == ops::Unary::tanh) {
      if (scores.logit_cap != 0 || !(scores.scale > 0)) break;
      scores.logit_cap = scores.scale;
      id = node->inputs[0];
      continue;
    }
    if (node->is<ops::Select>() && scores.takes_another_mask()) {
      const bool fills_where_true = graph.scalar(node->inputs[1]).has_value();
      const auto fill = swallowing_fill(graph.scalar(node->inputs[fills_where_true ? 1 : 2]), scores.masks.empty());
      if (!fill) break;
      scores.masks.push_back({node->inputs[0], graph.shape(node->outputs[0]), fill, fills_where_true});
      id = node->inputs[fills_where_true ? 2 : 1];
      continue;
    }
    const auto* binary = node->as<ops::Binary>();
    if (binary == nullptr || binary->activation != ops::Clamp{}) break;
    const TensorId a = node->inputs[0], b = node->inputs[1];
    if (binary->kind == ops::Binary::add && scores.takes_another_mask()) {
      scores.masks.push_back({b, graph.shape(node->outputs[0])});
      if (auto found = find_scores(graph, a, shape, scores)) return found;
      scores.masks.back().operand = a;
      id = b;
    } else if (binary->kind == ops::Binary::div && graph.scalar(b)) {
      scores.scale /= *graph.scalar(b);
      id = a;
    } else if (binary->kind == ops::Binary::mul && (graph.scalar(a) || graph.scalar(b))) {
      scores.scale *= *graph.scalar(graph.scalar(b) ? b : a);
      id = graph.scalar(b) ? a : b;
    } else {
      break;
    }
  }
  return std::nullopt;
}

// Heads that share their keys may be stacked as the rows of one product, and are then taken apart to add the mask.
Index stacked_heads(const Rewriter& graph, const Scores& scores) {
  const Index rows = rows_of(graph.shape(scores.product->outputs[0]));
  const Index masked_rows = scores.masks.empty() ? rows : rows_of(scores.masks.back().masked_shape);
  return rows % masked_rows == 0 ? rows / masked_rows : 1;
}

// [batch, heads, queries, keys]. Where the two are one axis, the query's history tells them apart, and the transposes
// around the attention can then cancel.
Dims shape_with_heads(const Rewriter& graph, const Scores& scores, Index stacked) {
  const Dims product = graph.shape(scores.product->outputs[0]);
  const Dims query = graph.shape(graph.before_reshapes(scores.product->inputs[0]));
  const Index all_heads = elements(leading_axes(product)) * stacked;
  Index heads = (product.size() > 2 ? product[product.size() - 3] : 1) * stacked;
  if (query.size() == 4 && query[0] * query[1] == all_heads && query[1] % stacked == 0) heads = query[1];
  if (const Dims masked = scores.masks.empty() ? Dims{} : scores.masks.back().masked_shape;
      masked.size() > 3 && masked[masked.size() - 3] % stacked == 0) {
    if (all_heads % masked[masked.size() - 3] == 0) heads = masked[masked.size() - 3];
  }
  return {all_heads / heads, heads, rows_of(product) / stacked, product.back()};
}

// The operand as [batch, heads, rows, columns], with the last two swapped if asked.
TensorId by_head(Rewriter& graph, TensorId id, Index batch, Index heads, bool swap) {
  const Index columns = graph.shape(id).back();
  id = graph.reshape(id, {batch, heads, graph.count(id) / (batch * heads * columns), columns});
  return swap ? graph.transpose(id, {0, 1, 3, 2}) : id;
}

// The one tensor to add to scores of this shape, or kNoTensor for none. Nothing if a mask does not fit the shape.
std::optional<TensorId> combined_mask(Rewriter& graph, const Scores& scores, const Dims& shape) {
  const TensorId like = scores.product->outputs[0];
  const auto number = [&](float x) { return graph.add({DType::f32, {}, {}, Constant::copying(&x, DType::f32, {})}); };
  TensorId total = kNoTensor;
  for (auto mask = scores.masks.rbegin(); mask != scores.masks.rend(); ++mask) {
    const Dims& full = mask->masked_shape;
    const auto own = operand_after_reshape(with_rank(graph.shape(mask->operand), full.size()), full, shape);
    if (!own) return std::nullopt;
    const TensorId operand = graph.reshape(mask->operand, *own);
    const Dims both = total == kNoTensor ? *own : broadcast(*own, graph.shape(total));
    if (mask->fill) {
      std::vector<TensorId> inputs = {operand, number(*mask->fill), total == kNoTensor ? number(0) : total};
      if (!mask->fills_where_true) std::swap(inputs[1], inputs[2]);
      total = graph.emit(ops::Select{}, std::move(inputs), like, both);
    } else {
      total = total == kNoTensor ? operand : graph.emit(ops::Binary{ops::Binary::add}, {total, operand}, like, both);
    }
  }
  return total;
}

bool fuse_products(Rewriter& graph, const Node& node) {
  if (!is_plain_product(graph, node)) return false;
  const bool transposes_right = node.as<ops::MatMul>()->transpose_b;
  // JAX multiplies the other way round, which gives the result transposed.
  const bool is_mirrored =
      transposes_right && graph.made_by<ops::Softmax>(graph.before_reshapes(node.inputs[0])) == nullptr;
  const Dims weights = graph.shape(node.inputs[is_mirrored ? 1 : 0]);
  const Node* softmax = private_producer(graph, node.inputs[is_mirrored ? 1 : 0], weights);
  if (softmax == nullptr || !softmax->is<ops::Softmax>() || softmax->as<ops::Softmax>()->log) return false;
  const auto scores = find_scores(graph, softmax->inputs[0], weights, {.scale = softmax->as<ops::Softmax>()->beta});
  if (!scores || !std::isnormal(scores->scale)) return false;

  const Index stacked = stacked_heads(graph, *scores);
  const Dims shape = shape_with_heads(graph, *scores, stacked);
  const std::optional<TensorId> mask = combined_mask(graph, *scores, shape);
  if (!mask) return false;
  const Node& product = *scores->product;
  const TensorId query = by_head(graph, product.inputs[0], shape[0], shape[1], false);
  const TensorId key =
      by_head(graph, product.inputs[1], shape[0], shape[1] / stacked, !product.as<ops::MatMul>()->transpose_b);
  const TensorId value =
      by_head(graph, node.inputs[is_mirrored ? 0 : 1], shape[0], shape[1] / stacked, transposes_right);

  // The heads are nearly always joined next, so the result is made in the order in which that costs nothing.
  constexpr auto kHeadsFirst = ops::Attention::heads_first;
  const ops::Attention attention{.scale = scores->scale,
                                 .logit_cap = scores->logit_cap,
                                 .query = kHeadsFirst,
                                 .key = kHeadsFirst,
                                 .value = kHeadsFirst};
  const TensorId output = node.outputs[0];
  const Index depth = graph.shape(value).back();
  TensorId result = graph.emit(attention, {query, key, value, *mask}, output, {shape[0], shape[2], shape[1], depth});
  result = graph.transpose(result, {0, 2, 1, 3});
  if (is_mirrored) {
    const Dims stacked_rows = {shape[0], shape[1] / stacked, shape[2] * stacked, depth};
    result = graph.transpose(graph.reshape(result, stacked_rows), {0, 1, 3, 2});
  }
  graph.replace(output, result);
  return true;
}

}  // namespace

bool fuse_attention(Graph& graph) { return rewrite_if_any<ops::MatMul>(graph, fuse_products); }

}  // namespace slipstream::passes
