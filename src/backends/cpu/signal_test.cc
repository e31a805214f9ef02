#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <optional>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

TEST(Signal, FftOfAnyShapeMatchesTheReference) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const int height = 1 << test.one_of({0, 0, 0, 1, 2, 3, 4}), width = 1 << test.pick(0, height == 1 ? 10 : 6);
    const Dims shape = {test.pick(1, height == 1 ? 40 : 3), test.pick(1, height + 2), test.pick(1, width + 3)};
    test.add(ops::RealFft{}, {test.input(DType::f32, shape), test.integers({height, width})}, DType::complex64);
    const double size = height * width;
    expect_matches_reference(test, {.absolute = 3e-7 * std::sqrt(size) * (1 + std::log2(size))});
  }
}

// A product with Sylvester's matrix, which differs from that in the element `spoilt`, if there is one.
std::string run_rotation(unsigned seed, Index size, std::optional<Index> spoilt) {
  TestGraph test(seed);
  std::vector<float> matrix(size * size);
  const auto scale = static_cast<float>(test.one_of({1, -1}) / std::sqrt(size));
  for (Index i = 0; i < size * size; ++i)
    matrix[i] = std::popcount(static_cast<uint64_t>(i / size & i % size)) % 2 == 0 ? scale : -scale;
  if (spoilt) matrix[*spoilt] *= -1;
  const TensorId x = test.input(DType::f32, {test.pick(1, 3), test.pick(1, 9), size});
  test.add(ops::FullyConnected{{}, seed % 2 == 0},
           {x, test.graph.add_constant(DType::f32, {size, size}, matrix.data()), kNoTensor});
  return expect_matches_reference(test, {.absolute = spoilt ? 1e-5 : 2e-7 * std::log2(size)});
}

TEST(Signal, AProductWithAHadamardMatrixIsAFastTransform) {
  for (unsigned bits = 4; bits <= 10; ++bits) EXPECT_EQ(run_rotation(bits, 1 << bits, std::nullopt), "hadamard\n");
  for (const Index spoilt : {0, 5, 32, 33 * 16, 32 * 32 - 1})
    EXPECT_TRUE(run_rotation(spoilt, 32, spoilt).starts_with("gemm")) << spoilt;
}

TEST(Signal, PartsOfComplexNumbersOfAnySize) {
  for (const double reach : {1e-30, 1.0, 1e30}) {
    for (const Index count : {1, 5, 16, 37, 40'001}) {
      TestGraph test(1);
      const TensorId z = test.input(DType::complex64, {count}, {}, {-reach, reach});
      for (const auto kind : {ops::Unary::real, ops::Unary::imag, ops::Unary::complex_abs}) {
        test.add(ops::Unary{kind}, {z}, DType::f32);
      }
      expect_matches_reference(test, {.relative = 3e-7});
    }
  }
}

}  // namespace
}  // namespace slipstream::testing
