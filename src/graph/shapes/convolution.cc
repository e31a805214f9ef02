#include <algorithm>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

using ops::Padding;
using ops::Window;

Index span_of(const Window& window, int axis) {
  return checked_add(checked_multiply(window.size[axis] - 1, window.dilation[axis]), 1);
}

// Settles the padding along one axis, and returns the number of places that the window takes.
Index slide(Window& window, int axis, Index extent) {
  const Index stride = window.stride[axis], span = span_of(window, axis);
  require(span <= INT32_MAX, "a window spans ", span, " elements");
  if (window.padding == Padding::same) {
    const Index places = ceil_div(extent, stride);
    const Index total = std::max<Index>((places - 1) * stride + span - extent, 0);
    window.before[axis] = total / 2;
    window.after[axis] = total - total / 2;
    return places;
  }
  if (window.padding == Padding::valid) window.before[axis] = window.after[axis] = 0;
  const Index padded = window.before[axis] + extent + window.after[axis];
  const Index places = (padded + stride - span) / stride;
  require(places >= 0, "a window that spans ", span, " elements does not fit in ", padded);
  return places;
}

Dims slide(Window& window, const Dims& x, Index channels) {
  Dims y = x;
  for (int axis = 0; axis < x.size() - 2; ++axis) y[axis + 1] = slide(window, axis, x[axis + 1]);
  y.back() = channels;
  return y;
}

// Takes the window's size from the filter, whose spatial axes start at `first_axis`, and checks the bias.
void read_filter(const Shaping& s, Window& window, int rank, int first_axis, int output_axis) {
  s.shape_of_rank(0, rank, "input");
  const Dims& filter = s.shape_of_rank(1, rank, "filter");
  require(elements(filter) > 0, "the filter is empty");
  std::copy_n(filter.begin() + first_axis, rank - 2, window.size.begin());
  check_scale_count(s.input(1));
  require(!s.has(2) || s.input(2).count() == filter[output_axis], "a bias does not fit ", filter[output_axis],
          " output channels");
}

void require_channels(const Shaping& s, bool fit) {
  require(fit, "a filter of shape ", s.shape(1), " does not fit the channels of an input of shape ", s.shape(0));
}

void infer(Shaping& s, ops::Conv2D& op) {
  read_filter(s, op.window, 4, 1, 0);
  const Dims &x = s.shape(0), &filter = s.shape(1);
  require_channels(s, x[3] > 0 && x[3] % filter[3] == 0 && filter[0] % (x[3] / filter[3]) == 0);
  s.set_shape(slide(op.window, x, filter[0]));
}

void infer(Shaping& s, ops::DepthwiseConv2D& op) {
  read_filter(s, op.window, 4, 1, 3);
  const Dims &x = s.shape(0), &filter = s.shape(1);
  require_channels(s, filter[0] == 1 && x[3] > 0 && filter[3] % x[3] == 0);
  s.set_shape(slide(op.window, x, filter[3]));
}

void infer(Shaping& s, ops::Conv3D& op) {
  read_filter(s, op.window, 5, 0, 4);
  require_channels(s, s.shape(0)[4] == s.shape(1)[3]);
  s.set_shape(slide(op.window, s.shape(0), s.shape(1)[4]));
}

// The padding is that of the convolution which would turn y into x. `after` is negative where y reaches past the last
// window, so that y = (x - 1) * stride + span - before - after.
void transposed(Shaping& s, Window& window, Index channels) {
  const Dims& x = s.shape(0);
  require_channels(s, x.back() == s.shape(1).back());
  const auto reach = [&](int axis) { return (x[axis + 1] - 1) * window.stride[axis] + span_of(window, axis); };
  Dims y = x;
  y.back() = channels;
  for (int axis = 0; axis < x.size() - 2; ++axis) {
    y[axis + 1] = window.padding == Padding::same ? x[axis + 1] * window.stride[axis]
                                                  : reach(axis) - window.before[axis] - window.after[axis];
  }
  if (s.has(3)) y = s.dims(3);
  s.set_shape(y);
  require(y.size() == x.size() && y.back() == channels && slide(window, y, x.back()) == x, "an input of shape ", x,
          " cannot give the output shape ", y);
  for (int axis = 0; axis < x.size() - 2; ++axis) window.after[axis] = reach(axis) - window.before[axis] - y[axis + 1];
}

void infer(Shaping& s, ops::TransposeConv2D& op) {
  read_filter(s, op.window, 4, 1, 0);
  transposed(s, op.window, s.shape(1)[0]);
}

void infer(Shaping& s, ops::TransposeConv3D& op) {
  read_filter(s, op.window, 5, 0, 3);
  transposed(s, op.window, s.shape(1)[3]);
}

void infer(Shaping& s, ops::Pool& op) {
  const Dims& x = s.shape();
  Window& window = op.window;
  const bool has_depth = window.size[2] != 1 || window.stride[2] != 1;
  require(x.size() == 5 || (x.size() == 4 && !has_depth), "an input of shape ", x, " cannot be pooled");
  require(elements({window.size[0], window.size[1], window.size[2]}) > 0, "the window is empty");
  s.set_shape(slide(window, x, x.back()));
}

void infer(Shaping& s, ops::MaxPoolWithArgmax& op) {
  const Dims& x = s.shape_of_rank(0, 4, "input");
  const Dims y = slide(op.window, x, x.back());
  s.set_shape(y, 0);
  s.set_shape(y, 1);
}

void infer(Shaping& s, ops::MaxUnpool& op) {
  const Dims& x = s.shape_of_rank(0, 4, "input");
  require(s.shape(1) == x, "values of shape ", x, " have positions of shape ", s.shape(1));
  s.set_shape({x[0], x[1] * op.window.size[0], x[2] * op.window.size[1], x[3]});
}

// A product over no elements is a constant, so no kernel meets one.
void set_product_shape(const Shaping& s, const Dims& y, Index depth) {
  s.set_shape(y);
  if (depth > 0) return;
  const Tensor& output = s.graph.output(s.node);
  s.set_integers(y, std::vector<Index>(elements(y), is_floating(output.type) ? 0 : output.quantization.zero_point));
}

void infer(Shaping& s, ops::FullyConnected& op) {
  const Dims& x = s.shape(0);
  const Dims& weights = s.shape_of_rank(1, 2, "weights");
  const Index outputs = weights[0], depth = weights[1];
  check_scale_count(s.input(1));
  require(!s.has(2) || s.input(2).count() == outputs, "a bias does not fit ", outputs, " outputs");
  const bool fits = op.keep_dims || depth == 0 ? !x.empty() && x.back() == depth : elements(x) % depth == 0;
  require(fits, "weights of shape ", weights, " do not fit an input of shape ", x);
  Dims y = x;
  if (!op.keep_dims) y = {depth == 0 ? elements(x, 0, x.size() - 1) : elements(x) / depth, 0};
  y.back() = outputs;
  set_product_shape(s, y, depth);
}

void infer(Shaping& s, ops::MatMul& op) {
  Dims a = s.shape(0), b = s.shape(1);
  require(a.size() >= 2 && b.size() >= 2, "shapes ", a, " and ", b, " are not both matrices");
  check_scale_count(s.input(1));
  if (op.transpose_a) std::swap(a[a.size() - 2], a.back());
  if (op.transpose_b) std::swap(b[b.size() - 2], b.back());
  const Index depth = a.back();
  require(depth == b[b.size() - 2], "matrices of shapes ", s.shape(0), " and ", s.shape(1), " cannot be multiplied");
  a.back() = b[b.size() - 2] = 1;
  set_product_shape(s, broadcast(a, b), depth);
}

void infer(Shaping& s, ops::Resize& /*op*/) {
  const Dims& x = s.shape_of_rank(0, 4, "input");
  const Dims size = s.dims(1);
  require(size.size() == 2 && size[0] > 0 && size[1] > 0 && x[1] > 0 && x[2] > 0, "an image of shape ", x,
          " cannot be resized to ", size);
  s.set_shape({x[0], size[0], size[1], x[3]});
}

constexpr Rule kConvolutionRules[] = {
    rule<ops::Conv2D, infer>(),
    rule<ops::DepthwiseConv2D, infer>(),
    rule<ops::TransposeConv2D, infer>(3),
    rule<ops::Conv3D, infer>(),
    rule<ops::TransposeConv3D, infer>(3),
    rule<ops::Pool, infer>(),
    rule<ops::MaxPoolWithArgmax, infer>(),
    rule<ops::MaxUnpool, infer>(),
    rule<ops::FullyConnected, infer>(),
    rule<ops::MatMul, infer>(),
    rule<ops::Resize, infer>(1),
};

}  // namespace

std::span<const Rule> convolution_rules() { return kConvolutionRules; }

}  // namespace slipstream::shapes
