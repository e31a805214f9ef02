#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "base/error.h"
#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

TEST(MatMul, BatchesAndTransposes) {
  for (unsigned seed = 0; seed < 120; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i8, DType::i16});
    const ops::MatMul op{test.pick(0, 1) == 1, test.pick(0, 1) == 1};
    const Index rows = test.one_of<Index>({1, 7, 100, 100}), depth = test.pick(1, 60), columns = test.pick(1, 90);
    const Dims left = {2, test.one_of<Index>({1, 3}), op.transpose_a ? depth : rows, op.transpose_a ? rows : depth};
    const Dims right = {test.one_of<Index>({1, 3}), op.transpose_b ? columns : depth, op.transpose_b ? depth : columns};
    const Quantization scales = test.quantization(type, 1);
    const TensorId b = test.pick(0, 1) == 0 ? test.constant(type, right, scales) : test.input(type, right, scales);
    test.add(op, {test.input(type, left, test.quantization(type, 1)), b}, type, test.quantization(type, 8));
    expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(depth), 0, type == DType::i16 ? 1 : 0});
  }
}

TEST(MatMul, DeepProductsOfBytesAreExact) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = seed < 8 ? DType::i8 : DType::u8;
    const ops::MatMul op{seed % 2 == 0, seed % 4 < 2};
    const Index rows = test.pick(2, 40), depth = test.pick(257, 300), columns = test.pick(1, 70);
    const auto side = [&](Index lines, bool depth_is_last) {
      return test.input(type, depth_is_last ? Dims{2, lines, depth} : Dims{2, depth, lines},
                        test.quantization(type, 1));
    };
    test.add(op, {side(rows, !op.transpose_a), side(columns, op.transpose_b)}, type, test.quantization(type, 16));
    EXPECT_TRUE(expect_matches_reference(test, {}).starts_with("matmul"));
  }
}

TEST(MatMul, ExtremeBytesAndZeroPointsFitTheSums) {
  for (const Index depth : {16, 17, 16512, 16513}) {
    for (int corner = 0; corner < 16; corner += case_stride()) {
      SCOPED_TRACE(text(depth, ' ', corner));
      TestGraph test(1);
      const auto side = [&](const Dims& shape, int bits) {
        const double first = (bits & 1) != 0 ? 126 : -128;
        return test.input(DType::i8, shape, {1, (bits & 2) != 0 ? 127 : -128}, {first, first + 1});
      };
      const TensorId a = side({2, depth}, corner), b = side({depth, 3}, corner >> 2);
      test.add(ops::MatMul{}, {a, b}, DType::i8, {600 * static_cast<float>(depth), 0});
      expect_matches_reference(test, {});
    }
  }
}

TEST(MatMul, SmallMatrices) {
  for (unsigned seed = 0; seed < 160; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const ops::MatMul op{seed % 2 == 0, seed % 4 < 2};
    const Index rows = test.pick(1, test.one_of({4, 13})), columns = test.pick(1, test.one_of({4, 17, 40}));
    const Index depth = test.pick(1, std::min(rows, columns) <= 2 ? 7 : 40);
    const Index outer = test.pick(1, 3), inner = test.one_of<Index>({1, 2, 3, 150});
    const auto side = [&](Index lines, bool depth_is_last) {
      return test.input(DType::f32, {test.one_of({Index{1}, outer, outer}), test.one_of({Index{1}, inner, inner}),
                                     depth_is_last ? lines : depth, depth_is_last ? depth : lines});
    };
    test.add(op, {side(rows, !op.transpose_a), side(columns, op.transpose_b)});
    EXPECT_EQ(expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(depth)}), "matmul small\n");
  }
}

TEST(MatMul, OneOrTwoLinesAreDotProducts) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const Index few = test.pick(1, 2), many = test.one_of<Index>({1, 5, 37, 900}), depth = test.pick(1, 70);
    const TensorId a = test.input(DType::f32, {3, 1, few, depth}), b = test.input(DType::f32, {2, many, depth});
    test.add(ops::MatMul{.transpose_b = true}, seed % 2 == 0 ? std::vector{a, b} : std::vector{b, a});
    EXPECT_EQ(expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(depth)}),
              depth < 8 ? "matmul small\n" : "matmul narrow\n");
  }
}

TEST(MatMul, DynamicRangeBatchesRunOnTheRealWeights) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const ops::MatMul op{.transpose_b = seed % 2 == 0};
    VaryingScales varying{.scales = std::vector<float>(21), .zero_points = {}, .axis = op.transpose_b ? 1 : 2};
    for (float& scale : varying.scales) scale = static_cast<float>(test.real(0.002, 0.008));
    const Quantization scales{varying.scales[0], 0, seed < 4 ? std::make_shared<VaryingScales>(varying) : nullptr};
    const TensorId weights = test.constant(DType::i8, op.transpose_b ? Dims{3, 21, 10} : Dims{3, 10, 21}, scales);
    test.add(op, {test.input(DType::f32, {2, 3, 7, 10}), weights});
    const Graph graph = test.finished();
    const Outcome actual = run_guarded(*make_cpu_backend({}), graph, test.input_values, 1);
    EXPECT_EQ(actual.kernels, std::vector<std::string>{"matmul"});

    Graph real = graph;
    const Tensor& stored = graph[weights];
    real[weights] = {DType::f32, stored.shape, {}, Constant::widening(stored.constant, stored.shape, scales)};
    expect_close(graph, actual, run_guarded(*make_reference_backend(), real, test.input_values, 1), {.absolute = 2e-6});
  }
}

TEST(MatMul, DynamicRangeWeightsMayArriveAtRunTime) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const bool is_dense_layer = seed % 3 == 0, depth_is_last = is_dense_layer || seed % 2 == 0;
    const Index rows = test.one_of<Index>({1, 7, 100}), depth = test.pick(1, 70), columns = test.pick(1, 300);
    Dims shape = depth_is_last ? Dims{columns, depth} : Dims{depth, columns};
    if (!is_dense_layer) shape.insert(0, 2);
    VaryingScales varying{std::vector<float>(columns), {}, shape.size() - (depth_is_last ? 2 : 1)};
    for (float& scale : varying.scales) scale = static_cast<float>(test.real(0.002, 0.008));
    const Quantization scales{varying.scales[0], 0, seed < 12 ? std::make_shared<VaryingScales>(varying) : nullptr};
    const TensorId x = test.input(DType::f32, {2, rows, depth}), weights = test.input(DType::i8, shape, scales);
    if (is_dense_layer) {
      test.add(ops::FullyConnected{{.min = 0}}, {x, weights, test.constant(DType::f32, {columns})});
    } else {
      test.add(ops::MatMul{false, depth_is_last}, {x, weights});
    }
    const Graph graph = test.finished();
    Graph real = graph;
    const ConstantPtr stored = Constant::copying(test.input_values[weights].data(), DType::i8, shape);
    real[weights] = {DType::f32, shape, {}, Constant::widening(stored, shape, scales)};
    std::erase(real.inputs, weights);
    const Outcome expected = run_guarded(*make_reference_backend(), real, {{x, test.input_values[x]}}, 1);
    for (const kernels::Table* table : tested_tables()) {
      const Outcome actual = run_guarded(*make_cpu_backend({.isa_cap = table->isa}), graph, test.input_values, 3);
      EXPECT_EQ(actual.kernels, std::vector<std::string>{"matmul"});
      expect_close(graph, actual, expected, {0x1p-24 * 8 * static_cast<double>(depth)});
    }
  }
}

}  // namespace
}  // namespace slipstream::testing
