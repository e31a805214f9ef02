// For the tests of graph passes. Each pass must fire, and CpuRef must give the same results before and after.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "backends/reference/reference_backend.h"
#include "graph/passes.h"
#include "testing/test_graph.h"

namespace slipstream::testing {

using ops::Binary;
using ops::Reduce;
using ops::Unary;
constexpr DType f32 = DType::f32, i8 = DType::i8;

inline Graph simplified(const TestGraph& test, Tolerance tolerance = {}) {
  const Graph before = test.finished();
  Graph after = before;
  simplify(after);
  EXPECT_EQ(after.inputs, before.inputs);
  EXPECT_EQ(after.outputs, before.outputs);
  const auto backend = make_reference_backend();
  expect_close(before, run_guarded(*backend, after, test.input_values, 1),
               run_guarded(*backend, before, test.input_values, 1), tolerance);
  std::multiset<int> origins;
  for (const Node& node : after.nodes) origins.insert(node.origins.begin(), node.origins.end());
  for (const int origin : origins) EXPECT_EQ(origins.count(origin), 1U);
  return after;
}

// The names of CpuRef's steps.
inline std::string steps(const Graph& graph) {
  WeightCache weights;
  std::string names;
  for (const Step& step : make_reference_backend()->compile(graph, {weights, 1}).steps) {
    names += (names.empty() ? "" : " ") + step.kernel;
  }
  return names;
}

template <class T>
Index count(const Graph& graph) {
  return std::count_if(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) { return node.is<T>(); });
}

class Passes : public ::testing::Test {
 protected:
  TensorId number(float value) { return t.graph.add_constant(f32, {}, &value); }
  TensorId unary(Unary::Kind kind, TensorId x) { return t.add(Unary{kind}, {x}); }
  TensorId binary(Binary::Kind kind, TensorId a, TensorId b) { return t.add(Binary{kind}, {a, b}); }
  TensorId reshape(TensorId x, const Dims& shape) { return t.add(ops::Reshape{shape}, {x}); }
  TensorId transpose(TensorId x, const std::vector<int32_t>& order) {
    return t.add(ops::Transpose{}, {x, t.integers(order)});
  }
  TensorId reduce(Reduce::Kind kind, TensorId x, const std::vector<int32_t>& axes, bool keep = true) {
    return t.add(Reduce{kind, keep}, {x, t.integers(axes)});
  }
  TensorId slice(TensorId x, const std::vector<int32_t>& begin, const std::vector<int32_t>& size) {
    return t.add(ops::Slice{}, {x, t.integers(begin), t.integers(size)});
  }
  TensorId pad(TensorId x, const std::vector<int32_t>& amounts, TensorId value = kNoTensor,
               ops::Pad::Mode mode = ops::Pad::constant) {
    return t.add(ops::Pad{mode}, {x, value, t.integers(amounts, {std::ssize(amounts) / 2, 2})});
  }
  TensorId convolve(TensorId x, Index height, Index width, Index outputs, ops::Clamp activation = {}) {
    const TensorId filter = t.constant(f32, {outputs, height, width, t.graph[x].shape[3]});
    return t.add(ops::Conv2D{{}, activation}, {x, filter, kNoTensor});
  }
  TensorId convolve_channels_first(TensorId x, Index size, Index outputs) {
    const int32_t half = size / 2;
    x = transpose(pad(x, {0, 0, 0, 0, half, half, half, half}), {0, 2, 3, 1});
    return transpose(convolve(x, size, size, outputs), {0, 3, 1, 2});
  }
  void expect_one_normalize() {
    const Graph graph = simplified(t, {.absolute = 2e-5});
    EXPECT_EQ(steps(graph), "normalize");
    EXPECT_EQ(graph.nodes[0].origins.size(), t.graph.nodes.size());
  }

  TestGraph t{1};
};

}  // namespace slipstream::testing
