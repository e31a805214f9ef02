#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

void add_top_k(TestGraph& test, TensorId x, Index k) {
  test.add_many(ops::TopK{}, {x, test.integers({static_cast<int32_t>(k)}, {})}, {{test.graph[x].type}, {DType::i32}});
}

TEST(TopK, MatchesTheReferenceWithFewTiesAndWithMany) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i32, DType::i16, DType::i8, DType::u8});
    const Index count = test.pick(1, test.one_of<Index>({20, 300, 4000}));
    const TensorId x = test.input(type, {test.pick(1, 4), count}, {}, test.one_of<Spread>({{}, {1, 3}}));
    add_top_k(test, x, test.pick(1, std::min(count, test.one_of<Index>({3, 100, 4000}))));
    expect_matches_reference(test, {});
  }
}

TEST(TopK, OrdersSpecialValues) {
  const float values[] = {0.0F, NAN, -INFINITY, -0.0F, 1, INFINITY, -NAN, 0.0F, -1};
  for (const Index k : {1, 4, 9}) {
    TestGraph test(0);
    const TensorId x = test.input(DType::f32, {std::ssize(values)});
    std::memcpy(test.input_values[x].data(), values, sizeof values);
    add_top_k(test, x, k);
    expect_matches_reference(test, {});
  }
}

}  // namespace
}  // namespace slipstream::testing
