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

TEST(UpdateSlice, WorksInPlace) {
  TestGraph test(1);
  test.add(ops::DynamicUpdateSlice{},
           {test.input(DType::i32, {3, 2}), test.input(DType::i32, {1, 2}), test.input(DType::i32, {2})});
  WeightCache weights;
  ThreadPool pool(1);
  const Program program = make_cpu_backend({})->compile(test.finished(), {weights, 1});
  ASSERT_EQ(program.steps.size(), 1U);
  std::vector<int32_t> cache = {1, 2, 3, 4, 5, 6}, update = {7, 8}, start = {1, 0};
  void* const operands[] = {cache.data(), update.data(), start.data()};
  program.steps[0].run({operands, operands, nullptr, nullptr, 0, &pool});
  EXPECT_EQ(cache, (std::vector<int32_t>{1, 2, 7, 8, 5, 6}));
}

}  // namespace
}  // namespace slipstream::testing
