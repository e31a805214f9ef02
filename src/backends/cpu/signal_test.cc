#include <gtest/gtest.h>

#include <cmath>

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
