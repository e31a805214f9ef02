// Float products that run in shorts.
#include "kernels/gemm.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

const CpuOptions kFast = {.fast_math = true};

// Rounding either side errs by a twelfth of a squared step, and a row is 32700 steps long. This is six deviations.
double six_deviations(double row_length, double column_length) {
  return 6 * std::sqrt(2.0 / 12) / 32700 * row_length * column_length;
}

TEST(FastMath, ErrsByTheLengthsOfRowAndColumn) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, {DType::f32, seed % 2 == 0 ? DType::f32 : DType::f16});
    const Index inputs = net.pick(64, 150), outputs = net.pick(64, 100);
    if (seed % 3 == 0) {
      const Index rows = net.one_of<Index>({1, 5, 130});
      net.convolve(net.image({rows, inputs}), ops::FullyConnected{net.activation()}, {outputs, inputs});
    } else {
      const Dims shape = {net.pick(1, 2), net.pick(1, 15), net.pick(1, 15), inputs};
      const TensorId result = net.conv(net.image(shape), outputs, 1);
      if (seed % 3 == 1) net.add(ops::Binary{ops::Binary::add}, {result, net.image(net.graph[result].shape)});
    }
    const double error = six_deviations(std::sqrt(static_cast<double>(inputs) / 3), 2 / std::sqrt(3.0));
    expect_matches_reference(net, {error}, kFast);
  }
}

TEST(FastMath, TakesOnlyLargeProductsAndOnlyIfAllowed) {
  const kernels::Table& table = *kernels::available_tables().front();
  const auto first_step = [&](Index channels, bool allowed) {
    Net net(1, {DType::f32, DType::f32});
    net.conv(net.image({1, 4, 4, channels}), channels, 1);
    const CpuOptions options = {.isa_cap = table.isa, .fast_math = allowed};
    return run_guarded(*make_cpu_backend(options), net.finished(), net.input_values, 1).kernels.front();
  };
  EXPECT_EQ(first_step(64, false), "conv 1x1 f32");
  EXPECT_EQ(first_step(16, true), "conv 1x1 f32");
  EXPECT_EQ(first_step(64, true), table.gemm->splits_pairs ? "conv 1x1 f32" : "conv 1x1 i16x2");
}

TEST(FastMath, RowsOfAnySizeStayApart) {
  constexpr Index kInputs = 1000;
  const float sizes[] = {1, 0, -1e-9F, NAN, 1e15F};
  TestGraph test(1);
  const TensorId x = test.input(DType::f32, {2 * std::ssize(sizes), kInputs});
  // Rows like the weights make the largest sums, and rows of one value the largest shorts.
  for (Index row = 0; row < 2 * std::ssize(sizes); ++row) {
    for (Index i = 0; i < kInputs; ++i) test.set(x, row * kInputs + i, row % 2 == 0 || i == 7 ? sizes[row / 2] : 0);
  }
  test.add(ops::FullyConnected{}, {x, test.constant(DType::f32, {64, kInputs}, {}, {0.999, 1}), kNoTensor});
  expect_matches_reference(test, {.relative = 1e-3}, kFast);  // Equal values all round one way, by up to 1 in 2068.
}

TEST(FastMath, LongChainsHaveRoomForTheirRounding) {
  Net net(1, {DType::f32, DType::f32});
  TensorId x = net.image({1, 700, 8, 64});
  for (int layer = 0; layer < 24; ++layer) x = net.convolve(x, ops::Conv2D{Net::same(1), {-1, 1}}, {64, 1, 1, 64});
  const Graph graph = net.finished();
  const auto run = [&](CpuOptions options) {
    return run_guarded(*make_cpu_backend(options), graph, net.input_values, 1);
  };
  expect_close(graph, run(kFast), run({}), {24 * six_deviations(8, 2 / std::sqrt(3.0))});
}

}  // namespace
}  // namespace slipstream::testing
