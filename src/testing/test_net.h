// Random convolutional layers of every type, for the tests of CpuAcc's layers and chains.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "kernels/table.h"
#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {

using ops::Padding;

// The types of a layer's activations and weights.
struct Types {
  DType activations, weights;
  bool per_channel = false;

  bool is_float() const { return activations == DType::f32; }
};

constexpr Types kAllTypes[] = {
    {DType::f32, DType::f32},      {DType::f32, DType::f16},      {DType::u8, DType::u8},
    {DType::i8, DType::i8},        {DType::i8, DType::i8, true},  {DType::i16, DType::i8, true},
    {DType::f32, DType::i8},       {DType::f32, DType::i8, true}, {DType::i8, DType::i4, true},
    {DType::f32, DType::i4, true}, {DType::i8, DType::i2, true},  {DType::f32, DType::i2},
};

// Activations stay within about [-2, 2]: weights shrink with the root of a sum's length.
class Net : public TestGraph {
 public:
  Net(unsigned seed, Types chosen) : TestGraph(seed), types(chosen) {}

  TensorId image(const Dims& shape) { return input(types.activations, shape, quantization(types.activations, 1)); }
  TensorId layer(const Op& op, const std::vector<TensorId>& inputs) {
    return add(op, inputs, types.activations, quantization(types.activations, 2));
  }

  template <class Conv>
  TensorId convolve(TensorId x, const Conv& op, const Dims& filter_shape) {
    const int axis = std::is_same_v<Conv, ops::DepthwiseConv2D> ? 3 : 0;
    const Index outputs = filter_shape[axis], terms = elements(filter_shape) / outputs;
    most_terms = std::max(most_terms, terms);
    const TensorId filter = weights(filter_shape, axis, 2 / std::sqrt(terms));
    const DType bias_type = types.is_float() ? DType::f32 : (types.activations == DType::i16 ? DType::i64 : DType::i32);
    const Spread spread = types.is_float() ? Spread{} : Spread{-300, 300};
    return layer(op, {x, filter, pick(0, 4) == 0 ? kNoTensor : constant(bias_type, {outputs}, {}, spread)});
  }

  TensorId conv(TensorId x, Index outputs, Index size, Index stride = 1) {
    return convolve(x, ops::Conv2D{same(stride), activation()}, {outputs, size, size, channels(x)});
  }
  TensorId depthwise(TensorId x, Index size, Index stride = 1) {
    return convolve(x, ops::DepthwiseConv2D{same(stride), activation()}, {1, size, size, channels(x)});
  }

  Index channels(TensorId x) const { return graph[x].shape.back(); }
  static ops::Window same(Index stride) { return {.stride = {stride, stride, 1}, .padding = Padding::same}; }
  ops::Clamp activation() { return one_of<ops::Clamp>({{}, {}, {0}, {0, 6}, {-1, 1}}); }

  ops::Window any_window(Index height, Index width, bool dilates) {
    ops::Window window{.size = {pick(1, 5), one_of<Index>({1, 2, 3, 3, 5, 7}), 1},
                       .padding = one_of({Padding::same, Padding::valid})};
    for (const int axis : {0, 1}) {
      window.stride[axis] = one_of<Index>({1, 1, 2, 3});
      window.dilation[axis] = dilates ? one_of<Index>({1, 1, 2, 3}) : 1;
      if ((window.size[axis] - 1) * window.dilation[axis] >= (axis == 0 ? height : width))
        window.padding = Padding::same;
    }
    return window;
  }

  // Each term of a float sum is under 4 / sqrt(terms), and adds a rounding error of the running sum. 8-bit layers are
  // exact. Dynamic-range layers round their input by multiplying, not dividing, which can move a near tie by a step.
  Tolerance tolerance(double growth = 1) const {
    const double terms = static_cast<double>(most_terms), rounding = growth * 8 * 0x1p-24 * (4 + std::sqrt(terms));
    const bool dynamic = types.is_float() && !is_floating(types.weights);
    return {rounding + (dynamic ? 2 * (2 / std::sqrt(terms)) / 127 : 0), 0, types.activations == DType::i16 ? 1 : 0};
  }

  // As in trained uint8 weights, only so many are further from their zero point than a signed byte reaches.
  void leave_outliers(TensorId filter, Index count) {
    const int zero = graph[filter].quantization.zero_point;
    const std::span values(const_cast<uint8_t*>(graph[filter].constant->as<uint8_t>()), graph[filter].count());
    for (uint8_t& value : values) value = std::clamp<int>(value, zero + INT8_MIN, zero + INT8_MAX);
    for (Index i = 0; i < count; ++i) values[pick(0, std::ssize(values) - 1)] = zero < 128 ? 255 : 0;
  }

  Types types;
  Index most_terms = 1;

 private:
  TensorId weights(const Dims& shape, int axis, double range) {
    if (is_floating(types.weights)) {
      const TensorId id = constant(types.weights, shape, {}, {-range, range});
      graph[id] = {DType::f32, shape, {}, Constant::widening(graph[id].constant, shape, {})};
      return id;
    }
    const double steps = is_packed(types.weights) ? 1 << (bit_width(types.weights) - 1) : 127;
    Quantization scales{static_cast<float>(range / steps),
                        types.weights == DType::u8 ? static_cast<int32_t>(pick(90, 160)) : 0};
    if (types.per_channel) {
      VaryingScales varying{.scales = std::vector<float>(shape[axis]), .zero_points = {}, .axis = axis};
      for (float& scale : varying.scales) scale = static_cast<float>(range / steps * real(0.5, 1));
      scales = {varying.scales[0], 0, std::make_shared<VaryingScales>(varying)};
    }
    const TensorId id = constant(types.weights, shape, scales);
    if (types.weights == DType::u8 && scales.zero_point % 2 == 0) leave_outliers(id, scales.zero_point / 2 % 4);
    return id;
  }
};

template <class Body>
void for_each_case(unsigned seeds, Body body) {
  unsigned seed = 0;
  for (const Types& types : kAllTypes) {
    for (unsigned i = 0; i < seeds && !::testing::Test::HasFailure(); ++i, ++seed) {
      if (i % case_stride() != 0) continue;
      SCOPED_TRACE(text("seed ", seed, ", ", types.activations, " x ", types.weights));
      Net net(seed, types);
      body(net);
    }
  }
}

inline bool is_dynamic(const Net& net) { return net.types.is_float() && !is_floating(net.types.weights); }
inline bool mentions(const std::string& kernels, const std::string& word) {
  return kernels.find(word) != std::string::npos;
}

// What the first step is called with these kernels.
inline std::string first_kernel(Net& net, const kernels::Table& table) {
  return run_guarded(*make_cpu_backend({.isa_cap = table.isa}), net.finished(), net.input_values, 1).kernels.front();
}

// Winograd's transforms magnify float rounding errors about tenfold.
constexpr double kWinogradGrowth = 10;

}  // namespace slipstream::testing
