// Convolutions, matrix products, pools and resizes, in every form of weights.
#include <cmath>

#include "abi/litert_ops.h"
#include "fuzz/maker.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

abi::Activation activation(Choices& c) { return static_cast<abi::Activation>(c.one_in(2) ? c.pick(0, 3) : 0); }

abi::PaddingKind padding(Choices& c, bool keeps_extents = false) {
  return !keeps_extents && c.one_in(3) ? abi::PaddingKind::valid : abi::PaddingKind::same;
}

// A stride or a dilation along each axis, which are often alike.
struct Steps {
  int y, x;
};

Steps steps(Choices& c, bool only_one) {
  if (only_one) return {1, 1};
  const int y = c.one_of({1, 1, 1, 2, 2, 3, 4});
  return {y, c.one_in(4) ? c.small(1, 5) : y};
}

Dims filter_shape(Maker& m, int x, Index outputs, Index size, Index depth) {
  if (size > 0) return {outputs, size, size, depth};
  Choices& c = m.choices;
  const Index height = c.one_of({1, 1, 3, 3, 3, 3, 2, 4, 5, 5, 7, 9}), width = c.one_in(4) ? c.pick(1, 7) : height;
  const bool is_sequence = !c.one_in(8);
  return {outputs, is_sequence && m.shape(x)[1] == 1 ? 1 : height, is_sequence && m.shape(x)[2] == 1 ? 1 : width,
          depth};
}

// Keeps some of the elements of each row.
void make_sparse(ModelTensor& tensor, Choices& c) {
  const Index width = byte_size(tensor.type), row = tensor.shape.back();
  SparseForm form;
  for (const Index extent : tensor.shape) {
    form.order.push_back(static_cast<int>(form.order.size()));
    form.levels.push_back({false, static_cast<int>(extent)});
  }
  SparseForm::Level& last = form.levels.back() = {true, 0, {0}};
  Bytes kept;
  for (Index i = 0, count = elements(tensor.shape); i < count; ++i) {
    if (c.noise() % 3 == 0) {
      last.indices.push_back(static_cast<int>(i % row));
      kept.insert(kept.end(), tensor.values.begin() + i * width, tensor.values.begin() + (i + 1) * width);
    }
    if ((i + 1) % row == 0) last.segments.push_back(static_cast<int>(last.indices.size()));
  }
  tensor.values = std::move(kept);
  tensor.sparse = std::move(form);
}

int weights(Maker& m, DType input, const Dims& shape, int channel_axis, bool may_have_blocks = false) {
  Choices& c = m.choices;
  require(elements(shape) > 0, "the weights are empty");
  const Index depth = elements(shape) / shape[channel_axis];
  const float spread = 1.7F / std::sqrt(static_cast<float>(depth));
  const DType type = input == f32  ? c.one_of({f32, f32, f32, f32, f32, f16, i8, i8, i4, i2})
                     : input == u8 ? u8
                                   : c.one_of({i8, i8, i8, i8, i8, i4, i2});
  Encoding encoding{type};
  if (!is_floating(type))
    encoding.quantization = {spread / static_cast<float>(std::min<Index>(integer_range(type).max, 127)),
                             type == u8 ? c.small(0, 255) : 0};
  if ((type == i8 || is_packed(type)) && !c.one_in(3)) {
    const bool has_blocks = may_have_blocks && input == f32 && depth % 16 == 0 && c.one_in(2);
    VaryingScales varying{
        std::vector<float>(shape[channel_axis] * (has_blocks ? depth / 16 : 1)), {}, channel_axis, has_blocks ? 16 : 0};
    for (float& scale : varying.scales)
      scale = encoding.quantization.scale * static_cast<float>(8 + c.noise() % 16) / 16;
    encoding.quantization = {varying.scales[0], 0, std::make_shared<const VaryingScales>(varying)};
  }
  int id = m.random(ModelTensor::constant, encoding, shape, spread);
  if (!is_packed(type) && c.one_in(24)) {
    make_sparse(m.model.tensors[id], c);
    const int dense = m.tensor({type, encoding.quantization, shape});
    m.model.nodes.push_back({"DENSIFY", {id}, {dense}});
    id = dense;
  }
  if (type != f16 && (input != f32 || type == f32 || !c.one_in(4))) return id;
  id = m.add("DEQUANTIZE", {id}, {}, {f32});
  m.activations.pop_back();
  return id;
}

int bias(Maker& m, DType input, Index outputs) {
  if (m.choices.one_in(6)) return -1;
  if (input == f32) return m.random(ModelTensor::constant, {f32}, {outputs}, 0.3F);
  return m.random(ModelTensor::constant, {input == i16 && m.choices.one_in(2) ? i64 : i32}, {outputs}, 30);
}

int any_convolution(Maker& m, int x) { return grow_convolution(m, x, 0, 0, false); }
int any_depthwise(Maker& m, int x) { return grow_depthwise(m, x, false); }
int three_by_three(Maker& m, int x) { return grow_convolution(m, x, 3, 0, true); }
int pointwise(Maker& m, int x) { return grow_convolution(m, x, 1, 0, true); }
int any_resize(Maker& m, int x) { return grow_resize(m, x, 0, 0); }

int transposed_convolution(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Dims in = m.shape(x), filter = filter_shape(m, x, m.channels(), 0, in[3]);
  const Steps stride = steps(c, false);
  const abi::TransposeConvParams params{padding(c), stride.x, stride.y, activation(c)};
  const auto extent = [&](int axis, Index step) {
    const Index slack = c.one_in(4) ? c.pick(0, step - 1) : 0;
    return params.padding == abi::PaddingKind::same ? in[axis] * step - slack
                                                    : (in[axis] - 1) * step + filter[axis] + slack;
  };
  const int shape = m.integers({in[0], extent(1, stride.y), extent(2, stride.x), filter[0]});
  const std::vector<int> inputs = {shape, weights(m, m.type(x), filter, 0), x, bias(m, m.type(x), filter[0])};
  return m.add("TRANSPOSE_CONV", inputs, params, m.like(x));
}

int convolution_3d(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(m.converted(x, f32), 5);
  const Dims in = m.shape(x);
  const Index outputs = c.pick(1, 18);
  Dims filter = {c.pick(1, 3), c.pick(1, 3), c.pick(1, 3), in[4], outputs};
  abi::Conv3DParams params{padding(c),    c.small(1, 2), c.small(1, 2), c.small(1, 2),
                           c.small(1, 2), c.small(1, 2), c.small(1, 2), activation(c)};
  const int biases = bias(m, f32, outputs);
  if (!c.one_in(3)) return m.add("CONV_3D", {x, m.random(ModelTensor::constant, {f32}, filter, 0.2F), biases}, params);
  std::swap(filter[3], filter[4]);
  params.padding = abi::PaddingKind::same;
  const int shape = m.integers(
      {in[0], in[1] * params.stride_depth, in[2] * params.stride_height, in[3] * params.stride_width, outputs});
  return m.add("CONV_3D_TRANSPOSE", {shape, m.random(ModelTensor::constant, {f32}, filter, 0.2F), x, biases}, params,
               {f32});
}

int fully_connected(Maker& m, int x) {
  Choices& c = m.choices;
  if (m.shape(x).size() < 2 || c.one_in(3)) x = m.of_rank(x, 2);
  const Index outputs = m.channels();
  const std::vector<int> inputs = {x, weights(m, m.type(x), {outputs, m.shape(x).back()}, 0, true),
                                   bias(m, m.type(x), outputs)};
  const abi::FullyConnectedParams params{activation(c), 0, c.one_in(2), c.one_in(2)};
  return m.add("FULLY_CONNECTED", inputs, params, m.like(x));
}

int matrix_product(Maker& m, int x) {
  Choices& c = m.choices;
  if (m.shape(x).size() < 2) x = m.of_rank(x, 2);
  const abi::BatchMatMulParams params{c.one_in(4), c.one_in(2), c.one_in(2)};
  Dims other = m.shape(x);
  const int rows = other.size() - 2, columns = rows + 1;
  other[rows] = other[params.adj_x != 0 ? rows : columns];
  other[columns] = m.channels();
  if (params.adj_y != 0) std::swap(other[rows], other[columns]);
  for (int axis = 0; axis < rows; ++axis) other[axis] = c.one_in(3) ? 1 : other[axis];
  const int factor = c.one_in(2) ? m.operand(m.like(x), other)
                                 : weights(m, m.type(x), {other[rows], other[columns]}, params.adj_y != 0 ? 0 : 1);
  return m.add("BATCH_MATMUL", {x, factor}, params, m.like(x));
}

int pool(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Dims window = c.one_in(5) ? m.shape(x) : filter_shape(m, x, 1, 0, 1);
  const Steps stride = steps(c, false);
  const abi::PoolParams params{
      padding(c), stride.x, stride.y, static_cast<int>(window[2]), static_cast<int>(window[1]), activation(c)};
  return m.add(c.one_of({"MAX_POOL_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"}), {x},
               params);
}

constexpr Growth kLayerGrowths[] = {
    any_convolution, any_convolution, any_convolution,        three_by_three,  three_by_three, pointwise,
    any_depthwise,   any_depthwise,   transposed_convolution, fully_connected, matrix_product, pool,
    any_resize,      convolution_3d,
};

}  // namespace

int grow_convolution(Maker& m, int x, Index size, Index outputs, bool keeps_extents) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Index inputs = m.shape(x)[3];
  Index groups = outputs == 0 && c.one_in(6) ? c.one_of<Index>({2, 3, 4, inputs}) : 1;
  if (groups == 0 || inputs % groups != 0) groups = 1;
  if (outputs == 0) outputs = round_up(m.channels(), groups);
  const int filter = weights(m, m.type(x), filter_shape(m, x, outputs, size, inputs / groups), 0);
  const Steps stride = steps(c, keeps_extents), dilation = steps(c, !c.one_in(5));
  const abi::ConvParams params{padding(c, keeps_extents), stride.x, stride.y, activation(c), dilation.x, dilation.y};
  const int biases = bias(m, m.type(x), outputs);
  return m.add("CONV_2D", {x, filter, biases}, params, m.like(x));
}

int grow_depthwise(Maker& m, int x, bool keeps_extents) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Index outputs = m.shape(x)[3] * (keeps_extents ? 1 : c.one_of({1, 1, 1, 1, 2, 3, 8}));
  const int filter = weights(m, m.type(x), filter_shape(m, x, 1, 0, outputs), 3);
  const Steps stride = steps(c, keeps_extents), dilation = steps(c, !c.one_in(5));
  const abi::DepthwiseConvParams params{
      padding(c, keeps_extents), stride.x, stride.y, 0, activation(c), dilation.x, dilation.y};
  const int biases = bias(m, m.type(x), outputs);
  return m.add("DEPTHWISE_CONV_2D", {x, filter, biases}, params, m.like(x));
}

int grow_resize(Maker& m, int x, Index height, Index width) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  if (height == 0) {
    const Index factor = c.pick(0, 4);
    height = factor > 0 ? m.shape(x)[1] * factor : c.pick(1, 40);
    width = factor > 0 ? m.shape(x)[2] * factor : c.pick(1, 40);
  }
  const Index mode = c.pick(0, 2);
  const char* name = c.one_of({"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"});
  return m.add(name, {x, m.integers({height, width})}, abi::ResizeParams{mode == 1, mode == 2});
}

std::span<const Growth> layer_growths() { return kLayerGrowths; }

}  // namespace slipstream::fuzz
