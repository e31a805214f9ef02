// Attention that has not become one operator, as quantised attention cannot: a product, functions of its rows with a
// softmax among them, and a second product. A band of queries passes through them all, so the scores stay in the cache
// and never exist whole. Every rounding is kept.
#include <algorithm>
#include <optional>

#include "backends/cpu/elementwise/expression.h"
#include "backends/cpu/elementwise/group.h"
#include "backends/cpu/families.h"
#include "backends/cpu/matmul_product.h"
#include "backends/cpu/normalize.h"
#include "base/cpu.h"

namespace slipstream::cpu {
namespace {

// With fewer, the scores are small, and staging the keys and values whole would push them out of the cache.
constexpr Index kLeastQueries = 24;
constexpr Index kLeastFloatScores = 1 << 14;  // Small float products have kernels of their own.
constexpr Index kBandStep = 12;               // Rows that fill the tiles of any product.

// The step's first inputs. Those of the elementwise stages follow.
enum Operand : uint8_t { kQuery, kKey, kValue };

struct Pattern {
  struct Stage {
    TensorId source;
    std::vector<NodeId> nodes;  // A softmax, or an elementwise group.
  };
  std::vector<Stage> stages = {};
  std::vector<NodeId> nodes;  // All of them, from the first product to the second.
};

bool multiplies_computed_rows(const Graph& graph, const Node& node) {
  return node.is<ops::MatMul>() && !graph.input(node, 1).constant && is_matmul_product(graph, node);
}

std::optional<Pattern> find_pattern(const Builder& builder, NodeId first) {
  const Graph& graph = builder.graph;
  if (!multiplies_computed_rows(graph, builder.node(first))) return std::nullopt;
  TensorId scores = builder.node(first).outputs[0];
  const Dims shape = graph[scores].shape;
  const Index queries = shape[shape.size() - 2];
  if (queries < kLeastQueries || (!is_affine(graph[scores]) && queries * shape.back() < kLeastFloatScores))
    return std::nullopt;
  const auto keeps_rows = [&](const Node& node) {
    const Dims& result = graph.output(node).shape;
    return result.size() >= 2 && result.back() == shape.back();
  };
  Pattern pattern{.nodes = {first}};
  for (bool has_softmax = false;; scores = builder.node(pattern.nodes.back()).outputs[0]) {
    std::vector<NodeId> next = group_after(builder, scores, keeps_rows);
    if (next.empty()) {
      next = {builder.free_reader(scores)};
      if (next[0] == kNoNode) return std::nullopt;
      const Node& node = builder.node(next[0]);
      if (node.is<ops::MatMul>()) {
        const Tensor& result = graph.output(node);
        pattern.nodes.push_back(next[0]);
        const bool takes_each_row_once = node.inputs[1] != scores && !node.as<ops::MatMul>()->transpose_a &&
                                         result.shape[result.shape.size() - 2] == queries &&
                                         result.count() / result.shape.back() == elements(shape) / shape.back();
        if (!has_softmax || !multiplies_computed_rows(graph, node) || !takes_each_row_once) return std::nullopt;
        return pattern;
      }
      const bool is_softmax = node.is<ops::Softmax>() && is_row_function(graph, node);
      if (!(is_softmax || node.is<ops::Reshape>()) || !keeps_rows(node)) return std::nullopt;
      has_softmax |= is_softmax;
    }
    pattern.nodes.insert(pattern.nodes.end(), next.begin(), next.end());
    if (!builder.node(next[0]).is<ops::Reshape>()) pattern.stages.push_back({scores, std::move(next)});
  }
}

// Makes the next form of some rows of the scores, which are counted over all matrices.
using RowStage = std::function<void(const Frame& frame, Range rows, const std::byte* x, std::byte* y, float* scratch)>;

// Its other operands, such as a mask, join the step's inputs.
RowStage elementwise_stage(const Builder& builder, const Pattern::Stage& stage, Expression expression, Step& step) {
  struct Source {
    std::optional<size_t> position;  // None for the scores.
    Dims steps;
  };
  const Dims shape = builder.graph.output(builder.node(stage.nodes.back())).shape;
  std::vector<Source> sources;
  for (const Expression::Input& input : expression.inputs) {
    Source& source =
        sources.emplace_back(Source{std::nullopt, broadcast_strides(builder.graph[input.id].shape, shape)});
    for (Index& stride : source.steps) stride *= size_of(input.encoding.storage);
    if (input.id == stage.source) continue;
    source.position = step.inputs.size();
    step.inputs.push_back(input.id);
  }
  return [=, expression = std::move(expression)](const Frame& frame, Range rows, const std::byte* x, std::byte* y,
                                                 float* scratch) {
    const int row_axis = shape.size() - 2;
    const Index columns = shape.back(), out_step = columns * size_of(expression.format.storage);
    Stream streams[kMostGroupInputs];
    for (Index row = rows.begin; row < rows.end;) {
      for (size_t i = 0; i < sources.size(); ++i) {
        const auto& [position, steps] = sources[i];
        const Index dense_step = columns * size_of(expression.inputs[i].encoding.storage);
        streams[i] = position ? Stream{frame.in(*position), steps[row_axis], steps.back() == 0}
                              : Stream{x + (row - rows.begin) * dense_step, dense_step, false};
        Index rest = position ? row : 0;
        for (int axis = row_axis; rest > 0; rest /= shape[axis--]) streams[i].data += rest % shape[axis] * steps[axis];
      }
      const Index count = std::min(rows.end - row, shape[row_axis] - row % shape[row_axis]);
      expression.run(streams, count, columns, y + (row - rows.begin) * out_step, out_step, scratch);
      row += count;
    }
  };
}

struct Attention {
  MatMulProduct scoring, mixing;
  std::vector<RowStage> stages = {};
  Index band = 0;
  // A thread's scratch holds the keys, the values, two bands of scores, and what one product or stage needs.
  Index keys_bytes = 0, values_bytes = 0, band_bytes = 0, work_bytes = 0;
};

void attend(const Attention& attention, const Frame& frame, Index matrix, Range queries, std::byte* scratch) {
  const MatMulProduct &scoring = attention.scoring, &mixing = attention.mixing;
  const Panels keys = stage_right_side(scoring, frame.in(kKey), nullptr, matrix, {0, scoring.right.lines}, scratch);
  scratch += attention.keys_bytes;
  const Panels values = stage_right_side(mixing, frame.in(kValue), nullptr, matrix, {0, mixing.right.lines}, scratch);
  std::byte *scores = scratch + attention.values_bytes, *spare = scores + attention.band_bytes;
  std::byte* const work = spare + attention.band_bytes;
  const std::byte* query = frame.in(kQuery) + offset_in(scoring, scoring.left, matrix);
  const Index first = matrix * scoring.left.lines, out_step = mixing.right.lines * size_of(mixing.epilogue.storage);
  const Index bands = ceil_div(queries.size(), attention.band);
  for (Index band = 0; band < bands; ++band) {
    const Range part = part_of(queries.size(), band, bands, kBandStep);
    const Range rows = {queries.begin + part.begin, queries.begin + part.end};
    multiply_rows(scoring, keys, query, rows, scores, work);
    for (const RowStage& stage : attention.stages) {
      stage(frame, {first + rows.begin, first + rows.end}, scores, spare, reinterpret_cast<float*>(work));
      std::swap(scores, spare);
    }
    multiply_rows(mixing, values, scores, {0, rows.size()}, frame.out() + (first + rows.begin) * out_step, work);
  }
}

Attention attention_of(const Builder& builder, const Pattern& pattern, Step& step) {
  const Node& first = builder.node(pattern.nodes.front());
  Attention attention{matmul_product_of(builder, first),
                      matmul_product_of(builder, builder.node(pattern.nodes.back()))};
  const MatMulProduct &scoring = attention.scoring, &mixing = attention.mixing;
  Index widest = size_of(scoring.epilogue.storage);
  for (const Pattern::Stage& stage : pattern.stages) {
    const Node& last = builder.node(stage.nodes.back());
    widest = std::max(widest, byte_size(builder.graph.output(last).type));
    if (last.is<ops::Softmax>()) {
      RowFunction softmax = row_function_of(builder, last);
      attention.work_bytes = std::max(attention.work_bytes, softmax.scratch_bytes);
      attention.stages.emplace_back(
          [run = std::move(softmax.run)](const Frame& frame, Range rows, const std::byte* x, std::byte* y,
                                         float* scratch) { run(frame, x, rows.size(), y, scratch); });
    } else {
      Expression expression = compile_expression(builder, stage.nodes);
      attention.work_bytes = std::max(attention.work_bytes, expression.scratch_bytes());
      attention.stages.push_back(elementwise_stage(builder, stage, std::move(expression), step));
    }
  }
  const Index row_bytes = widest * scoring.right.lines;
  attention.band = std::clamp<Index>(cache_sizes().level2 / 8 / row_bytes / kBandStep, 2, 8) * kBandStep;
  attention.keys_bytes = panels_bytes(scoring, scoring.right.lines);
  attention.values_bytes = panels_bytes(mixing, mixing.right.lines);
  attention.band_bytes = round_up(attention.band * row_bytes, kCacheLine);
  attention.work_bytes =
      std::max(attention.work_bytes, attention.band * std::max(scoring.line_bytes(), mixing.line_bytes()));
  return attention;
}

void build_banded_attention(Builder& builder, NodeId id) {
  const std::optional<Pattern> pattern = find_pattern(builder, id);
  if (!pattern) return;
  const Node &first = builder.node(id), &second = builder.node(pattern->nodes.back());
  Step step{.kernel = "attention in bands",
            .inputs = {first.inputs[0], first.inputs[1], second.inputs[1]},
            .outputs = second.outputs};
  Attention attention = attention_of(builder, *pattern, step);
  const MatMulProduct &scoring = attention.scoring, &mixing = attention.mixing;
  step.kernel += name_of_products(scoring);
  step.arithmetic = arithmetic_of(scoring);
  step.thread_scratch_bytes =
      attention.keys_bytes + attention.values_bytes + 2 * attention.band_bytes + attention.work_bytes;
  const Index scores = builder.graph.output(first).count();
  step.macs = scores * (scoring.left.depth + mixing.right.lines);

  // Threads take equal runs of the queries of all matrices.
  const Index queries = scoring.left.lines, per_matrix = ceil_div(queries, kBandStep);
  const Index units = elements(scoring.batch) * per_matrix;
  const Index tasks = task_count(builder.threads, units / 2, (scores * 4 + step.macs / 8) / builder.kernels.lanes);
  step.run = [=, attention = std::move(attention)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range part = part_of(units, task, tasks);
      for (Index matrix = part.begin / per_matrix; matrix * per_matrix < part.end; ++matrix) {
        const Range own = {std::max<Index>(part.begin - matrix * per_matrix, 0) * kBandStep,
                           std::min((part.end - matrix * per_matrix) * kBandStep, queries)};
        attend(attention, frame, matrix, own, frame.scratch(thread));
      }
    });
  };
  builder.emit(pattern->nodes, std::move(step));
}

}  // namespace

const Family kBandedAttentionFamily = {nullptr, build_banded_attention};

}  // namespace slipstream::cpu
