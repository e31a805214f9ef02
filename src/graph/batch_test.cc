#include "graph/batch.h"

#include <gtest/gtest.h>

#include <functional>

#include "backends/reference/reference_backend.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using namespace ops;

class Batch : public ::testing::Test {
 protected:
  // How many parts the graph that `grow` makes from an input has. Run apart, they must give the whole's results.
  Index parts_of(const Dims& shape, const std::function<void(TensorId)>& grow) {
    t = TestGraph(1);
    grow(t.input(DType::f32, shape));
    const Graph whole = t.finished();
    const Index parts = independent_parts(whole);
    if (parts == 1) return parts;
    Graph one = whole;
    shrink_to_part(one, parts);
    std::vector<Bytes> joined(whole.outputs.size());
    for (Index part = 0; part < parts; ++part) {
      std::map<TensorId, Bytes> inputs;
      for (const auto& [id, all] : t.input_values)
        inputs[id].assign(all.begin() + part * one[id].bytes(), all.begin() + (part + 1) * one[id].bytes());
      const Outcome outcome = run_guarded(*make_reference_backend(), one, inputs, 1);
      for (size_t i = 0; i < joined.size(); ++i)
        joined[i].insert(joined[i].end(), outcome.outputs[i].begin(), outcome.outputs[i].end());
    }
    EXPECT_TRUE(joined == run_guarded(*make_reference_backend(), whole, t.input_values, 1).outputs);
    return parts;
  }

  // Of one operator on a 4x4x4x4 input, with these integers as its further operands.
  Index parts_with(const Op& op, const std::vector<std::vector<int32_t>>& operands = {}) {
    return parts_of({4, 4, 4, 4}, [&](TensorId x) {
      std::vector<TensorId> inputs = {x};
      for (const auto& values : operands) inputs.push_back(t.integers(values));
      t.add(op, inputs);
    });
  }

  TestGraph t{1};
};

TEST_F(Batch, OperatorsMustLeaveTheFirstAxisAlone) {
  EXPECT_EQ(parts_with(Transpose{}, {{0, 3, 1, 2}}), 4);
  EXPECT_EQ(parts_with(Transpose{}, {{1, 0, 2, 3}}), 1);
  EXPECT_EQ(parts_with(Slice{}, {{0, 1, 0, 2}, {4, 2, 4, 1}}), 4);
  EXPECT_EQ(parts_with(Slice{}, {{2, 0, 0, 0}, {2, 4, 4, 4}}), 1);
  EXPECT_EQ(parts_with(Reverse{}, {{1}}), 4);
  EXPECT_EQ(parts_with(Reverse{}, {{0}}), 1);
  EXPECT_EQ(parts_with(Reduce{Reduce::sum}, {{1, 2}}), 4);
  EXPECT_EQ(parts_with(Reduce{Reduce::sum}, {{0}}), 1);
  EXPECT_EQ(parts_with(CumulativeSum{false, false}, {{2}}), 4);
  EXPECT_EQ(parts_with(CumulativeSum{false, false}, {{0}}), 1);
  EXPECT_EQ(parts_with(Tile{}, {{1, 2, 1, 1}}), 4);
  EXPECT_EQ(parts_with(Tile{}, {{2, 1, 1, 1}}), 1);
  EXPECT_EQ(parts_with(Softmax{}), 4);
  EXPECT_EQ(parts_of({4}, [&](TensorId x) { t.add(Softmax{}, {x}); }), 1);
  for (const int axis : {0, 1}) {
    const Index expected = axis == 0 ? 1 : 4;
    EXPECT_EQ(parts_of({4, 4}, [&](TensorId x) { t.add(Concat{axis}, {x, x}); }), expected);
    EXPECT_EQ(parts_of({4, 4}, [&](TensorId x) { t.add(Pack{axis}, {x, x, x, x}); }), expected);
    const auto pad = [&](TensorId x) { t.add(Pad{}, {x, kNoTensor, t.integers({4 - 4 * axis, 0, axis, 0}, {2, 2})}); };
    EXPECT_EQ(parts_of({4, 4}, pad), expected);
  }
}

TEST_F(Batch, AReshapeKeepsThePartsThatBothShapesHave) {
  EXPECT_EQ(parts_with(Reshape{}, {{64, 4}}), 4);
  EXPECT_EQ(parts_with(Reshape{}, {{2, 128}}), 2);
  EXPECT_EQ(parts_with(Reshape{}, {{1, 256}}), 1);
}

TEST_F(Batch, OtherOperandsAreCutAlikeOrAreTheSameForAll) {
  const auto parts_beside = [&](const Op& op, bool is_constant, const Dims& shape) {
    return parts_of({4, 4, 4}, [&](TensorId x) {
      t.add(op, {x, is_constant ? t.constant(DType::f32, shape) : t.input(DType::f32, shape)});
    });
  };
  for (const Op& op : {Op{Binary{Binary::add}}, Op{MatMul{}}}) {
    EXPECT_EQ(parts_beside(op, false, {4, 4, 4}), 4);
    EXPECT_EQ(parts_beside(op, false, {4, 4}), 1);
    EXPECT_EQ(parts_beside(op, false, {1, 4, 4}), 1);
    EXPECT_EQ(parts_beside(op, true, {4, 4}), 4);
    EXPECT_EQ(parts_beside(op, true, {1, 4, 4}), 4);
    EXPECT_EQ(parts_beside(op, true, {4, 4, 4}), 1);
    EXPECT_EQ(parts_beside(op, true, {4, 1, 4, 4}), 1);
  }
  EXPECT_EQ(parts_beside(Concat{1}, true, {4, 4, 4}), 1);
  EXPECT_EQ(parts_of({4, 4}, [&](TensorId x) { t.add(MatMul{}, {x, x}); }), 1);
  const auto dense = [&](TensorId x, TensorId weights) { t.add(FullyConnected{}, {x, weights, kNoTensor}); };
  EXPECT_EQ(parts_of({4, 6}, [&](TensorId x) { dense(x, t.constant(DType::f32, {4, 12})); }), 2);
  EXPECT_EQ(parts_of({4, 6}, [&](TensorId x) { dense(x, x); }), 1);
}

}  // namespace
}  // namespace slipstream::testing
