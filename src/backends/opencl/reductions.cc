// Reductions, softmax and normalisations.
#include "backends/opencl/reductions.h"

#include <limits>
#include <utility>

#include "backends/opencl/copy.h"
#include "backends/opencl/families.h"
#include "base/error.h"
#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

using ops::Reduce;

constexpr Index kMostLanes = 128;

// For kernels in which some lanes of a group share each of `results` loops of `steps` steps.
std::vector<Variant> lane_variants(const Target& target, Index results, Index steps, bool lanes_are_neighbours) {
  struct Sharing {
    Index group, lanes;
  };
  // Lanes that read neighbouring memory pay even on a busy device, and long float sums are more accurate in parts.
  const bool is_generic = target.kernels == GpuKernels::generic;
  const auto wants_more_than = [&](Index lanes) {
    return steps >= 8 * lanes &&
           (results * lanes < target.busy_items() || steps > 256 * lanes || (lanes_are_neighbours && lanes == 1));
  };
  Sharing first = {64, 1};
  if (is_generic ? steps > 512 : wants_more_than(1)) first = {64, 16};
  if (!is_generic && wants_more_than(16)) first = {kMostLanes, kMostLanes};

  std::vector<Variant> variants;
  const auto add = [&](Sharing sharing, int level) {
    const auto [group, lanes] = sharing;
    if (!variants.empty() && (lanes > std::max<Index>(steps, 1) || (group == first.group && lanes == first.lanes)))
      return;
    variants.push_back({text("group ", group, " lanes ", lanes),
                        define("GROUP", group) + define("LANES", lanes),
                        {ceil_div(results, group / lanes), 1, 1},
                        {group, 1, 1},
                        level,
                        lanes > 1 ? 16 * group : 0});
  };
  add(first, 1);
  add({64, 16}, 1);
  add({64, 1}, 2);
  add({kMostLanes, kMostLanes}, 2);
  add({64, 4}, 3);
  add({128, 32}, 3);
  add({16, 1}, kNeverTuned);
  add({1, 1}, kNeverTuned);
  return variants;
}

Refusal refuse_reduction(const Graph& graph, const Node& node) {
  const Tensor &x = graph.input(node), &y = graph.output(node);
  const auto* reduce = node.as<Reduce>();
  if (reduce != nullptr && reduce->kind >= Reduce::any) return x.type == DType::boolean ? Refusal{} : no_kernel_for(x);
  if (!is_real(x) || (node.is<ops::LocalResponseNorm>() && is_quantized(x))) return no_kernel_for(x);
  if (node.is<ops::ArgReduce>() ? y.type != DType::i32 && y.type != DType::i64 : !is_real(y)) return no_kernel_for(y);
  for (size_t position = 1; node.is<ops::Normalize>() && position < node.inputs.size(); ++position) {
    if (node.has_input(position) && graph.input(node, position).type != DType::f32)
      return no_kernel_for(graph.input(node, position));
  }
  return std::nullopt;
}

// Brings the reduced axes together, with a copy if a kept one lies between them.
void arrange(Builder& builder, const Dims& shape, uint32_t axes, ReductionWork& work) {
  Dims kept, reduced;
  bool are_apart = false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool is_reduced = (axes >> axis & 1) != 0;
    if (shape[axis] == 1) continue;
    are_apart |= is_reduced && work.channels > 1;
    (is_reduced ? work.length : reduced.empty() ? work.rows : work.channels) *= shape[axis];
    (is_reduced ? reduced : kept).push_back(axis);
  }
  if (!are_apart) return;
  for (const Index axis : reduced) kept.push_back(axis);
  const Dims strides = dense_strides(shape);
  std::vector<CopyAxis> order;
  for (const Index axis : kept) order.push_back({shape[axis], strides[axis]});
  work.x = rearranged(builder, work.x, std::move(order));
  work.rows *= std::exchange(work.channels, 1);
}

// What POOLED_STEPS divides by, and then takes off.
struct Pooled {
  Index terms = 1;
  float zero = 0;
};

// The result is [rows, parts, channels].
void launch_reduction(Builder& builder, const ReductionWork& work, Index part_length, Pooled pooled,
                      const Epilogue& epilogue) {
  const bool has_one_channel = work.channels == 1;
  const Index parts = std::max<Index>(ceil_div(work.length, part_length), 1);
  Launch launch = builder.launch("reduce");
  Parameters& p = launch.parameters;
  p.shape("KIND", work.reduction);
  p.shape("X_TYPE", work.x.storage);
  p.shape("ONE_CHANNEL", has_one_channel);
  p.shape("X_ALIGNED", (has_one_channel ? work.length : work.channels) % 4 == 0);
  p.value("ROWS", work.rows);
  p.value("LENGTH", work.length);
  p.value("PARTS", parts);
  p.value("PART_LENGTH", part_length);
  p.value("POOLED_TERMS", pooled.terms);
  p.real("POOLED_ZERO", pooled.zero);
  p.real("X_ZERO", work.zero);
  p.real("X_SCALE", work.scale);
  p.real("START", work.start);
  launch.buffers = {work.x.value};
  launch.variants = lane_variants(builder.target, work.rows * parts * ceil_div(work.channels, 4),
                                  has_one_channel ? ceil_div(part_length, 4) : part_length, has_one_channel);
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

void lower_reduce(Builder& builder, const Node& node, const Reduce& op) {
  const Tensor &x = builder.graph.input(node), &y = builder.graph.output(node);
  ReductionWork work{SUM, builder.read(node.inputs[0]), 1, 1, 1, static_cast<float>(zero_of(x))};
  arrange(builder, x.shape, op.axes, work);
  // The extreme of no values is finite in LiteRT.
  const float highest = work.length > 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::max();
  double factor = scale_of(x);
  if (op.kind == Reduce::mean) {
    factor /= static_cast<double>(work.length);
  } else if (op.kind == Reduce::product) {
    work.reduction = PRODUCT;
    work.start = 1;
    work.scale = static_cast<float>(std::exchange(factor, 1));
  } else if (op.kind == Reduce::min || op.kind == Reduce::all) {
    work.reduction = MINIMUM;
    work.start = op.kind == Reduce::all ? 1 : highest;
  } else if (op.kind == Reduce::max || op.kind == Reduce::any) {
    work.reduction = MAXIMUM;
    work.start = op.kind == Reduce::any ? 0 : -highest;
  }
  constexpr const char* kNames[] = {"sum", "mean", "product", "reduce_min", "reduce_max", "any", "all"};
  builder.name(kNames[op.kind]);
  Epilogue epilogue(builder, work.channels);
  epilogue.convert_to(y, factor);
  epilogue.produce(node.outputs[0]);
  add_reduction(builder, work, epilogue);
}

void lower_arg_reduce(Builder& builder, const Node& node, const ops::ArgReduce& op) {
  const Dims& shape = builder.graph.input(node).shape;
  const Tensor& y = builder.graph.output(node);
  const Operand x = builder.read(node.inputs[0]);
  builder.name(op.kind == ops::ArgReduce::max ? "arg_max" : "arg_min");
  Launch launch = builder.launch("arg_reduce");
  Parameters& p = launch.parameters;
  p.shape("X_TYPE", x.storage);
  p.shape("WIDE", y.type == DType::i64);
  p.value("RESULTS", y.count());
  p.value("LENGTH", shape[op.axis]);
  p.value("INNER", elements(shape, op.axis + 1, shape.size()));
  p.real("SIGN_OF_BEST", op.kind == ops::ArgReduce::max ? 1 : -1);
  launch.buffers = {builder.write_bytes(node.outputs[0]).value, x.value};
  launch.variants = lane_variants(builder.target, y.count(), shape[op.axis], false);
  builder.add(std::move(launch));
}

void lower_local_response(Builder& builder, const Node& node, const ops::LocalResponseNorm& op) {
  const Tensor& y = builder.graph.output(node);
  const Index channels = y.shape.back(), rows = y.count() / channels;
  const Operand x = builder.read(node.inputs[0]);
  builder.name("local_response_norm");
  Launch launch = builder.launch("local_response");
  Parameters& p = launch.parameters;
  p.shape("X_TYPE", x.storage);
  p.value("ROWS", rows);
  p.value("RADIUS", std::min<Index>(op.radius, channels));
  p.real("BIAS", op.bias);
  p.real("ALPHA", op.alpha);
  p.real("BETA", op.beta);
  launch.buffers = {x.value};
  launch.variants = linear_variants(rows * ceil_div(channels, 4));
  Epilogue epilogue(builder, channels);
  epilogue.produce(node.outputs[0]);
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

void lower_row_function(Builder& builder, const Node& node) {
  const Tensor &x = builder.graph.input(node), &y = builder.graph.output(node);
  const Index length = x.shape.back();
  RowWork work{SOFTMAX, builder.read(node.inputs[0]),   x.count() / length,
               length,  static_cast<float>(zero_of(x)), scale_of(x)};
  Epilogue epilogue(builder, length);
  if (const auto* softmax = node.as<ops::Softmax>()) {
    work.function = softmax->log ? LOG_SOFTMAX : SOFTMAX;
    work.scale *= softmax->beta;
  } else if (const auto* norm = node.as<ops::Normalize>()) {
    work.function = norm->kind == ops::Normalize::layer ? LAYER_NORM
                    : norm->kind == ops::Normalize::rms ? RMS_NORM
                                                        : L2_NORM;
    work.epsilon = norm->epsilon;
    if (node.has_input(1)) epilogue.combine(MUL, builder.read(node.inputs[1]));
    if (node.has_input(2)) epilogue.combine(ADD, builder.read(node.inputs[2]));
  }
  constexpr const char* kNames[] = {"layer_norm", "rms_norm", "l2_norm", "softmax", "log_softmax"};
  builder.name(kNames[work.function]);
  epilogue.convert_to(y);
  epilogue.produce(node.outputs[0]);
  add_row_function(builder, work, epilogue);
}

void lower_reduction(Builder& builder, const Node& node) {
  if (const auto* op = node.as<Reduce>()) return lower_reduce(builder, node, *op);
  if (const auto* op = node.as<ops::ArgReduce>()) return lower_arg_reduce(builder, node, *op);
  if (const auto* op = node.as<ops::LocalResponseNorm>()) return lower_local_response(builder, node, *op);
  lower_row_function(builder, node);
}

}  // namespace

void add_row_function(Builder& builder, const RowWork& work, const Epilogue& epilogue) {
  Launch launch = builder.launch("rows");
  Parameters& p = launch.parameters;
  p.shape("KIND", work.function);
  p.shape("X_TYPE", work.x.storage);
  p.value("ROWS", work.rows);
  p.real("X_ZERO", work.zero);
  p.real("X_SCALE", work.scale);
  p.real("EPSILON", work.epsilon);
  launch.buffers = {work.x.value};
  launch.variants = lane_variants(builder.target, work.rows, ceil_div(work.length, 4), true);
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

void add_reduction(Builder& builder, const ReductionWork& work, const Epilogue& epilogue) {
  // A group has too few items for a long axis with few results, so its parts are reduced first.
  constexpr Index kPartSteps = 128, kLeastParts = 16;
  const Index part_length = work.channels == 1 ? 4 * kPartSteps : kPartSteps,
              parts = ceil_div(work.length, part_length);
  const Index results = work.rows * ceil_div(work.channels, 4);
  const Pooled pooled = {work.length, work.zero};
  ReductionWork own = work;
  if (work.reduction == POOLED_STEPS) own.zero = 0;
  if (parts >= kLeastParts && results * kMostLanes < builder.target.busy_items()) {
    const Operand of_parts = builder.temporary(F32, work.rows * parts * work.channels);
    Epilogue storing(builder, work.channels);
    storing.store_in(of_parts);
    ReductionWork first = own;
    if (work.reduction == POOLED_STEPS) first.reduction = SUM;
    launch_reduction(builder, first, part_length, {}, storing);
    own = {work.reduction, of_parts, work.rows, parts, work.channels, 0, 1, work.start};
  }
  launch_reduction(builder, own, std::max<Index>(own.length, 1), pooled, epilogue);
}

const Family kReductionFamily = {
    is_one_of<Reduce, ops::ArgReduce, ops::Softmax, ops::Normalize, ops::LocalResponseNorm>, refuse_reduction,
    lower_reduction};

}  // namespace slipstream::opencl
