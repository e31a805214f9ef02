// Convolutions and matrix products.
#include <cmath>

#include "litert/translate/translation.h"
#include "litert/translate/window.h"

namespace slipstream::litert {
namespace {

using enum DType;

struct WeightRules {
  int channel_axis;
  bool blocks = false;             // Scales may vary along the depth too, if the input is float.
  bool signed_zero_point = false;  // Signed weights with one scale may have a zero point, if the input is quantised.
};

void check_weight_scales(const Translation& t, TensorId id, DType input, const WeightRules& rules) {
  const Tensor& weights = t.graph[id];
  const VaryingScales* varying = weights.quantization.varying.get();
  if (varying == nullptr) {
    t.quantized_if_narrow(id);
    const bool may_be_offset =
        weights.type == u8 || (rules.signed_zero_point && input != f32 && !is_packed(weights.type));
    require(may_be_offset || weights.quantization.zero_point == 0, "its weights' zero point is not 0");
    return;
  }
  require(weights.type != u8, "uint8 weights cannot have several scales");
  if (varying->block_size > 0) {
    require(rules.blocks && input == f32, "its weights cannot be quantised in blocks");
  } else {
    require(varying->axis == rules.channel_axis, "its weights' scales run along axis ", varying->axis, ", not ",
            rules.channel_axis);
  }
  // Converters give a channel of zeros the scale 0, and a block's scale may carry its sign.
  for (const float scale : varying->scales) {
    require(std::isfinite(scale) && (scale >= 0 || varying->block_size > 0), "its weights have the scale ", scale);
  }
  for (const int32_t zero_point : varying->zero_points) require(zero_point == 0, "its weights' zero points are not 0");
}

// Checks the types of x, weights and bias against each other, and returns them as a node's inputs.
std::vector<TensorId> product_inputs(Translation& t, TensorId x, TensorId weights, TensorId bias,
                                     const WeightRules& rules) {
  const DType type = t.graph[x].type;
  t.allow(x, {f32, u8, i8, i16});
  t.quantized_if_narrow(x);
  if (type == f32 && t.graph[weights].type == u8) {
    // Early converters labelled symmetric int8 weights as uint8.
    t.quantized_if_narrow(weights);
    const Tensor& labelled = t.graph[weights];
    const TensorId fixed = t.graph.add({i8, labelled.shape, {labelled.quantization.scale}});
    t.emit(ops::Bitcast{}, {weights}, {fixed});
    weights = fixed;
  }
  if (type == f32) t.allow(weights, {f32, i8, i4, i2});
  if (type == u8) t.allow(weights, {u8});
  if (type == i8) t.allow(weights, {i8, i4, i2});
  if (type == i16) t.allow(weights, {i8, i4, i2, i16});
  if (t.graph[weights].type != f32) check_weight_scales(t, weights, type, rules);
  if (type == f32) t.allow(bias, {f32});
  if (type == u8 || type == i8) t.allow(bias, {i32});
  if (type == i16) t.allow(bias, {i32, i64});
  return {x, weights, bias};
}

std::vector<TensorId> convolution_inputs(Translation& t, TensorId x, TensorId filter, TensorId bias, int channel_axis) {
  t.same_type(x, t.out());
  t.quantized_if_narrow(t.out());
  t.allow(filter, {f32, u8, i8, i4, i2});
  return product_inputs(t, x, filter, bias, {channel_axis});
}

template <class Op, class Params, int kChannelAxis>
void convolution(Translation& t) {
  t.expect_between(2, 3);
  const auto& p = t.params<Params>();
  const ops::Window window = checked_window(
      {.stride = {p.stride_height, p.stride_width, 1}, .dilation = {p.dilation_height, p.dilation_width, 1}},
      p.padding);
  t.emit(Op{window, fused_clamp(p.activation)}, convolution_inputs(t, t.in(0), t.in(1), t.optional_in(2), kChannelAxis),
         {t.out()});
}

void transpose_convolution(Translation& t) {
  t.expect_between(3, 4);
  t.allow(t.in(0), {i32});
  const auto& p = t.params<abi::TransposeConvParams>();
  const ops::Window window = checked_window({.stride = {p.stride_height, p.stride_width, 1}}, p.padding);
  std::vector<TensorId> inputs = convolution_inputs(t, t.in(2), t.in(1), t.optional_in(3), 0);
  inputs.push_back(t.in(0));
  t.emit(ops::TransposeConv2D{window, fused_clamp(p.activation)}, inputs, {t.out()});
}

// Several output extents fit one input extent. Whether the model's own is one of them, but not the usual one.
bool has_unusual_extent(const Translation& t, const ops::Window& window) {
  const Dims &x = t.input(0).shape, &filter = t.input(1).shape, &y = t.output().shape;
  if (x.size() != 4 || filter.size() != 4 || y.size() != 4) return false;
  bool unusual = false;
  for (int axis = 0; axis < 2; ++axis) {
    const Index stride = window.stride[axis];
    const Index excess = window.padding == ops::Padding::same
                             ? x[axis + 1] * stride - y[axis + 1]
                             : y[axis + 1] - (x[axis + 1] - 1) * stride - filter[axis + 1];
    if (excess < 0 || excess >= stride) return false;
    unusual |= excess > 0;
  }
  return unusual;
}

void mediapipe_transpose_convolution(Translation& t) {
  t.expect(3);
  t.allow(t.in(0), {f32});
  t.allow(t.in(1), {f32});
  const auto p = raw_options<abi::TransposeConvParams>(t);
  const ops::Window window = checked_window({.stride = {p.stride_height, p.stride_width, 1}}, p.padding);
  std::vector<TensorId> inputs = convolution_inputs(t, t.in(0), t.in(1), t.in(2), 0);
  if (has_unusual_extent(t, window)) {
    inputs.push_back(t.constant_integers({t.output().shape.begin(), t.output().shape.end()}));
  }
  t.emit(ops::TransposeConv2D{window}, inputs, {t.out()});
}

template <class Op>
void emit_3d(Translation& t, const std::vector<TensorId>& inputs) {
  for (const TensorId id : {inputs[0], inputs[1], inputs[2], t.out()}) t.allow(id, {f32});
  const auto& p = t.params<abi::Conv3DParams>();
  const ops::Window window = checked_window({.stride = {p.stride_depth, p.stride_height, p.stride_width},
                                             .dilation = {p.dilation_depth, p.dilation_height, p.dilation_width}},
                                            p.padding);
  t.emit(Op{window, fused_clamp(p.activation)}, inputs, {t.out()});
}

void convolution_3d(Translation& t) {
  t.expect_between(2, 3);
  emit_3d<ops::Conv3D>(t, {t.in(0), t.in(1), t.optional_in(2)});
}

void transpose_convolution_3d(Translation& t) {
  t.expect_between(3, 4);
  t.allow(t.in(0), {i32});
  emit_3d<ops::TransposeConv3D>(t, {t.in(2), t.in(1), t.optional_in(3), t.in(0)});
}

void fully_connected(Translation& t) {
  const auto& p = t.params<abi::FullyConnectedParams>();
  require(p.weights_format == 0, "its weights are shuffled");
  t.expect_between(2, 3);
  if (t.input().type == f32 || t.output().type != i16) t.same_type(t.in(), t.out());
  t.quantized_if_narrow(t.out());
  const auto inputs = product_inputs(t, t.in(0), t.in(1), t.optional_in(2),
                                     {.channel_axis = 0, .blocks = true, .signed_zero_point = true});
  const VaryingScales* varying = t.input(1).quantization.varying.get();
  const bool in_blocks = varying != nullptr && varying->block_size > 0;
  const ops::FullyConnected op{fused_clamp(p.activation), p.keep_num_dims != 0,
                               p.asymmetric_quantize_inputs != 0 || in_blocks};
  if (p.activation <= abi::Activation::relu6) return t.emit(op, inputs, {t.out()});

  // Only LiteRT's dynamic-range kernel takes the other activations, and it does apply them.
  require(t.input().type == f32 && t.input(1).type != f32 && p.activation != abi::Activation::sign_bit,
          "its fused activation is not supported");
  const TensorId linear = t.temporary(f32);
  t.emit(op, inputs, {linear});
  t.emit(ops::Unary{p.activation == abi::Activation::tanh ? ops::Unary::tanh : ops::Unary::logistic}, {linear},
         {t.out()});
}

void batch_matmul(Translation& t) {
  t.expect(2);
  const auto& p = t.params<abi::BatchMatMulParams>();
  t.allow(t.in(0), {f32, i8, i16});
  t.allow(t.in(1), {f32, i8, i16});
  TensorId left = t.in(0);
  if (t.input().type == i8 && t.input().constant && t.output().type == f32) {
    // A quantiser for dynamic range narrows any constant, also on this side.
    require(is_quantized(t.input()), "tensor ", left, " has no scale");
    left = t.temporary(f32);
    t.emit(ops::Convert{}, {t.in(0)}, {left});
  }
  if (t.graph[left].type != i8 || t.output().type != i32) t.same_type(left, t.out());
  t.quantized_if_narrow(t.out());
  if (t.graph[left].type != f32) t.quantized_if_narrow(t.in(1));
  const int column_axis = t.input(1).shape.size() - (p.adj_y != 0 ? 2 : 1);
  product_inputs(t, left, t.in(1), kNoTensor, {.channel_axis = column_axis, .signed_zero_point = true});
  t.emit(ops::MatMul{p.adj_x != 0, p.adj_y != 0, p.asymmetric_quantize_inputs != 0}, {left, t.in(1)}, {t.out()});
}

constexpr Rule kConvolutionRules[] = {
    {"CONV_2D", 8, convolution<ops::Conv2D, abi::ConvParams, 0>},
    {"DEPTHWISE_CONV_2D", 7, convolution<ops::DepthwiseConv2D, abi::DepthwiseConvParams, 3>},
    {"TRANSPOSE_CONV", 5, transpose_convolution},
    {"Convolution2DTransposeBias", 1, mediapipe_transpose_convolution, Rule::custom},
    {"CONV_3D", 1, convolution_3d},
    {"CONV_3D_TRANSPOSE", 1, transpose_convolution_3d},
    {"FULLY_CONNECTED", 14, fully_connected},
    {"BATCH_MATMUL", 4, batch_matmul},
};

}  // namespace

std::span<const Rule> convolution_rules() { return kConvolutionRules; }

}  // namespace slipstream::litert
