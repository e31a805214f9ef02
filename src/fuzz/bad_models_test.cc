// Faults that today's LiteRT would mostly catch before a delegate sees them, and what the fuzzers have found.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "fuzz/compare.h"
#include "fuzz/maker.h"
#include "fuzz/memory_cap.h"
#include "graph/limits.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

class BadModel : public ::testing::Test {
 protected:
  int input(const Dims& shape, DType type = f32) { return m.random(ModelTensor::input, m.encoding(type), shape); }
  int weights(const Dims& shape, const Encoding& encoding = {f32}) {
    return m.random(ModelTensor::constant, encoding, shape);
  }
  int late(int constant) {
    tensor(constant).role = ModelTensor::input;
    return constant;
  }
  ModelTensor& tensor(int id) { return m.model.tensors[id]; }

  // Makes it the model's only node, unchecked.
  int only(const std::string& name, const std::vector<int>& inputs, const Params& params = {}, int like = -1) {
    const Encoding encoding = m.same(like >= 0 ? like : inputs[0]);
    const int result = m.tensor({encoding.type, encoding.quantization});
    m.model.nodes = {{name, inputs, {result}, params.bytes}};
    return result;
  }

  void expect_refusal(const std::string& cause) {
    const Outcome outcome = run(m.model, {});
    ASSERT_FALSE(outcome.report.nodes[0].refusals.empty()) << cause;
    EXPECT_EQ(outcome.report.nodes[0].backend, "");
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, cause, outcome.report.nodes[0].refusals[0].reason);
  }

  // On both back ends.
  void expect_error(const std::string& cause) {
    const Outcome outcome = compare_back_ends(m.model, true, {});
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "node 0 (" + m.model.nodes[0].name, outcome.error);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, cause, outcome.error);
  }

  void expect_to_run() {
    const Outcome outcome = compare_back_ends(m.model, true, {});
    EXPECT_EQ(outcome.error, "");
    for (const NodeReport& node : outcome.report.nodes) EXPECT_NE(node.backend, "") << node.refusals[0].reason;
  }

  std::optional<MemoryCap> cap{std::in_place};
  Choices choices{{}};
  Maker m{choices};
};

TEST_F(BadModel, AConstantShorterThanItsShape) {
  const int addend = weights({6});
  tensor(addend).values.resize(23);
  only("ADD", {input({6}), addend});
  expect_refusal("it holds 23 bytes, too few for float32[6]");
}

TEST_F(BadModel, NegativeOrOverflowingExtents) {
  const int x = input({1});
  only("ABS", {x});
  tensor(x).shape = {2, -3};
  expect_refusal("has a negative extent");
  tensor(x).shape = Dims::filled(kMaxRank, INT32_MAX);
  expect_refusal("past the limit of 2147483647 elements");
}

TEST_F(BadModel, ScalesThatAreNoPositiveNumbers) {
  const int x = input({4}, i8);
  only("TANH", {x});
  for (const float scale : {0.F, -1.F, NAN, INFINITY, 1e-45F}) {
    tensor(x).quantization.scale = scale;
    expect_refusal("scale");
  }
}

TEST_F(BadModel, WrongNumbersOfScalesAndZeroPoints) {
  const int filter = weights({3, 4}, {i8});
  only("FULLY_CONNECTED", {input({1, 4}), filter});
  const auto expect = [&](const VaryingScales& scales, const std::string& cause) {
    tensor(filter).quantization = {1, 0, std::make_shared<const VaryingScales>(scales)};
    expect_refusal(cause);
  };
  expect({{1, 1}, {}}, "it has 2 scales for axis 0 of [3, 4]");
  expect({{1, 1, 1}, {0, 0}}, "it has 2 zero points for 3 scales");
  expect({{1, 1, 1}, {}, 2}, "axis 2 is out of range");
  expect({{1, NAN, 1}, {}}, "it has the scale nan");
  expect({{1, 1, 1}, {}, 1, 3}, "blocks of 3 do not divide the last axis");
  expect({{1, 1, 1}, {}, 1, 2}, "its blocks need 6 constant float scales");
}

TEST_F(BadModel, BrokenSparseForms) {
  const int sparse = weights({3});
  tensor(sparse).shape = {2, 4};
  only("DENSIFY", {sparse});
  const auto expect = [&](const SparseForm& form, const std::string& cause) {
    tensor(sparse).sparse = form;
    expect_refusal(cause);
  };
  const SparseForm::Level rows{false, 2}, columns{true, 0, {0, 1, 3}, {0, 1, 3}};
  expect({{0, 1}, {}, {rows}}, "the wrong number of levels");
  expect({{1, 1}, {}, {rows, columns}}, "a bad order of levels");
  expect({{0, 1}, {}, {{false, 3}, columns}}, "a level that does not fit its shape");
  expect({{0, 1, 2}, {1}, {rows, columns, {false, 0}}}, "blocks that do not fit its shape");
  expect({{0, 1}, {}, {rows, {true, 0, {0, 1}, {0}}}}, "too few segments");
  expect({{0, 1}, {}, {rows, {true, 0, {0, 2, 1}, {0, 1}}}}, "a segment out of range");
  expect({{0, 1}, {}, {rows, {true, 0, {0, 1, 2}, {0, 4}}}}, "an index out of range");
  expect({{0, 1}, {}, {rows, {true, 0, {0, 2, 4}, {0, 1, 0, 1}}}}, "too few values");
  tensor(sparse).shape = {1 << 20, 1 << 20};
  expect({{0, 1}, {}, {{true, 0, {0, 0}}, {false, 1 << 20}}}, "past the limit");
}

TEST_F(BadModel, IndicesOutOfRangeAtRunTime) {
  const int table = weights({3, 2});
  for (const Index index : {-1, 3, INT32_MIN, INT32_MAX}) {
    const std::string cause = std::to_string(index);
    only("GATHER", {table, late(m.integers({0, index}))});
    expect_error(cause);
    only("GATHER_ND", {table, late(m.integers({index, 0}, {1, 2}))});
    expect_error(cause);
    only("EMBEDDING_LOOKUP", {late(m.integers({index})), table}, {}, table);
    expect_error(cause);
    only("SCATTER_ND", {late(m.integers({0, 1, index}, {3, 1})), table, m.integers({3, 2})}, {}, table);
    expect_error(cause);
    only("SPARSE_TO_DENSE", {late(m.integers({index})), m.integers({3}), m.real(1), m.real(0)}, {}, table);
    expect_error(cause);
    only("SLICE", {table, late(m.integers({index, 0})), m.integers({1, 2})});
    expect_error(cause);
  }
}

// What it holds is unspecified, but the nodes after it run.
TEST_F(BadModel, AQuantizedResultThatIsNoNumber) {
  const int x = input({1, 4, 4, 8}, i8);
  tensor(x).quantization.zero_point = 0;
  m.converted(grow_depthwise(m, m.add("SQRT", {x}), true), f32);
  expect_to_run();
}

// Too many for each to be written straight into the result.
TEST_F(BadModel, HundredsOfConvolutionsSideBySide) {
  const int x = input({1, 2, 1, 3});
  std::vector<int> parts(300);
  for (int& part : parts) part = grow_convolution(m, x, 1, 2, true);
  m.add("CONCATENATION", parts, abi::ConcatenationParams{3, {}});
  cap.reset();
  expect_to_run();
}

TEST_F(BadModel, TooManyNodes) {
  only("ABS", {input({1})});
  cap.reset();
  m.model.nodes.resize(kMaxNodes + 1, ModelNode{"ADD", {}, {}});
  expect_refusal("its subgraph is past the limit of 100000 nodes");
}

}  // namespace
}  // namespace slipstream::fuzz
