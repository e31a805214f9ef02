#include "backends/cpu/conv/convolution.h"

#include <algorithm>
#include <utility>

namespace slipstream::cpu {
namespace {

// The filter's axis that runs over outputs; nothing for other operators.
std::optional<int> output_axis(const Graph& graph, const Node& node) {
  if (node.is<ops::Conv2D>() || node.is<ops::TransposeConv2D>() || node.is<ops::FullyConnected>()) return 0;
  if (node.is<ops::DepthwiseConv2D>()) return 3;
  const auto* matmul = node.as<ops::MatMul>();
  if (matmul == nullptr || matmul->transpose_a) return std::nullopt;
  const Dims& shape = graph.input(node, 1).shape;
  if (shape.size() < 2 || elements(shape, 0, shape.size() - 2) != 1) return std::nullopt;
  return shape.size() - (matmul->transpose_b ? 2 : 1);
}

bool has_usable_scales(const Tensor& filter, int axis, bool blocks_allowed) {
  const VaryingScales* varying = filter.quantization.varying.get();
  if (varying != nullptr && varying->block_size > 0) return blocks_allowed && varying->zero_points.empty();
  if (varying != nullptr && varying->axis != axis) return false;
  const IntegerRange range = integer_range(filter.type);
  for (Index i = 0, count = filter.quantization.scale_count(); i < count; ++i) {
    const Index zero = filter.quantization.zero_point_at(i);
    if (zero < range.min || zero > range.max) return false;
  }
  return static_cast<bool>(filter.quantization);
}

void describe_matrix(const Graph& graph, const Node& node, Convolution& conv) {
  const Dims& filter = graph[conv.filter].shape;
  const auto* matmul = node.as<ops::MatMul>();
  const bool outputs_first = matmul == nullptr || matmul->transpose_b;
  const Index outputs = filter[filter.size() - (outputs_first ? 2 : 1)],
              depth = filter[filter.size() - (outputs_first ? 1 : 2)];
  const Index rows = graph[conv.output].count() / outputs;
  conv.in = {rows, 1, depth};
  conv.out = {rows, 1, outputs};
  conv.is_matrix = true;
  conv.strides = {outputs_first ? depth : 1, 0, 0, outputs_first ? 1 : outputs};
  if (matmul != nullptr) {
    conv.asymmetric = matmul->asymmetric_inputs;
    return;
  }
  const auto& op = *node.as<ops::FullyConnected>();
  conv.activation = op.activation;
  conv.asymmetric = op.asymmetric_inputs;
}

template <class Op>
void describe_image(const Graph& graph, const Op& op, Convolution& conv) {
  const Tensor& filter = graph[conv.filter];
  static_cast<Geometry&>(conv) = image_geometry(graph[conv.input].shape, graph[conv.output].shape, op.window);
  conv.activation = op.activation;
  const Dims strides = dense_strides(filter.shape);
  if constexpr (std::is_same_v<Op, ops::DepthwiseConv2D>) {
    conv.groups = conv.in.channels;
    conv.strides = {1, strides[1], strides[2], 0};
  } else {
    conv.groups = conv.in.channels / filter.shape[3];
    conv.strides = {strides[0], strides[1], strides[2], 1};
  }
  if (conv.turned) std::swap(conv.strides.y, conv.strides.x);
  conv.transposed = std::is_same_v<Op, ops::TransposeConv2D>;
  // LiteRT's rule: symmetric only for a plain convolution whose channels share one scale.
  const VaryingScales* varying = filter.quantization.varying.get();
  conv.asymmetric = !std::is_same_v<Op, ops::Conv2D> ||
                    (varying != nullptr && std::any_of(varying->scales.begin(), varying->scales.end(),
                                                       [&](float scale) { return scale != varying->scales[0]; }));
}

}  // namespace

Margins Geometry::margins() const {
  const Range down = y.covered_by({0, out.height}), across = x.covered_by({0, out.width});
  return {std::max<Index>(0, -down.begin), std::max<Index>(0, down.end - in.height), std::max<Index>(0, -across.begin),
          std::max<Index>(0, across.end - in.width)};
}

Geometry image_geometry(const Dims& input, const Dims& output, const ops::Window& window) {
  const auto slide = [&](int axis) {
    return Slide{window.size[axis], window.stride[axis], window.size[axis] > 1 ? window.dilation[axis] : 1,
                 window.before[axis]};
  };
  Geometry geometry{input[0], {input[1], input[2], input[3]}, {output[1], output[2], output[3]}, slide(0), slide(1)};
  if (input[2] == 1 && output[2] == 1) {
    geometry.turned = true;
    std::swap(geometry.in.height, geometry.in.width);
    std::swap(geometry.out.height, geometry.out.width);
    std::swap(geometry.y, geometry.x);
  }
  return geometry;
}

std::optional<Numerics> convolution_numerics(const Graph& graph, const Node& node) {
  const std::optional<int> axis = output_axis(graph, node);
  if (!axis) return std::nullopt;
  const Tensor &input = graph.input(node), &filter = graph.input(node, 1), &output = graph.output(node);
  const Tensor* bias = node.has_input(2) ? &graph.input(node, 2) : nullptr;
  if (!filter.constant || filter.count() == 0 || (bias != nullptr && !bias->constant)) return std::nullopt;

  const bool narrow_filter = filter.type == DType::i8 || filter.type == DType::u8 || is_packed(filter.type);
  if (input.type == DType::f32) {
    if (output.type != DType::f32 || (bias != nullptr && bias->type != DType::f32)) return std::nullopt;
    if (filter.type == DType::f32) return Numerics::real;
    // Dynamic-range uint8 is a legacy form that really holds int8.
    if (!narrow_filter || filter.type == DType::u8) return std::nullopt;
    if (!has_usable_scales(filter, *axis, node.is<ops::FullyConnected>())) return std::nullopt;
    return Numerics::dynamic;
  }
  if (!is_affine(input) || !is_affine(output)) return std::nullopt;
  if (bias != nullptr && bias->type != DType::i32 && bias->type != DType::i64) return std::nullopt;
  if (!narrow_filter && (filter.type != DType::i16 || input.type != DType::i16)) return std::nullopt;
  if (!has_usable_scales(filter, *axis, false)) return std::nullopt;
  return input.type == DType::i16 ? Numerics::shorts : Numerics::bytes;
}

bool sums_fit_floats(const Graph& graph, TensorId bias, Index products) {
  const Index room = (1 << 24) - products;
  if (bias == kNoTensor) return room >= 0;
  const std::vector<Index> values = graph[bias].constant->integers();
  return std::all_of(values.begin(), values.end(), [&](Index value) { return value >= -room && value <= room; });
}

Convolution describe_convolution(const Graph& graph, const Node& node) {
  Convolution conv{};
  conv.input = node.inputs[0];
  conv.filter = node.inputs[1];
  conv.bias = node.has_input(2) ? node.inputs[2] : kNoTensor;
  conv.output = node.outputs[0];
  conv.numerics = convolution_numerics(graph, node).value_or(Numerics::real);
  conv.groups = 1;
  if (const auto* plain = node.as<ops::Conv2D>()) {
    describe_image(graph, *plain, conv);
  } else if (const auto* depthwise = node.as<ops::DepthwiseConv2D>()) {
    describe_image(graph, *depthwise, conv);
  } else if (const auto* transposed = node.as<ops::TransposeConv2D>()) {
    describe_image(graph, *transposed, conv);
  } else {
    describe_matrix(graph, node, conv);
  }
  return conv;
}

}  // namespace slipstream::cpu
