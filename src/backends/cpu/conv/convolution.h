// One description for all that multiplies a window of an image by constant weights: convolutions of every kind, fully
// connected layers and products with a constant matrix.
#pragma once

#include <optional>

#include "backends/cpu/conv/layer.h"

namespace slipstream::cpu {

// A window along one axis.
struct Slide {
  Index size = 1, stride = 1, dilation = 1, before = 0;

  Index span() const { return (size - 1) * dilation + 1; }
  Range covered_by(Range outputs) const {
    return {outputs.begin * stride - before, (outputs.end - 1) * stride - before + span()};
  }
  friend bool operator==(const Slide&, const Slide&) = default;
};

struct Geometry {
  Index batch = 1;
  Extent in, out;
  Slide y, x;
  // An image one pixel wide is handled as one pixel high, which is the same in memory: kernels run along lines.
  bool turned = false;

  bool is_pointwise() const { return y == Slide{} && x == Slide{} && in.pixels() == out.pixels(); }
  // How far the windows reach beyond the image.
  Margins margins() const;
};

Geometry image_geometry(const Dims& input, const Dims& output, const ops::Window& window);

enum class Numerics {
  real,     // Float throughout.
  bytes,    // 8-bit activations and weights.
  shorts,   // 16-bit activations.
  dynamic,  // Float activations, quantised on the fly for integer weights.
};

struct Convolution : Geometry {
  TensorId input, filter, bias, output;
  Numerics numerics;
  ops::Clamp activation;
  Index groups = 1;
  bool transposed = false;
  bool is_matrix = false;  // Its lines are independent rows, one pixel each.
  bool asymmetric = false;
  // Distances in the filter, in elements.
  struct {
    Index output, y, x, input;
  } strides;

  Index group_inputs() const { return in.channels / groups; }
  Index group_outputs() const { return out.channels / groups; }
  Index weight_count() const { return out.channels * y.size * x.size * group_inputs(); }
  Index macs() const { return (transposed ? in : out).pixels() * weight_count(); }
  bool is_depthwise() const { return groups > 1 && groups == in.channels; }
};

// Nothing if the node is of another kind, or has types or run-time weights that no layer takes. Works on imported
// nodes.
std::optional<Numerics> convolution_numerics(const Graph& graph, const Node& node);

// Whether a float holds each partial sum of a constant bias, or of none, and whole products whose sizes add up to at
// most `products`.
bool sums_fit_floats(const Graph& graph, TensorId bias, Index products);

// For a specialised node that has numerics.
Convolution describe_convolution(const Graph& graph, const Node& node);

}  // namespace slipstream::cpu
