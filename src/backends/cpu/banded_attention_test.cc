#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Binary;

struct AttentionSizes {
  Index batch, heads, queries, keys, depth;
};

TensorId quantized_input(TestGraph& t, DType type, const Dims& shape, double range = 1) {
  return t.input(type, shape, t.quantization(type, range));
}

Quantization quantized_shares(DType type) {
  return type == DType::i16 ? Quantization{0x1p-15F, 0} : Quantization{0x1p-8F, type == DType::i8 ? -128 : 0};
}

TensorId reshaped_to(TestGraph& t, TensorId x, const Dims& shape) {
  return t.add(ops::Reshape{}, {x, t.integers(std::vector<int32_t>(shape.begin(), shape.end()))});
}

// Returns the scores, and their softmax.
std::vector<TensorId> add_spelled_attention(TestGraph& t, DType type, const AttentionSizes& sizes) {
  const auto [batch, heads, queries, keys, depth] = sizes;
  const auto side = [&, count = batch * heads](Index lines, Index length, bool is_turned) {
    const Index matrices = t.pick(0, 5) == 0 ? 1 : count;
    return quantized_input(t, type, is_turned ? Dims{matrices, length, lines} : Dims{matrices, lines, length});
  };
  const ops::MatMul scoring{t.pick(0, 5) == 0, t.pick(0, 1) == 0}, mixing{false, t.pick(0, 1) == 0};
  const TensorId query = quantized_input(
      t, type, scoring.transpose_a ? Dims{batch * heads, depth, queries} : Dims{batch * heads, queries, depth});
  const TensorId key = side(keys, depth, !scoring.transpose_b);
  const TensorId scores = t.add(scoring, {query, key}, type, t.quantization(type, 2 + std::sqrt(depth)));
  TensorId x = reshaped_to(t, scores, {batch, heads, queries, keys});
  if (t.pick(0, 1) == 0) {
    const TensorId factor = t.constant(type, {1}, t.quantization(type, 2));
    x = t.add(Binary{Binary::mul}, {x, factor}, type, t.quantization(type, 12));
  }
  for (Index masks = t.pick(0, 2); masks > 0; --masks) {
    Dims shape = {batch, heads, queries, keys};
    for (Index& extent : shape) extent = t.pick(0, 2) == 0 ? 1 : extent;
    const TensorId mask = quantized_input(t, type, shape, 4);
    x = t.add(Binary{Binary::add}, {mask, x}, type, t.quantization(type, 12));
  }
  const bool goes_through_floats = t.pick(0, 3) == 0;
  if (goes_through_floats) x = t.add(ops::Softmax{}, {t.add(ops::Convert{}, {x}, DType::f32)});
  const TensorId shares =
      t.add(goes_through_floats ? Op{ops::Convert{}} : Op{ops::Softmax{}}, {x}, type, quantized_shares(type));
  x = reshaped_to(t, shares, {batch * heads, queries, keys});
  const TensorId value = side(t.pick(1, 70), keys, !mixing.transpose_b);
  t.add(mixing, {x, value}, type, t.quantization(type, 1));
  return {scores, shares};
}

bool runs_in_bands(const Outcome& outcome) {
  return std::any_of(outcome.kernels.begin(), outcome.kernels.end(),
                     [](const std::string& kernel) { return kernel.starts_with("attention in bands"); });
}

// One step of a score can move the result by many, so the oracle is the separate steps, which have tests of their own.
TEST(BandedAttention, GivesTheBytesOfItsSeparateSteps) {
  for (unsigned seed = 0; seed < 60; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    const DType type = std::array{DType::i8, DType::u8, DType::i8, DType::i16, DType::i8}[seed % 5];
    AttentionSizes sizes{t.pick(1, 2), t.pick(1, 3), t.pick(24, seed % 4 == 0 ? 210 : 50), t.pick(1, 150),
                         t.pick(1, 70)};
    if (seed == 0) sizes = {1, 1, 24, 270, 4200};  // These keys exceed any cache's block.
    const std::vector<TensorId> inner = add_spelled_attention(t, type, sizes);
    const Graph graph = t.finished();
    Graph apart = graph;
    apart.outputs.insert(apart.outputs.end(), inner.begin(), inner.end());
    for (const kernels::Table* table : tested_tables()) {
      const auto backend = make_cpu_backend({.isa_cap = table->isa});
      const Outcome expected = run_guarded(*backend, apart, t.input_values, 1);
      EXPECT_FALSE(runs_in_bands(expected));
      for (const int threads : {1, 5}) {
        const Outcome actual = run_guarded(*backend, graph, t.input_values, threads);
        EXPECT_TRUE(runs_in_bands(actual));
        EXPECT_TRUE(actual.outputs[0] == expected.outputs[0]) << text(table->isa, " on ", threads);
      }
    }
  }
}

TEST(BandedAttention, TakesFloatsWithKeysThatAllHeadsShare) {
  TestGraph t(1);
  const TensorId query = t.input(DType::f32, {3, 130, 9}), key = t.input(DType::f32, {1, 9, 140});
  const TensorId shares = t.add(ops::Softmax{}, {t.add(ops::MatMul{}, {query, key})});
  t.add(ops::MatMul{}, {shares, t.input(DType::f32, {1, 140, 20})});
  EXPECT_EQ(expect_matches_reference(t, {.absolute = 1e-6}), "attention in bands\n");
}

TEST(BandedAttention, LeavesProductsThatDoNotTakeEachRowOnce) {
  constexpr DType type = DType::i8;
  enum Misfit : uint8_t {
    none,
    few_queries,
    transposed,
    on_the_right,
    both_sides,
    repeated,
    other_rows,
    other_columns
  };
  for (const Misfit misfit :
       {none, few_queries, transposed, on_the_right, both_sides, repeated, other_rows, other_columns}) {
    SCOPED_TRACE(int{misfit});
    TestGraph t(1);
    const Index n = misfit == few_queries ? 4 : 32;
    const TensorId query = quantized_input(t, type, {2, n, 16}), key = quantized_input(t, type, {2, 16, n});
    TensorId x = t.add(ops::MatMul{}, {query, key}, type, t.quantization(type, 8));
    x = t.add(ops::Softmax{}, {x}, type, quantized_shares(type));
    if (misfit == other_rows) x = reshaped_to(t, x, {1, 2 * n, n});
    if (misfit == other_columns) x = reshaped_to(t, x, {1, n, 2 * n});
    const TensorId value = misfit == both_sides
                               ? x
                               : quantized_input(t, type, {misfit == repeated ? 3 : 1, 1, t.graph[x].shape.back(), n});
    t.add(ops::MatMul{misfit == transposed}, misfit == on_the_right ? std::vector{value, x} : std::vector{x, value},
          type, t.quantization(type, 1));
    EXPECT_EQ(runs_in_bands(run_guarded(*make_cpu_backend({}), t.finished(), t.input_values, 1)), misfit == none);
  }
}

}  // namespace
}  // namespace slipstream::testing
