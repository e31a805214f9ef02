// Pooling and resizing. They work on the stored numbers, since input and output share their quantisation.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/opencl/copy.h"
#include "backends/opencl/families.h"
#include "backends/opencl/gemm.h"
#include "backends/opencl/reductions.h"
#include "base/error.h"
#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

// Halves hold every integer up to here, and float sums of bytes are exact up to here.
constexpr Index kMostExactPlaces = 2048, kMostExactTerms = 1 << 16;

Refusal refuse_window(const Graph& graph, const Node& node) {
  const Tensor& x = graph.input(node);
  if (!is_real(x)) return no_kernel_for(x);
  for (const TensorId id : node.outputs) {
    if (!is_real(graph[id]) || graph[id].type != x.type) return no_kernel_for(graph[id]);
  }
  const auto* pool = node.as<ops::Pool>();
  if (pool != nullptr && (x.shape.size() == 5 || pool->window.size[2] != 1 || pool->window.stride[2] != 1))
    return "it pools over three axes";
  const auto* with_places = node.as<ops::MaxPoolWithArgmax>();
  const auto* unpool = node.as<ops::MaxUnpool>();
  if (is_quantized(x) &&
      (with_places != nullptr || unpool != nullptr || (pool != nullptr && pool->kind == ops::Pool::l2)))
    return no_kernel_for(x);
  if (with_places != nullptr && with_places->window.size[0] * with_places->window.size[1] > kMostExactPlaces)
    return "its window is too large";
  if (unpool != nullptr && unpool->window.size != unpool->window.stride) return "its windows overlap or leave gaps";
  return std::nullopt;
}

// For a kernel in which each work item makes one quad of an image.
Launch image_launch(Builder& builder, std::string_view kernel, const Node& node) {
  const Dims& y = builder.graph.output(node).shape;
  const Operand x = builder.read(node.inputs[0]);
  Launch launch = builder.launch(kernel);
  launch.parameters.shape("X_TYPE", x.storage);
  launch.parameters.value("IMAGES", y[0]);
  launch.parameters.real("X_ZERO", static_cast<float>(zero_of(builder.graph.output(node))));
  launch.buffers = {x.value};
  launch.variants = linear_variants(y[0] * y[1] * y[2] * ceil_div(y[3], 4));
  return launch;
}

void finish_image(Builder& builder, Launch launch, TensorId result, const ops::Clamp& activation = {}) {
  const Tensor& y = builder.graph[result];
  Epilogue epilogue(builder, y.shape.back());
  epilogue.clamp(bounds_of(y, activation));
  epilogue.produce(result);
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

void add_pooling(Builder& builder, const Node& node, Pooling pooling, const ops::Window& window,
                 const ops::Clamp& activation, TensorId result) {
  const Dims &x = builder.graph.input(node).shape, &y = builder.graph[result].shape;
  Launch launch = image_launch(builder, "pool", node);
  launch.parameters.shape("KIND", pooling);
  describe_window(launch.parameters, slide_of(window, 0, x, y), slide_of(window, 1, x, y));
  finish_image(builder, std::move(launch), result, activation);
}

void lower_pool(Builder& builder, const Node& node, const ops::Pool& op) {
  const Tensor &x = builder.graph.input(node), &y = builder.graph.output(node);
  require(x.shape.size() == 4, "it pools over three axes");
  constexpr Pooling kPoolings[] = {POOL_MAXIMUM, POOL_AVERAGE, POOL_L2};
  constexpr const char* kNames[] = {"max_pool", "average_pool", "l2_pool"};
  builder.name(kNames[op.kind]);
  const auto covers = [&](int axis) {
    return y.shape[axis + 1] == 1 && op.window.size[axis] - op.window.before[axis] >= x.shape[axis + 1];
  };
  const Index pixels = x.shape[1] * x.shape[2];
  if (op.kind != ops::Pool::average || !covers(0) || !covers(1) || pixels == 0 ||
      (is_quantized(x) && pixels > kMostExactTerms)) {
    return add_pooling(builder, node, kPoolings[op.kind], op.window, op.activation, node.outputs[0]);
  }
  // With one result for a whole image, work items must share the sums.
  const Operand input = builder.read(node.inputs[0]);
  Epilogue epilogue(builder, y.shape[3]);
  if (!is_quantized(y)) epilogue.apply(SCALE, 1 / static_cast<float>(pixels));
  epilogue.clamp(bounds_of(y, op.activation));
  epilogue.produce(node.outputs[0]);
  add_reduction(
      builder,
      {is_quantized(y) ? POOLED_STEPS : SUM, input, y.shape[0], pixels, y.shape[3], static_cast<float>(zero_of(y))},
      epilogue);
}

// A kernel cannot report a position outside its window, so they must be known to come from a pooling that has none.
void lower_unpool(Builder& builder, const Node& node, const ops::MaxUnpool& op) {
  const Graph& graph = builder.graph;
  const NodeId source = builder.uses.producer[node.inputs[1]];
  const auto* pooling = source == kNoNode ? nullptr : graph.nodes[source].as<ops::MaxPoolWithArgmax>();
  require(
      pooling != nullptr && graph.nodes[source].outputs[1] == node.inputs[1] && pooling->window.size == op.window.size,
      "an unpooling's positions do not come from a pooling of the same size on the device");
  const Dims &x = graph.input(node).shape, &y = graph.output(node).shape;
  const Operand positions = builder.read(node.inputs[1]);
  builder.name("max_unpool");
  Launch launch = image_launch(builder, "unpool", node);
  describe_window(launch.parameters, slide_of(op.window, 0, x, y), slide_of(op.window, 1, x, y));
  launch.parameters.shape("POSITIONS_TYPE", positions.storage);
  launch.parameters.value("ROWS", y[0] * y[1] * y[2]);
  launch.buffers.push_back(positions.value);
  finish_image(builder, std::move(launch), node.outputs[0]);
}

// As cl/resize.cl reads it.
struct ResizeSample {
  int32_t low, high;
  float weight_of_high;
  int32_t unused = 0;
};

// In float, as LiteRT does it, since the nearest pixel depends on the rounding.
ResizeSample sample_at(const ops::Resize& op, Index position, Index from, Index to) {
  const Index ends = op.align_corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float shift = op.half_pixel_centers ? 0.5F : 0, place = (static_cast<float>(position) + shift) * scale;
  const auto inside = [&](float pixel) { return to_int32(std::clamp<Index>(static_cast<Index>(pixel), 0, from - 1)); };
  if (op.kind == ops::Resize::nearest) return {inside(op.align_corners ? std::round(place) : std::floor(place)), 0, 0};
  const float low = std::floor(place - shift);
  return {inside(low), inside(std::ceil(place - shift)), place - shift - low};
}

void lower_resize(Builder& builder, const Node& node, const ops::Resize& op) {
  const Dims &x = builder.graph.input(node).shape, &y = builder.graph.output(node).shape;
  std::vector<ResizeSample> samples;
  std::vector<CopyAxis> axes = strided_axes(y, dense_strides(x));
  for (const int axis : {1, 2}) {
    for (Index position = 0; position < y[axis]; ++position) {
      axes[axis].sources.push_back(samples.emplace_back(sample_at(op, position, x[axis], y[axis])).low);
    }
  }
  if (op.kind == ops::Resize::nearest) {
    builder.name("resize_nearest");
    return add_copy(builder, {builder.read(node.inputs[0]), builder.write(node.outputs[0]), std::move(axes)});
  }
  builder.name("resize_bilinear");
  Launch launch = image_launch(builder, "resize", node);
  describe_window(launch.parameters, {x[1], y[1]}, {x[2], y[2]});
  launch.buffers.push_back(builder.upload(samples));
  finish_image(builder, std::move(launch), node.outputs[0]);
}

void lower_window(Builder& builder, const Node& node) {
  if (const auto* op = node.as<ops::Pool>()) lower_pool(builder, node, *op);
  if (const auto* op = node.as<ops::MaxUnpool>()) lower_unpool(builder, node, *op);
  if (const auto* op = node.as<ops::Resize>()) lower_resize(builder, node, *op);
  if (const auto* op = node.as<ops::MaxPoolWithArgmax>()) {
    builder.name("max_pool_with_argmax");
    add_pooling(builder, node, POOL_PLACE, op->window, {}, node.outputs[1]);
    add_pooling(builder, node, POOL_MAXIMUM, op->window, op->activation, node.outputs[0]);
  }
}

}  // namespace

const Family kWindowFamily = {is_one_of<ops::Pool, ops::MaxPoolWithArgmax, ops::MaxUnpool, ops::Resize>, refuse_window,
                              lower_window};

}  // namespace slipstream::opencl
