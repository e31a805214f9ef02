// Reduce. Each run of adjacent reduced axes is one stage over [outer, extent, inner], and stages pass floats on.
#include "backends/cpu/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/deviations.h"
#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/movement.h"
#include "kernels/reduce.h"

namespace slipstream::cpu {
namespace {

using kernels::Fold;

struct Stage {
  Index outer, extent, inner;
  // A stage may stop short of the end. It then reads `group` narrow rows as one wide row, to fill the vectors, and cuts
  // the wide rows into `chunks`, for the threads. The next stage finishes [outer, chunks x group, inner].
  Index group = 1, chunks = 1;
  Index tasks = 1;

  Index width() const { return group * inner; }
  Index results() const { return outer * chunks * width(); }
};

// There is always at least one. The innermost axes go first.
std::vector<Stage> stages_of(const Dims& shape, uint32_t axes) {
  std::vector<Stage> stages;
  Index outer = elements(shape), extent = 1, inner = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if ((axes >> axis & 1) != 0) {
      extent *= shape[axis];
    } else if (shape[axis] > 1) {
      if (extent > 1) stages.push_back({outer, std::exchange(extent, 1), inner});
      inner *= shape[axis];
    }
    outer /= shape[axis];
  }
  if (extent > 1 || stages.empty()) stages.push_back({1, extent, inner});
  return stages;
}

// Short rows, such as the channels of a group norm, are folded last, when there are few of them left.
std::vector<Stage> with_short_rows_last(std::vector<Stage> stages) {
  constexpr Index kShortRow = 128;
  if (stages.size() < 2 || stages[0].inner > 1 || stages[0].extent > kShortRow) return stages;
  Stage rows = stages[0];
  stages.erase(stages.begin());
  rows.outer = stages.back().results();
  for (Stage& stage : stages) stage.inner *= rows.extent;
  stages.push_back(rows);
  return stages;
}

// The cuts do not depend on the threads, since they decide the order of a sum. A strip of columns fills the kernel.
std::vector<Stage> with_long_stages_cut(const std::vector<Stage>& stages, Index strip) {
  constexpr Index kNarrow = 64, kLongRow = 4096, kChunkElements = 64 << 10, kChunkRows = 64;
  constexpr Index kShareElements = 8 << 10, kShareRows = 48, kMostShares = 8;
  std::vector<Stage> result;
  for (Stage stage : stages) {
    Index group = stage.inner < kNarrow ? strip / std::gcd(strip, stage.inner) : 1;
    while (group > 1 && stage.extent < 4 * group && group * stage.inner >= 2 * strip) group /= 2;
    if (stage.inner > 1 ? stage.extent >= 4 * group : stage.extent >= kLongRow) {
      stage.group = group;
      const Index rows = stage.extent / group;
      stage.chunks = std::max<Index>(1, std::min(rows / kChunkRows, stage.extent * stage.inner / kChunkElements));
      // A small image is cut as threads cut its lines.
      const auto shares = static_cast<size_t>(
          std::min({rows / kShareRows, stage.extent * stage.inner / kShareElements, kMostShares / stage.outer}));
      if (stage.inner > 1) stage.chunks = std::max(stage.chunks, static_cast<Index>(std::bit_floor(shares)));
    }
    result.push_back(stage);
    if (stage.group * stage.chunks > 1) result.push_back({stage.outer, stage.group * stage.chunks, stage.inner});
  }
  return result;
}

// Runs a task's share of a stage by `columns(x, rows, place, columns, resume, y)`, with the first column's place in
// [outer, width].
template <class Columns>
void fold_columns(const Stage& stage, const std::byte* x, Index bytes, Index task, float* y, const Columns& columns) {
  constexpr Index kColumnStep = 64;
  const Index width = stage.width(), rows = stage.extent / stage.group, rest = stage.extent % stage.group * stage.inner;
  const Range range = part_of(stage.results(), task, stage.tasks, stage.group > 1 ? width : kColumnStep);
  for (Index first = range.begin, count = 0; first < range.end; first += count) {
    const Index column = first % width, chunk = first / width % stage.chunks, outer = first / width / stage.chunks;
    const Range part = part_of(rows, chunk, stage.chunks);
    const std::byte* slab = x + (outer * stage.extent * stage.inner + column) * bytes;
    count = std::min(width - column, range.end - first);
    columns(slab + part.begin * width * bytes, part.size(), outer * width + column, count, false, y + first);
    if (rest > 0 && chunk == 0) columns(slab + rows * width * bytes, 1, outer * width, rest, true, y + first);
  }
}

Fold fold_of(ops::Reduce::Kind kind) {
  if (kind == ops::Reduce::sum || kind == ops::Reduce::mean) return Fold::sum;
  if (kind == ops::Reduce::product) return Fold::product;
  return kind == ops::Reduce::min || kind == ops::Reduce::all ? Fold::min : Fold::max;
}

// In the output's steps, a result is (fold of the stored values - offset) / divisor.
struct FloatReduction {
  Fold fold;
  std::vector<Stage> stages;
  float offset, divisor;
  int32_t zero = 0;
  bool ties_go_outwards = false;
  std::optional<Deviations> deviations = {};
};

FloatReduction reduction_of_reduce(const Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Reduce& op = *node.as<ops::Reduce>();
  const Tensor &input = builder.graph.input(node), &output = builder.graph.output(node);
  const Fold fold = fold_of(op.kind);
  const std::vector<Stage> stages = with_short_rows_last(stages_of(input.shape, op.axes));
  const auto deviations =
      fold == Fold::sum ? find_deviations(builder, id, stages[0].extent, stages[0].inner) : std::nullopt;
  const double terms = static_cast<double>(input.count()) / static_cast<double>(output.count());
  const kernels::Encoding from = encoding_of(input), to = encoding_of(output);
  return {.fold = fold,
          .stages = stages,
          .offset = static_cast<float>(deviations ? 0 : from.zero * (fold == Fold::sum ? terms : 1)),
          .divisor = static_cast<float>((op.kind == ops::Reduce::mean ? terms : 1) * to.scale / from.scale),
          .zero = to.zero,
          .deviations = deviations};
}

// A pool averages stored values, whatever they stand for.
FloatReduction reduction_of_pool(const Tensor& image) {
  return {.fold = Fold::sum,
          .stages = stages_of(image.shape, 0b110),
          .offset = 0,
          .divisor = static_cast<float>(image.shape[1] * image.shape[2]),
          .ties_go_outwards = image.type != DType::f32};
}

void build_with_floats(Builder& builder, NodeId id, const FloatReduction& reduction) {
  const Node& node = builder.node(id);
  const Tensor &input = builder.graph.input(node), &output = builder.graph.output(node);
  const Fold fold = reduction.fold;
  const std::optional<Deviations> deviations = reduction.deviations;
  std::vector<Stage> stages = with_long_stages_cut(reduction.stages, 4 * builder.kernels.lanes);
  std::optional<StridedCopy> spread;
  if (deviations) spread = spread_centres(builder, *deviations, stages[0].extent, stages[0].inner, stages[0].group);
  const Index centre_count = deviations ? stages[0].outer * stages[0].width() : 0;
  Index floats = centre_count;
  for (Stage& stage : stages) {
    const Index count = stage.outer * stage.extent * stage.inner;
    const bool reads_shares = &stage == stages.data() && stage.outer * stage.chunks > 1;
    stage.tasks = task_count(builder.threads, stage.results(), count / 6, reads_shares ? input.bytes() : 0);
    floats += stage.results();
  }
  const Index results = output.count();
  const Storage from = storage_of(deviations ? builder.graph[deviations->x].type : input.type),
                to = storage_of(output.type);

  Step step{.kernel = deviations ? "reduce squared deviations" : "reduce",
            .inputs = deviations ? std::vector{deviations->x, deviations->centres} : node.inputs,
            .outputs = node.outputs,
            .shared_scratch_bytes = byte_size(DType::f32, floats)};
  step.run = [=, kernels = builder.kernels.reduce, movement = builder.kernels.movement](const Frame& frame) {
    static constexpr float kNoCentre = 0;
    const float* const centres = reinterpret_cast<float*>(frame.shared_scratch);
    float* y = reinterpret_cast<float*>(frame.shared_scratch) + centre_count;
    if (spread) {
      const std::byte* given = frame.in(1) != nullptr ? frame.in(1) : reinterpret_cast<const std::byte*>(&kNoCentre);
      spread->run(given, frame.shared_scratch, 0, 1);
    }
    const std::byte* x = frame.in();
    for (const Stage& stage : stages) {
      const bool is_first = &stage == stages.data(), squares = is_first && deviations;
      const Storage type = is_first ? from : Storage::f32;
      const Index bytes = size_of(type), stride = stage.width();
      frame.pool->parallel_for(stage.tasks, [&](Index task, int /*thread*/) {
        if (stride == 1) {
          const Range rows = part_of(stage.outer, task, stage.tasks);
          const std::byte* at = x + rows.begin * stage.extent * bytes;
          if (!squares) return kernels->rows(fold, type, at, rows.size(), stage.extent, y + rows.begin);
          return kernels->row_squares(reinterpret_cast<const float*>(at), centres + rows.begin, rows.size(),
                                      stage.extent, y + rows.begin);
        }
        fold_columns(stage, x, bytes, task, y,
                     [&](const void* at, Index rows, Index place, Index count, bool resume, float* out) {
                       if (!squares) return kernels->columns(fold, type, at, rows, count, stride, resume, out);
                       kernels->column_squares(deviations->squares, type, at, centres + place, rows, count, stride,
                                               resume, out);
                     });
      });
      x = reinterpret_cast<const std::byte*>(y);
      y += stage.results();
    }
    for (float* sum = y - results; reduction.ties_go_outwards && sum != y; ++sum) *sum += std::copysign(0.25F, *sum);
    movement->store_quotients(to, y - results, results, reduction.offset, reduction.divisor, reduction.zero,
                              frame.out());
  };
  builder.emit(deviations ? deviations->nodes : std::vector{id}, std::move(step));
}

// Sums and products wrap around in 64 bits, and the result keeps the low ones.
Index combine(Fold fold, Index a, Index b) {
  if (fold == Fold::sum) return static_cast<Index>(static_cast<uint64_t>(a) + b);
  if (fold == Fold::product) return static_cast<Index>(static_cast<uint64_t>(a) * b);
  return fold == Fold::min ? std::min(a, b) : std::max(a, b);
}

// Such reductions count tokens and the like, and are small.
template <class T>
void build_with_integers(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Reduce& op = *node.as<ops::Reduce>();
  const Index count = builder.graph.input(node).count(), results = builder.graph.output(node).count();
  const Index divisor = op.kind == ops::Reduce::mean ? count / results : 1;
  Step step{.kernel = "reduce",
            .inputs = node.inputs,
            .outputs = node.outputs,
            .shared_scratch_bytes = byte_size(DType::i64, count)};
  step.run = [=, fold = fold_of(op.kind),
              stages = stages_of(builder.graph.input(node).shape, op.axes)](const Frame& frame) {
    auto* const values = reinterpret_cast<Index*>(frame.shared_scratch);
    std::copy_n(frame.in<T>(), count, values);
    for (const Stage& stage : stages) {
      for (Index result = 0; result < stage.results(); ++result) {
        const Index* line = values + result / stage.inner * stage.extent * stage.inner + result % stage.inner;
        Index folded = line[0];
        for (Index i = 1; i < stage.extent; ++i) folded = combine(fold, folded, line[i * stage.inner]);
        values[result] = folded;
      }
    }
    for (Index i = 0; i < results; ++i) frame.out<T>()[i] = static_cast<T>(values[i] / divisor);
  };
  builder.emit({id}, std::move(step));
}

// The fold of no values. As in LiteRT, the extremes are finite.
void build_without_values(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const ops::Reduce::Kind kind = node.as<ops::Reduce>()->kind;
  const Fold fold = fold_of(kind);
  const Tensor& output = builder.graph.output(node);
  const IntegerRange range = integer_range(output.type);
  int64_t stored = fold == Fold::min ? range.max : fold == Fold::max ? range.min : fold == Fold::product ? 1 : 0;
  if (is_float_or_affine(output)) {
    constexpr float kMost = std::numeric_limits<float>::max();
    const float sum = kind == ops::Reduce::mean ? std::nanf("") : 0;
    const float real = fold == Fold::min ? kMost : fold == Fold::max ? -kMost : fold == Fold::product ? 1 : sum;
    const kernels::Encoding to = encoding_of(output);
    builder.kernels.movement->store_quotients(to.storage, &real, 1, 0, to.scale, to.zero, &stored);
  }
  const kernels::CopyBlock block{1, output.count(), byte_size(output.type), 0, 0, 0, byte_size(output.type)};
  Step step{.kernel = "fill", .outputs = node.outputs};
  step.run = [=, fill = builder.kernels.movement->fill](const Frame& frame) {
    fill(block, reinterpret_cast<const std::byte*>(&stored), frame.out());
  };
  builder.emit({id}, std::move(step));
}

bool accepts_reduce(const Graph& graph, const Node& node) {
  const auto* op = node.as<ops::Reduce>();
  if (op == nullptr) return false;
  const Tensor &input = graph.input(node), &output = graph.output(node);
  if (input.type != output.type) return false;
  if (input.type == DType::f32 || input.type == DType::i32 || input.type == DType::i64) return true;
  const Fold fold = fold_of(op->kind);
  if (is_float_or_affine(input) && is_float_or_affine(output)) return fold != Fold::product;
  return fits_float(input.type) && !input.quantization && !output.quantization &&
         (fold == Fold::min || fold == Fold::max);
}

void build_reduce(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (pools_as_reduction(builder.graph, node))
    return build_with_floats(builder, id, reduction_of_pool(builder.graph.input(node)));
  if (!accepts_reduce(builder.graph, node)) return;
  const Tensor& input = builder.graph.input(node);
  if (input.count() == 0) return build_without_values(builder, id);
  if (input.type == DType::i32) return build_with_integers<int32_t>(builder, id);
  if (input.type == DType::i64) return build_with_integers<int64_t>(builder, id);
  build_with_floats(builder, id, reduction_of_reduce(builder, id));
}

}  // namespace

bool pools_as_reduction(const Graph& graph, const Node& node) {
  // Up to this, floats hold a quarter more than any sum of bytes, and tell its quotient from a tie.
  constexpr Index kMostBytePixels = 1 << 14, kLeastPixels = 40, kLeastElements = 8 << 10;
  const auto* pool = node.as<ops::Pool>();
  if (pool == nullptr || pool->kind != ops::Pool::average || pool->activation != ops::Clamp{}) return false;
  const Tensor &input = graph.input(node), &output = graph.output(node);
  if (input.shape.size() != 4 || input.count() < kLeastElements) return false;
  for (int axis = 0; axis < 2; ++axis) {
    if (output.shape[axis + 1] != 1 || pool->window.size[axis] - pool->window.before[axis] < input.shape[axis + 1])
      return false;
  }
  const Index pixels = input.shape[1] * input.shape[2];
  return pixels >= kLeastPixels &&
         (input.type == DType::f32 || (is_quantized_byte(input) && pixels <= kMostBytePixels));
}

const Family kReduceFamily = {accepts_reduce, build_reduce};

}  // namespace slipstream::cpu
