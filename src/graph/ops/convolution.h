// Operators that slide a window or multiply matrices. Images are [batch, spatial axes..., channels].
#pragma once

#include <array>

#include "base/index.h"
#include "graph/ops/elementwise.h"

namespace slipstream::ops {

using Spatial = std::array<Index, 3>;  // (height, width, unused) or (depth, height, width).

enum class Padding { same, valid, given };

// Specialisation fills `before` and `after` and, for convolutions, `size`; `padding` keeps saying where they came from.
struct Window {
  Spatial size = {1, 1, 1};
  Spatial stride = {1, 1, 1};
  Spatial dilation = {1, 1, 1};
  Padding padding = Padding::valid;
  Spatial before = {0, 0, 0};
  Spatial after = {0, 0, 0};

  friend bool operator==(const Window&, const Window&) = default;
};

// In these operators the bias may be absent (kNoTensor), but its place is always there. A float input with integer
// weights means dynamic-range quantisation: the input is quantised per image (convolutions) or per row (matrices).

// x, filter [outputs, height, width, inputs / groups], bias -> y
struct Conv2D {
  Window window;
  Clamp activation = {};
};

// x, filter [1, height, width, inputs x multiplier], bias -> y
struct DepthwiseConv2D {
  Window window;
  Clamp activation = {};
};

// x, filter [outputs, height, width, inputs], bias, [output shape] -> y
// Without the shape operand, the extent follows from the input's and the padding. `before` is cut from the result.
// It is never dilated.
struct TransposeConv2D {
  Window window;
  Clamp activation = {};
};

// x, filter [depth, height, width, inputs, outputs], bias -> y
struct Conv3D {
  Window window;
  Clamp activation = {};
};

// x, filter [depth, height, width, outputs, inputs], bias, [output shape] -> y
struct TransposeConv3D {
  Window window;
  Clamp activation = {};
};

// x -> y, over two or three spatial axes. Padding takes no part in the result.
struct Pool {
  enum Kind { max, average, l2 };
  Kind kind;
  Window window;
  Clamp activation = {};
};

// x -> y, positions. The maximum, and its row-major place in the window as a float.
struct MaxPoolWithArgmax {
  Window window;
  Clamp activation = {};
};

// x, positions -> y. Puts each value back where MaxPoolWithArgmax found it; the rest is zero.
struct MaxUnpool {
  Window window;
};

// x (read as rows of `depth`), weights [outputs, depth], bias -> y
struct FullyConnected {
  Clamp activation = {};
  bool keep_dims = false;
  bool asymmetric_inputs = false;
};

// a [..., rows, depth], b [..., depth, columns] -> y. The leading axes broadcast.
struct MatMul {
  bool transpose_a = false;
  bool transpose_b = false;
  bool asymmetric_inputs = false;
};

// x, [size] -> y
struct Resize {
  enum Kind { bilinear, nearest };
  Kind kind;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

}  // namespace slipstream::ops
