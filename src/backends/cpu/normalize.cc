#include "backends/cpu/normalize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/normalize.h"

namespace slipstream::cpu {
namespace {

constexpr Index kCachedFloats = 4096;

// Calls `transform(frame, x, rows, y)`, a cacheful of rows at a time. `y` are floats, and so are `x` unless Input is
// std::byte: then they are as stored.
template <class Input = float, class Transform>
RowFunction through_floats(const Builder& builder, const Node& node, const char* name, Index cycles_per_element,
                           Transform transform) {
  const Tensor &input = builder.graph.input(node), &output = builder.graph.output(node);
  const kernels::Encoding from = encoding_of(input), to = encoding_of(output);
  const bool widens = std::is_same_v<Input, float> && from.storage != Storage::f32,
             narrows = to.storage != Storage::f32;
  const Index columns = input.shape.back();
  const Index batch = std::clamp<Index>(kCachedFloats / columns, 1, input.count() / columns);
  return {name, cycles_per_element, widens || narrows ? byte_size(DType::f32, batch * columns) : 0,
          [=, convert = builder.kernels.convert, bounds = bounds_of(output)](const Frame& frame, const std::byte* in,
                                                                             Index rows, std::byte* out, float* reals) {
            for (Index row = 0; row < rows; row += batch) {
              const Index count = std::min(batch, rows - row), first = row * columns;
              const void* x = in + first * size_of(from.storage);
              std::byte* y = out + first * size_of(to.storage);
              if (widens) convert->decode(x, 0, from, 1, count * columns, reals);
              transform(frame, static_cast<const Input*>(widens ? reals : x), count,
                        narrows ? reals : reinterpret_cast<float*>(y));
              if (narrows)
                convert->encode(reals, 1 / to.scale, bounds, to.zero, true, 1, count * columns, to.storage, y, 0);
            }
          }};
}

RowFunction softmax_to_bytes(const Builder& builder, const Node& node, float gain) {
  const Tensor &input = builder.graph.input(node), &output = builder.graph.output(node);
  const kernels::Encoding to = encoding_of(output);
  const Index lanes = builder.kernels.lanes, columns = input.shape.back(), step = round_up(columns, lanes);
  const kernels::ByteSoftmax how{.storage = storage_of(input.type),
                                 .gain = std::min(gain, 80.0F),  // From there on, only the greatest count.
                                 .multiplier = 1 / to.scale,
                                 .result = {bounds_of(output), to.zero, to.storage},
                                 .columns = columns,
                                 .rows_at_once = std::clamp<Index>(kCachedFloats / step, 1, lanes)};
  return {"softmax", 1, byte_size(DType::f32, how.rows_at_once * step + 4 * lanes),
          [how, softmax = builder.kernels.normalize->softmax_to_bytes](const Frame&, const std::byte* x, Index rows,
                                                                       std::byte* y, float* scratch) {
            softmax(how, x, rows, y, scratch);
          }};
}

RowFunction softmax_of(const Builder& builder, const Node& node, const ops::Softmax& op) {
  constexpr Index kShortRow = 40;
  constexpr float kFinestStep = 0x1p-10F;  // A finer one, over the least sum, could overflow.
  const kernels::NormalizeKernels* kernels = builder.kernels.normalize;
  const Index columns = builder.graph.input(node).shape.back();
  const kernels::Encoding from = encoding_of(builder.graph.input(node)), to = encoding_of(builder.graph.output(node));
  const float gain = from.scale * op.beta;
  const bool reads_bytes = size_of(from.storage) == 1 && !op.log && gain > 0 && std::isnormal(gain);
  const bool needs_greatest = 255 * gain > kernels::kMostByteSpan;
  // Going row by row pays with AVX-512's tables, and where it saves searching floats.
  const bool gains_by_rows =
      builder.kernels.lanes == 16 ? columns > kShortRow : needs_greatest && columns > 2 * kShortRow;
  if (reads_bytes && size_of(to.storage) == 1 && to.scale >= kFinestStep && gains_by_rows)
    return softmax_to_bytes(builder, node, gain);
  if (reads_bytes && !needs_greatest) {
    return through_floats<std::byte>(builder, node, "softmax", 1,
                                     [=](const Frame&, const std::byte* x, Index rows, float* y) {
                                       kernels->softmax_of_bytes(x, from.storage, rows, columns, gain, y);
                                     });
  }
  return through_floats(builder, node, "softmax", 2, [=](const Frame&, const float* x, Index rows, float* y) {
    kernels->softmax(x, rows, columns, op.beta, op.log, y);
  });
}

void build_row_function(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!is_row_function(builder.graph, node)) return;
  RowFunction function = row_function_of(builder, node);
  const Tensor& input = builder.graph.input(node);
  const Index rows = input.count() / input.shape.back();
  const Index in_step = input.bytes() / rows, out_step = builder.graph.output(node).bytes() / rows;
  const Index tasks = task_count(builder.threads, rows, input.count() * function.cycles_per_element, input.bytes());
  Step step{.kernel = function.name,
            .inputs = node.inputs,
            .outputs = node.outputs,
            .thread_scratch_bytes = function.scratch_bytes};
  step.run = [=, run = std::move(function.run)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(rows, task, tasks);
      run(frame, frame.in() + range.begin * in_step, range.size(), frame.out() + range.begin * out_step,
          frame.scratch<float>(thread));
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

bool is_row_function(const Graph& graph, const Node& node) {
  if (const auto* op = node.as<ops::LocalResponseNorm>()) {
    return graph.input(node).type == DType::f32 && op->radius >= 0 &&
           op->radius <= kernels::LocalResponse::kMostRadius && std::isnormal(op->bias) && op->bias > 0 &&
           op->alpha >= 0 && op->beta > 0;
  }
  if (!node.is<ops::Softmax>() && !node.is<ops::Normalize>()) return false;
  for (size_t position = 1; position < node.inputs.size(); ++position) {
    if (node.has_input(position) && graph.input(node, position).type != DType::f32) return false;
  }
  return is_float_or_affine(graph.input(node)) && is_float_or_affine(graph.output(node));
}

RowFunction row_function_of(const Builder& builder, const Node& node) {
  if (const auto* op = node.as<ops::Softmax>()) return softmax_of(builder, node, *op);
  const kernels::NormalizeKernels* kernels = builder.kernels.normalize;
  const Index columns = builder.graph.input(node).shape.back();
  if (const auto* op = node.as<ops::LocalResponseNorm>()) {
    const kernels::LocalResponse norm{op->radius, op->bias, op->alpha, op->beta};
    return through_floats(builder, node, "local response", 4, [=](const Frame&, const float* x, Index rows, float* y) {
      kernels->local_response(norm, x, rows, columns, y);
    });
  }
  const ops::Normalize& op = *node.as<ops::Normalize>();
  const bool centered = op.kind == ops::Normalize::layer, is_l2 = op.kind == ops::Normalize::l2;
  const kernels::RowNorm plain =
      is_l2 ? kernels::RowNorm{false, 1, 0, op.epsilon, nullptr, nullptr}
            : kernels::RowNorm{centered, static_cast<float>(columns), op.epsilon, 0, nullptr, nullptr};
  const char* name = is_l2 ? "l2_norm" : centered ? "layer_norm" : "rms_norm";
  return through_floats(builder, node, name, 1, [=](const Frame& frame, const float* x, Index rows, float* y) {
    kernels::RowNorm norm = plain;
    norm.gain = frame.in<float>(1);
    norm.bias = frame.in<float>(2);
    kernels->normalize(norm, x, rows, columns, y);
  });
}

const Family kNormalizeFamily = {is_row_function, build_row_function};

}  // namespace slipstream::cpu
