// Convolutions, matrix products, pooling and resizing.
#include "backends/nnapi/lowering.h"

namespace slipstream::nnapi_backend {
namespace {

// Each matrix of a batch becomes an operation of its own.
constexpr Index kMostMatrices = 64;

// NNAPI has no dynamic-range quantisation, so such weights become floats.
OperandId weights_of(Lowering& l) { return is_floating(l.input().type) ? l.real_in(1) : l.in(1); }

// It is never optional, and carries the scale of the sums.
OperandId bias_of(Lowering& l, OperandId x, OperandId weights, Index count) {
  const bool is_float = nn::is_float(l[x].type);
  const OperandId given = l.node().has_input(2) ? l.reshaped(l.in(2), {count})
                                                : l.zeros(is_float ? l[x].type : nn::Type::tensor_int32, count);
  if (is_float) return given;
  const float scale = l[x].scale * l[weights].scale;
  if (l[given].value == nullptr || !l.node().has_input(2)) {
    l[given].scale = scale;
    return given;
  }
  const OperandId own = l.temporary(given, {count});  // Another layer may share the values.
  l[own] = l[given];
  l[own].scale = scale;
  return own;
}

OperandIds product_inputs(Lowering& l) {
  const OperandId x = l.in(), weights = weights_of(l);
  return {x, weights, bias_of(l, x, weights, l.output().shape.back())};
}

void append_integers(Lowering& l, OperandIds& inputs, std::initializer_list<Index> values) {
  for (const Index value : values) inputs.push_back(l.integer(value));
}

void append_window(Lowering& l, OperandIds& inputs, const ops::Window& w) {
  append_integers(l, inputs, {w.before[1], w.after[1], w.before[0], w.after[0], w.stride[1], w.stride[0]});
}

void append_dilation(Lowering& l, OperandIds& inputs, const ops::Window& window) {
  if (window.dilation == ops::Spatial{1, 1, 1}) return;
  inputs.push_back(l.flag(false));
  append_integers(l, inputs, {window.dilation[1], window.dilation[0]});
}

void express(Lowering& l, const ops::Conv2D& op) {
  const Index groups = l.input().shape[3] / l.input(1).shape[3];
  OperandIds inputs = product_inputs(l);
  append_window(l, inputs, op.window);
  if (groups > 1) {
    require(op.window.dilation == ops::Spatial{1, 1, 1}, "NNAPI cannot dilate a grouped convolution");
    inputs.insert(inputs.end(), {l.integer(groups), l.activation(op.activation), l.flag(false)});
    return l.emit(Code::grouped_conv_2d, inputs, {l.out()});
  }
  inputs.push_back(l.activation(op.activation));
  append_dilation(l, inputs, op.window);
  l.emit(Code::conv_2d, inputs, {l.out()});
}

void express(Lowering& l, const ops::DepthwiseConv2D& op) {
  OperandIds inputs = product_inputs(l);
  append_window(l, inputs, op.window);
  inputs.insert(inputs.end(), {l.integer(l.output().shape[3] / l.input().shape[3]), l.activation(op.activation)});
  append_dilation(l, inputs, op.window);
  l.emit(Code::depthwise_conv_2d, inputs, {l.out()});
}

void express(Lowering& l, const ops::TransposeConv2D& op) {
  const ops::Window& window = op.window;
  require(window.padding != ops::Padding::given, "its padding is neither SAME nor VALID");
  const bool as_extension = l.has_extensions() && !l.node().has_input(2) && op.activation == ops::Clamp{} &&
                            (l.input().type == DType::f32 || l.input().type == DType::u8);
  const OperandId shape = l.integers(l.output().shape);
  OperandIds inputs = as_extension ? OperandIds{shape, weights_of(l), l.in()} : product_inputs(l);
  if (!as_extension) inputs.push_back(shape);
  const Index padding = window.padding == ops::Padding::same ? nn::padding_same : nn::padding_valid;
  append_integers(l, inputs, {padding, window.stride[1], window.stride[0]});
  if (!as_extension) inputs.insert(inputs.end(), {l.activation(op.activation), l.flag(false)});
  l.emit(as_extension ? Code::transpose_conv_ex : Code::transpose_conv_2d, inputs, {l.out()});
}

void express(Lowering& l, const ops::FullyConnected& op) {
  const Index columns = l.input(1).shape[0], depth = l.input(1).shape[1], rows = l.input().count() / depth;
  OperandIds inputs = product_inputs(l);
  if (l[inputs[1]].channel_scales.empty()) {
    if (l.input().shape.size() < 2) inputs[0] = l.reshaped(inputs[0], {rows, depth});
    inputs.push_back(l.activation(op.activation));
    return l.emit_reshaped(Code::fully_connected, inputs, {rows, columns}, l.out());
  }
  // Only convolutions take a scale for each channel.
  inputs[0] = l.reshaped(inputs[0], {1, 1, rows, depth});
  inputs[1] = l.reshaped(inputs[1], {columns, 1, 1, depth});
  append_window(l, inputs, {});
  inputs.push_back(l.activation(op.activation));
  l.emit_reshaped(Code::conv_2d, inputs, {1, 1, rows, columns}, l.out());
}

// The matrices of a batch, each with its depth last.
OperandIds matrices(Lowering& l, OperandId x, bool transpose) {
  const Dims given = l.shape(x);
  Dims shape = {elements(given, 0, given.size() - 2), given[given.size() - 2], given.back()};
  require(shape[0] <= kMostMatrices, "it multiplies more than ", kMostMatrices, " matrices");
  if (transpose) {
    const Dims order = {0, 2, 1};
    x = l.apply(Code::transpose, {l.reshaped(x, shape), l.integers(order)}, permuted(shape, order));
    shape = l.shape(x);
  }
  x = l.reshaped(x, {shape[0] * shape[1], shape[2]});
  if (shape[0] == 1) return {x};
  OperandIds parts;
  for (Index i = 0; i < shape[0]; ++i) parts.push_back(l.temporary(x, {shape[1], shape[2]}));
  l.emit(Code::split, {x, l.integer(0), l.integer(shape[0])}, parts);
  return parts;
}

// The position among an operand's matrices of the one that meets the result's `index`th.
Index broadcast_position(const Dims& operand, const Dims& result, Index index) {
  const Dims strides = broadcast_strides(operand, result);
  Index offset = 0;
  for (int axis = result.size() - 1; axis >= 0; --axis) {
    offset += index % result[axis] * strides[axis];
    index /= result[axis];
  }
  return offset;
}

Dims batch_axes(Dims shape) {
  shape.erase(shape.size() - 1);
  shape.erase(shape.size() - 1);
  return shape;
}

// BATCH_MATMUL came only with feature level 6.
void express(Lowering& l, const ops::MatMul& op) {
  const Dims &y = l.output().shape, batch = batch_axes(y);
  const Index count = elements(batch), rows = y[y.size() - 2], columns = y.back();
  require(count <= kMostMatrices, "it multiplies more than ", kMostMatrices, " matrices");
  const OperandIds left = matrices(l, l.in(), op.transpose_a), right = matrices(l, weights_of(l), !op.transpose_b);
  const OperandId bias = bias_of(l, left[0], right[0], columns), none = l.activation({});
  if (count == 1) {
    return l.emit_reshaped(Code::fully_connected, {left[0], right[0], bias, none}, {rows, columns}, l.out());
  }
  OperandIds products;
  for (Index i = 0; i < count; ++i) {
    const OperandId a = left[broadcast_position(batch_axes(l.input(0).shape), batch, i)];
    const OperandId b = right[broadcast_position(batch_axes(l.input(1).shape), batch, i)];
    l.emit(Code::fully_connected, {a, b, bias, none}, {products.emplace_back(l.temporary(l.out(), {rows, columns}))});
  }
  products.push_back(l.integer(0));
  l.emit_reshaped(Code::concatenation, products, {count * rows, columns}, l.out());
}

void express(Lowering& l, const ops::Pool& op) {
  constexpr Code kByKind[] = {Code::max_pool_2d, Code::average_pool_2d, Code::l2_pool_2d};
  OperandIds inputs = {l.in()};
  append_window(l, inputs, op.window);
  append_integers(l, inputs, {op.window.size[1], op.window.size[0]});
  inputs.push_back(l.activation(op.activation));
  l.emit(kByKind[op.kind], inputs, {l.out()});
}

void express(Lowering& l, const ops::Resize& op) {
  const bool is_nearest = op.kind == ops::Resize::nearest, has_mode = op.align_corners || op.half_pixel_centers;
  require(!op.align_corners || !op.half_pixel_centers, "NNAPI cannot both align corners and use half-pixel centres");
  OperandIds inputs = {l.in(), l.integer(l.output().shape[2]), l.integer(l.output().shape[1])};
  if (is_nearest || has_mode) inputs.push_back(l.flag(false));
  if (has_mode) inputs.insert(inputs.end(), {l.flag(op.align_corners), l.flag(op.half_pixel_centers)});
  l.emit(is_nearest ? Code::resize_nearest_neighbor : Code::resize_bilinear, inputs, {l.out()});
}

constexpr Rule kWindowRules[] = {
    rule<ops::Conv2D, express>(),         rule<ops::DepthwiseConv2D, express>(), rule<ops::TransposeConv2D, express>(),
    rule<ops::FullyConnected, express>(), rule<ops::MatMul, express>(),          rule<ops::Pool, express>(),
    rule<ops::Resize, express>(),
};

}  // namespace

std::span<const Rule> window_rules() { return kWindowRules; }

}  // namespace slipstream::nnapi_backend
