#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Scatter;

TEST(Scatter, MatchesTheReferenceForAnyAxes) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    Scatter op{test.one_of({Scatter::replace, Scatter::add, Scatter::mul, Scatter::min, Scatter::max}), {}, {}, {}};
    const DType type = op.kind == Scatter::replace ? test.one_of({DType::f32, DType::i8, DType::i64}) : DType::f32;
    Dims shape, updates, indices;
    bool slides = false;
    for (Index axis = 0, rank = test.pick(1, 4); axis < rank; ++axis) {
      shape.push_back(test.pick(1, 6));
      if (!slides && test.pick(0, 2) == 0) {
        indices.push_back(test.pick(1, 5));
        updates.push_back(indices.back());
      }
      if (test.pick(0, 1) == 0 || (axis + 1 == rank && op.indexed_axes.empty())) {
        op.indexed_axes.insert(static_cast<int>(test.pick(0, op.indexed_axes.size())), axis);
        if (test.pick(0, 1) == 0) continue;
        slides = true;
      }
      op.spanned_axes.push_back(axis);
      op.window_axes.push_back(updates.size());
      updates.push_back(test.one_of({shape.back(), test.pick(1, shape.back())}));
    }
    indices.push_back(op.indexed_axes.size());
    const TensorId places = test.input(test.one_of({DType::i32, DType::i64}), indices, {}, {-1, 4});
    test.add(op, {test.input(type, shape), places, test.input(type, updates)});
    EXPECT_EQ(expect_matches_reference(test, {}), "scatter\n");
  }
}

TEST(Scatter, SegmentsAndSumsOfLongRows) {
  using ops::SegmentReduce;
  for (const SegmentReduce::Kind kind :
       {SegmentReduce::sum, SegmentReduce::product, SegmentReduce::min, SegmentReduce::max}) {
    TestGraph test(kind);
    const TensorId rows = test.input(DType::f32, {12, 37});
    reinterpret_cast<float*>(test.input_values[rows].data())[40] = NAN;
    test.add(SegmentReduce{kind}, {rows, test.input(DType::i32, {12}, {}, {-1, 5}), test.integers({7})});
    test.add(ops::ScatterNd{}, {test.input(DType::i64, {12, 2}, {}, {0, 2}), rows, test.integers({3, 4, 37})},
             DType::f32);
    EXPECT_EQ(expect_matches_reference(test, {12 * 0x1p-23}), "scatter\nscatter\n");
  }
}

TEST(Scatter, RefusesShapesThatDoNotFit) {
  const auto add = [](const Scatter& op, const Dims& indices, const Dims& updates) {
    TestGraph test(1);
    test.add(op, {test.input(DType::f32, {5, 4}), test.input(DType::i32, indices), test.input(DType::f32, updates)});
  };
  const Scatter rows{Scatter::add, {0}, {1}, {1}};
  add(rows, {3, 1}, {3, 4});
  EXPECT_THROW(add(rows, {3, 1}, {3, 5}), Error);
  EXPECT_THROW(add(rows, {2, 1}, {3, 4}), Error);
  EXPECT_THROW(add(rows, {3, 2}, {3, 4}), Error);
  EXPECT_THROW(add({Scatter::add, {2}, {1}, {1}}, {3, 1}, {3, 4}), Error);
  EXPECT_THROW(add({Scatter::add, {0, 0}, {1}, {1}}, {3, 2}, {3, 4}), Error);
  EXPECT_THROW(add({Scatter::add, {0}, {2}, {1}}, {3, 4, 1}, {3, 4}), Error);
}

}  // namespace
}  // namespace slipstream::testing
