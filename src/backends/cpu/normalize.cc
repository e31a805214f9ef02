// Softmax, Normalize and LocalResponseNorm.
#include "kernels/normalize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"

namespace slipstream::cpu {
namespace {

// Emits a step that calls `transform(frame, x, rows, y)`, a cacheful of rows at a time. `y` are floats, and so are `x`
// unless Input is std::byte: then they are as stored.
template <class Input = float, class Transform>
void emit_rows(Builder& builder, NodeId id, const char* name, Index cycles_per_element, Transform transform) {
  constexpr Index kCachedFloats = 4096;
  const Node& node = builder.node(id);
  const Tensor& input = builder.graph.input(node);
  const kernels::Encoding from = encoding_of(input), to = encoding_of(builder.graph.output(node));
  const bool widens = std::is_same_v<Input, float> && from.storage != Storage::f32,
             narrows = to.storage != Storage::f32;
  const Index columns = input.shape.back(), rows = input.count() / columns;
  const Index batch = std::clamp<Index>(kCachedFloats / columns, 1, rows);
  const Index tasks = task_count(builder.threads, rows, input.count() * cycles_per_element, input.bytes());
  Step step{.kernel = name,
            .inputs = node.inputs,
            .outputs = node.outputs,
            .thread_scratch_bytes = widens || narrows ? byte_size(DType::f32, batch * columns) : 0};
  step.run = [=, convert = builder.kernels.convert,
              bounds = bounds_of(builder.graph.output(node))](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range range = part_of(rows, task, tasks);
      float* const reals = frame.scratch<float>(thread);
      for (Index row = range.begin; row < range.end; row += batch) {
        const Index count = std::min(batch, range.end - row), first = row * columns;
        const void* x = frame.in() + first * size_of(from.storage);
        if (widens) convert->decode(x, 0, from, 1, count * columns, reals);
        transform(frame, static_cast<const Input*>(widens ? reals : x), count,
                  narrows ? reals : frame.out<float>() + first);
        if (narrows) {
          convert->encode(reals, 1 / to.scale, bounds, to.zero, true, 1, count * columns, to.storage,
                          frame.out() + first * size_of(to.storage), 0);
        }
      }
    });
  };
  builder.emit({id}, std::move(step));
}

bool accepts_row_function(const Graph& graph, const Node& node) {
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

void build_row_function(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_row_function(builder.graph, node)) return;
  const kernels::NormalizeKernels* kernels = builder.kernels.normalize;
  const Index columns = builder.graph.input(node).shape.back();
  if (const auto* softmax = node.as<ops::Softmax>()) {
    const kernels::Encoding from = encoding_of(builder.graph.input(node));
    const float gain = from.scale * softmax->beta;
    if (size_of(from.storage) == 1 && !softmax->log && gain > 0 && 255 * gain <= kernels::kMostByteSpan) {
      return emit_rows<std::byte>(builder, id, "softmax", 1,
                                  [=](const Frame&, const std::byte* x, Index rows, float* y) {
                                    kernels->softmax_of_bytes(x, from.storage, rows, columns, gain, y);
                                  });
    }
    return emit_rows(builder, id, "softmax", 2, [=, op = *softmax](const Frame&, const float* x, Index rows, float* y) {
      kernels->softmax(x, rows, columns, op.beta, op.log, y);
    });
  }
  if (const auto* op = node.as<ops::LocalResponseNorm>()) {
    const kernels::LocalResponse norm{op->radius, op->bias, op->alpha, op->beta};
    return emit_rows(builder, id, "local response", 4, [=](const Frame&, const float* x, Index rows, float* y) {
      kernels->local_response(norm, x, rows, columns, y);
    });
  }
  const ops::Normalize& op = *node.as<ops::Normalize>();
  const bool centered = op.kind == ops::Normalize::layer, is_l2 = op.kind == ops::Normalize::l2;
  const kernels::RowNorm plain =
      is_l2 ? kernels::RowNorm{false, 1, 0, op.epsilon, nullptr, nullptr}
            : kernels::RowNorm{centered, static_cast<float>(columns), op.epsilon, 0, nullptr, nullptr};
  const char* name = is_l2 ? "l2_norm" : centered ? "layer_norm" : "rms_norm";
  emit_rows(builder, id, name, 1, [=](const Frame& frame, const float* x, Index rows, float* y) {
    kernels::RowNorm norm = plain;
    norm.gain = frame.in<float>(1);
    norm.bias = frame.in<float>(2);
    kernels->normalize(norm, x, rows, columns, y);
  });
}

}  // namespace

const Family kNormalizeFamily = {accepts_row_function, build_row_function};

}  // namespace slipstream::cpu
