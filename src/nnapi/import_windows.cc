// Convolutions, matrix products, pooling and resizing.
#include <algorithm>
#include <cmath>

#include "nnapi/import.h"

namespace slipstream::nnapi {
namespace {

using ops::Padding;
using ops::Window;

// Reads the padding and the strides, and moves `next` past them.
Window read_window(const Import& m, size_t& next) {
  Window window{.padding = Padding::given};
  if (m.form() == 0) {
    const int32_t code = m.integer(next++);
    require(code == nn::padding_same || code == nn::padding_valid, "padding scheme ", code, " is unknown");
    window.padding = code == nn::padding_same ? Padding::same : Padding::valid;
  } else {
    for (Index* margin : {&window.before[1], &window.after[1], &window.before[0], &window.after[0]}) {
      *margin = m.integer(next++);
      require(*margin >= 0, "padding cannot be negative");
    }
  }
  window.stride[1] = m.positive(next++);
  window.stride[0] = m.positive(next++);
  return window;
}

Index reach_of(const Window& window, int axis) {
  return checked_multiply(window.size[axis] - 1, window.dilation[axis]);
}

// Kernels take explicit padding only where every window still meets the input.
bool is_padding_narrow(const Window& window) {
  return std::max(window.before[0], window.after[0]) <= reach_of(window, 0) &&
         std::max(window.before[1], window.after[1]) <= reach_of(window, 1);
}

// Explicit padding that equals one of the schemes becomes that, which the fastest kernels look for.
void recognize_scheme(Window& window, const Dims& x) {
  if (window.padding != Padding::given) return;
  bool is_same = true;
  for (int axis = 0; axis < 2; ++axis) {
    const Index extent = x[axis + 1], stride = window.stride[axis];
    const Index total =
        std::max<Index>((ceil_div(extent, stride) - 1) * stride + reach_of(window, axis) + 1 - extent, 0);
    is_same = is_same && window.before[axis] == total / 2 && window.after[axis] == total - total / 2;
  }
  if (is_same) window.padding = Padding::same;
  if (window.before == ops::Spatial{} && window.after == ops::Spatial{}) window.padding = Padding::valid;
}

// The same real numbers in the other 8-bit type.
Tensor with_other_sign(const Tensor& tensor) {
  const bool is_signed = tensor.type == DType::i8;
  const Quantization& given = tensor.quantization;
  return {is_signed ? DType::u8 : DType::i8, {}, {given.scale, given.zero_point + (is_signed ? 128 : -128)}};
}

// The graph's filters have the sign of their input, and no zero point if they are signed.
TensorId convolve(Import& m, const Op& op, std::vector<TensorId> inputs) {
  const Tensor x = m[inputs[0]], filter = m[inputs[1]];
  const bool has_offset = filter.type == DType::i8 && filter.quantization.zero_point != 0;
  if (x.type == filter.type && !has_offset) return m.apply(op, inputs, m.result());
  inputs[0] = m.converted(inputs[0], with_other_sign(x));
  if (has_offset) inputs[1] = m.converted(inputs[1], with_other_sign(filter));
  return m.converted(m.apply(op, inputs, with_other_sign(m.result())), m.result());
}

TensorId filter_of(Import& m, size_t position, Window& window) {
  const TensorId filter = m.in(position);
  const Dims shape = m.shape(filter);
  require(shape.size() == 4, "a filter must have 4 axes");
  window.size = {shape[1], shape[2], 1};
  return filter;
}

TensorId bias_of(Import& m) {
  const TensorId bias = m.in(2);
  require(m.shape(bias).size() == 1, "a bias must have 1 axis");
  return bias;
}

void convolution(Import& m) {
  size_t next = 3;
  Window window = read_window(m, next);
  const Index factor = m.code() == Code::conv_2d ? 1 : m.positive(next++);  // The groups or the depth multiplier.
  const ops::Clamp activation = m.activation(next++);
  const size_t layout = next;
  window.dilation = {m.positive(layout + 2), m.positive(layout + 1), 1};
  TensorId x = m.image(layout);
  const TensorId filter = filter_of(m, 1, window);
  require(m.shape(x).size() == 4, "the input must have 4 axes");
  const bool is_depthwise = m.code() == Code::depthwise_conv_2d;
  const Index channels = m.shape(x)[3], depth = m.shape(filter)[3];
  require(is_depthwise ? depth == channels * factor : channels == depth * factor,
          "the filter does not fit the channels of the input");
  recognize_scheme(window, m.shape(x));
  if (!is_padding_narrow(window)) {
    const ops::Pad pad{.before = {0, window.before[0], window.before[1], 0},
                       .after = {0, window.after[0], window.after[1], 0}};
    x = m.apply(pad, {x, kNoTensor});
    window.padding = Padding::valid;
  }
  const Op op = is_depthwise ? Op{ops::DepthwiseConv2D{window, activation}} : Op{ops::Conv2D{window, activation}};
  m.give_image(convolve(m, op, {x, filter, bias_of(m)}), layout);
}

void transpose_convolution(Import& m) {
  size_t next = m.form() == 0 ? 4 : 3;
  Window window = read_window(m, next);
  const size_t layout = next + 1;
  std::vector<TensorId> inputs = {m.image(layout), filter_of(m, 1, window), bias_of(m)};
  require(is_padding_narrow(window), "the padding is as wide as the filter");
  if (m.form() == 0) {
    const ConstantPtr given = m[m.in(3)].constant;
    require(given && given->count() == 4, "the output's shape must be 4 constant numbers");
    const std::vector<Index> y = given->integers();
    inputs.push_back(m.integers(m.flag(layout) ? Dims{y[0], y[2], y[3], y[1]} : Dims{y[0], y[1], y[2], y[3]}));
  }
  m.give_image(convolve(m, ops::TransposeConv2D{window, m.activation(next)}, inputs), layout);
}

void transpose_convolution_ex(Import& m) {
  size_t next = 3;
  m.give(ops::TransposeConv2D{read_window(m, next)}, {m.in(2), m.in(1), kNoTensor, m.in(0)});
}

void fully_connected(Import& m) {
  const ops::FullyConnected op{m.activation(3)};
  const std::vector<TensorId> inputs = {m.in(0), m.in(1), bias_of(m)};
  m.give(m[inputs[0]].type == m[inputs[1]].type ? m.apply(op, inputs, m.result()) : convolve(m, op, inputs));
}

template <ops::Pool::Kind kKind>
void pool(Import& m) {
  size_t next = 1;
  Window window = read_window(m, next);
  window.size = {m.positive(next + 1), m.positive(next), 1};
  const size_t layout = next + 3;
  const TensorId x = m.image(layout);
  require(m.shape(x).size() == 4, "the input must have 4 axes");
  recognize_scheme(window, m.shape(x));
  require(is_padding_narrow(window), "the padding is as wide as the window");
  m.give_image(m.apply(ops::Pool{kKind, window, m.activation(next + 2)}, {x}), layout);
}

template <ops::Resize::Kind kKind>
void resize(Import& m) {
  const ops::Resize op{kKind, m.flag(4), m.flag(5)};
  require(!op.align_corners || !op.half_pixel_centers, "it cannot both align corners and use half-pixel centres");
  const TensorId x = m.image(3);
  const auto extent = [&](size_t position, int axis) -> Index {
    if (m.form() == 0) return m.positive(position);
    const float scaled = std::floor(static_cast<float>(m.shape(x)[axis]) * m.real(position));
    require(scaled >= 1 && scaled < 0x1p31F, "the scale ", m.real(position), " is out of range");
    return static_cast<Index>(scaled);
  };
  m.give_image(m.apply(op, {x, m.integers({extent(2, 1), extent(1, 2)})}), 3);
}

constexpr Rule kWindowRules[] = {
    {Code::conv_2d, convolution},
    {Code::depthwise_conv_2d, convolution},
    {Code::grouped_conv_2d, convolution},
    {Code::transpose_conv_2d, transpose_convolution},
    {Code::transpose_conv_ex, transpose_convolution_ex},
    {Code::fully_connected, fully_connected},
    {Code::average_pool_2d, pool<ops::Pool::average>},
    {Code::max_pool_2d, pool<ops::Pool::max>},
    {Code::l2_pool_2d, pool<ops::Pool::l2>},
    {Code::resize_bilinear, resize<ops::Resize::bilinear>},
    {Code::resize_nearest_neighbor, resize<ops::Resize::nearest>},
};

}  // namespace

std::span<const Rule> window_rules() { return kWindowRules; }

}  // namespace slipstream::nnapi
