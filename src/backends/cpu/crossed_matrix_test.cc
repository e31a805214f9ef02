// Float products that also use the adders. The tests ask for them, so they run on any processor.
#include "kernels/crossing.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

const CpuOptions kCrossing = {.crosses_products = true};

std::vector<const kernels::Table*> crossing_tables() {
  std::vector<const kernels::Table*> tables = tested_tables();
  std::erase_if(tables, [](const kernels::Table* table) { return table->gemm->crossing == nullptr; });
  return tables;
}

class Crossing : public ::testing::Test {
  void SetUp() override {
    if (crossing_tables().empty()) GTEST_SKIP() << "no kernels with 16 lanes";
  }
};

Outcome run_on(const kernels::Table& table, const TestGraph& test, bool crosses = true) {
  const CpuOptions options = {.isa_cap = table.isa, .crosses_products = crosses};
  return run_guarded(*make_cpu_backend(options), test.finished(), test.input_values, 1);
}

void expect_crossed_and_close(const Net& net) {
  expect_matches_reference(net, net.tolerance(), kCrossing);
  EXPECT_PRED2(mentions, run_on(*crossing_tables().back(), net).kernels.front(), "crossed");
}

// A fully connected layer without a bias, whose numbers are given by their places.
struct Dense : TestGraph {
  static constexpr Index kRows = 38, kDepth = 200, kColumns = 190;

  Dense(auto activation, auto weight) : TestGraph(1) {
    const TensorId rows = input(DType::f32, {kRows, kDepth});
    for (Index i = 0; i < kRows * kDepth; ++i) {
      x.push_back(static_cast<float>(activation(i / kDepth, i % kDepth, real(-1, 1))));
      set(rows, i, x.back());
    }
    for (Index i = 0; i < kColumns * kDepth; ++i)
      w.push_back(static_cast<float>(weight(i / kDepth, i % kDepth, real(-1, 1))));
    const TensorId filter = constant(DType::f32, {kColumns, kDepth});
    graph[filter].constant = Constant::copying(w.data(), DType::f32, {kColumns, kDepth});
    add(ops::FullyConnected{}, {rows, filter, kNoTensor});
  }

  // A plain sum would be within a few roundings of its terms' total size. Rows that are not finite must give NaN.
  void expect_as_good_as_plain_sums() const {
    for (const kernels::Table* table : crossing_tables()) {
      const Outcome outcome = run_on(*table, *this);
      ASSERT_EQ(outcome.kernels.front(), "gemm f32 crossed");
      for (Index i = 0; i < kRows * kColumns; ++i) {
        double sum = 0, size = 0;
        for (Index k = 0; k < kDepth; ++k) {
          const double term = double{x[i / kColumns * kDepth + k]} * w[i % kColumns * kDepth + k];
          sum += term;
          size += std::abs(term);
        }
        float actual;
        std::memcpy(&actual, &outcome.outputs[0][i * sizeof actual], sizeof actual);
        SCOPED_TRACE(text(table->isa, ", row ", i / kColumns, ", column ", i % kColumns));
        if (std::isfinite(size)) {
          ASSERT_NEAR(actual, sum, 16 * 0x1p-24 * size);
        } else {
          ASSERT_TRUE(std::isnan(actual));
        }
      }
    }
  }

  std::vector<float> x, w;
};

double as_drawn(Index, Index, double drawn) { return drawn; }
// From 10^-reach to 10^reach, in no order.
double size_at(Index place, double reach) { return std::pow(10, reach * static_cast<double>(place * 5 % 13 - 6) / 6); }

TEST_F(Crossing, MatchesTheReference) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, {DType::f32, seed % 2 == 0 ? DType::f32 : DType::f16});
    const Index outputs = net.pick(225, 340);
    if (seed % 3 == 0) {
      const Index inputs = net.pick(64, 300);
      net.convolve(net.image({net.pick(36, 80), inputs}), ops::FullyConnected{net.activation()}, {outputs, inputs});
    } else if (seed % 3 == 1) {
      const TensorId y =
          net.conv(net.image({net.pick(1, 2), net.pick(6, 9), net.pick(6, 9), net.pick(64, 99)}), outputs, 1);
      if (seed % 4 < 2) net.add(ops::Binary{ops::Binary::add}, {y, net.image(net.graph[y].shape)});
    } else {
      net.conv(net.image({1, net.pick(30, 60), net.pick(12, 20), net.pick(7, 21)}), outputs, net.pick(3, 4), 3);
    }
    expect_crossed_and_close(net);
  }
}

TEST_F(Crossing, DeepAndWideMatricesGoInBlocks) {
  const Index floats = cache_sizes().level2 / 4;
  for (const DType weights : {DType::f32, DType::f16}) {
    for (const auto& [inputs, outputs] : {std::pair{floats / 256 + 85, Index{140}}, {Index{301}, floats / 600 + 30}}) {
      Net net(1, {DType::f32, weights});
      net.convolve(net.image({37, inputs}), ops::FullyConnected{{0}}, {outputs, inputs});
      expect_crossed_and_close(net);
    }
  }
}

TEST_F(Crossing, ADeepMatrixOfManyColumnsKeepsFewOfTheirSums) {
  const Index inputs = cache_sizes().level2 / 1024 + 7;
  Net net(1, {DType::f32, DType::f32});
  net.convolve(net.image({37, inputs}), ops::FullyConnected{}, {1100, inputs});
  expect_crossed_and_close(net);
}

TEST_F(Crossing, ManyRowsAreStagedInTurns) {
  Net net(1, {DType::f32, DType::f16});
  const TensorId y = net.conv(net.image({1, 45, 41, 32}), 128, 2, 2);
  net.add(ops::Binary{ops::Binary::add}, {y, net.image(net.graph[y].shape)});
  expect_crossed_and_close(net);
}

TEST_F(Crossing, RowsDepthsAndColumnsOfAnySizeKeepTheirPrecision) {
  Dense([](Index row, Index k, double drawn) { return drawn * size_at(row, 20) * size_at(k, 4); },
        [](Index column, Index k, double drawn) { return drawn * size_at(column, 8) / size_at(k, 4); })
      .expect_as_good_as_plain_sums();
}

TEST_F(Crossing, PositiveNumbersDoNotPileUp) {
  Dense([](Index, Index, double drawn) { return 100 + drawn; }, as_drawn).expect_as_good_as_plain_sums();
  Dense(as_drawn, [](Index, Index, double drawn) { return 100 + drawn; }).expect_as_good_as_plain_sums();
}

TEST_F(Crossing, ZerosStayExactAndWhatIsNotFiniteStaysInItsRow) {
  const auto activation = [](Index row, Index k, double drawn) {
    if (k == 7) return 1e30;  // No weight takes it.
    if (k == row && row % 6 == 1) return row == 1 ? NAN : double{INFINITY};
    return row % 6 == 2 ? 0 : drawn;
  };
  Dense(activation, [](Index column, Index k, double drawn) {
    return column == 3 || k == 7 ? 0 : drawn;
  }).expect_as_good_as_plain_sums();
}

TEST_F(Crossing, LeavesMatricesWhoseOutputsIgnoreSomeInputs) {
  const Dense banded(as_drawn,
                     [](Index column, Index k, double drawn) { return drawn * std::exp(-std::abs(column - k)); });
  const Dense triangular(as_drawn, [](Index column, Index k, double drawn) { return k < column + 20 ? drawn : 0; });
  const Dense infinite(as_drawn,
                       [](Index column, Index k, double drawn) { return column + k == 0 ? INFINITY : drawn; });
  for (const kernels::Table* table : crossing_tables()) {
    for (const Dense* dense : {&banded, &triangular, &infinite}) {
      const Outcome asked = run_on(*table, *dense), plain = run_on(*table, *dense, false);
      EXPECT_EQ(asked.kernels, plain.kernels);
      EXPECT_TRUE(asked.outputs == plain.outputs);
    }
    EXPECT_EQ(run_on(*table, Dense(as_drawn, as_drawn), false).kernels.front(), "gemm f32");
  }
}

}  // namespace
}  // namespace slipstream::testing
