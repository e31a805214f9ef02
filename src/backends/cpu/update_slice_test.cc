#include <gtest/gtest.h>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

TEST(UpdateSlice, MatchesTheReferenceForAnyStart) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i8, DType::i64});
    Dims shape, update;
    for (Index rank = test.pick(1, 5); rank > 0; --rank) {
      shape.push_back(test.pick(1, 6));
      update.push_back(test.one_of({shape.back(), test.pick(1, shape.back())}));
    }
    const TensorId start = test.input(test.one_of({DType::i32, DType::i64}), {shape.size()}, {}, {-2, 7});
    test.add(ops::DynamicUpdateSlice{}, {test.input(type, shape), test.input(type, update), start});
    expect_matches_reference(test, {});
  }
}

}  // namespace
}  // namespace slipstream::testing
