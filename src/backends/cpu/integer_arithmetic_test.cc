#include <gtest/gtest.h>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Binary;
using ops::Compare;

TEST(IntegerArithmetic, MatchesTheReferenceUnderAnyBroadcasting) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::i32, DType::i64});
    const Spread spread = test.one_of<Spread>({{-2, 2}, {INT32_MIN, INT32_MAX}});
    Dims a_shape, b_shape;
    for (Index rank = test.pick(0, 5); rank > 0; --rank) {
      const Index extent = test.pick(1, 4);
      a_shape.push_back(test.one_of<Index>({extent, extent, 1}));
      b_shape.push_back(test.one_of<Index>({extent, extent, 1}));
    }
    const TensorId a = test.input(type, a_shape, {}, spread), b = test.input(type, b_shape, {}, spread);
    for (const auto kind : {Binary::add, Binary::sub, Binary::mul, Binary::min, Binary::max})
      test.add(Binary{kind}, {a, b});
    for (const auto kind : {Compare::equal, Compare::not_equal, Compare::less, Compare::less_equal, Compare::greater,
                            Compare::greater_equal}) {
      test.add(Compare{kind}, {a, b}, DType::boolean);
    }
    expect_matches_reference(test, {});
  }
}

}  // namespace
}  // namespace slipstream::testing
