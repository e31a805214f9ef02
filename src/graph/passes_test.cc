// Each pass must fire, and CpuRef must give the same results before and after.
#include "graph/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "backends/reference/reference_backend.h"
#include "testing/random_movement.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Binary;
using ops::Reduce;
using ops::Unary;
constexpr DType f32 = DType::f32, i8 = DType::i8;

Graph simplified(const TestGraph& test, Tolerance tolerance = {}) {
  const Graph before = test.finished();
  Graph after = before;
  simplify(after);
  EXPECT_EQ(after.inputs, before.inputs);
  EXPECT_EQ(after.outputs, before.outputs);
  const auto backend = make_reference_backend();
  expect_close(before, run_guarded(*backend, after, test.input_values, 1),
               run_guarded(*backend, before, test.input_values, 1), tolerance);
  std::multiset<int> origins;
  for (const Node& node : after.nodes) origins.insert(node.origins.begin(), node.origins.end());
  for (const int origin : origins) EXPECT_EQ(origins.count(origin), 1U);
  return after;
}

// The names of CpuRef's steps.
std::string steps(const Graph& graph) {
  WeightCache weights;
  std::string names;
  for (const Step& step : make_reference_backend()->compile(graph, {weights, 1}).steps) {
    names += (names.empty() ? "" : " ") + step.kernel;
  }
  return names;
}

template <class T>
Index count(const Graph& graph) {
  return std::count_if(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) { return node.is<T>(); });
}

class Passes : public ::testing::Test {
 protected:
  TensorId number(float value) { return t.graph.add_constant(f32, {}, &value); }
  TensorId unary(Unary::Kind kind, TensorId x) { return t.add(Unary{kind}, {x}); }
  TensorId binary(Binary::Kind kind, TensorId a, TensorId b) { return t.add(Binary{kind}, {a, b}); }
  TensorId reshape(TensorId x, const Dims& shape) { return t.add(ops::Reshape{shape}, {x}); }
  TensorId transpose(TensorId x, const std::vector<int32_t>& order) {
    return t.add(ops::Transpose{}, {x, t.integers(order)});
  }
  TensorId reduce(Reduce::Kind kind, TensorId x, const std::vector<int32_t>& axes, bool keep = true) {
    return t.add(Reduce{kind, keep}, {x, t.integers(axes)});
  }
  TensorId slice(TensorId x, const std::vector<int32_t>& begin, const std::vector<int32_t>& size) {
    return t.add(ops::Slice{}, {x, t.integers(begin), t.integers(size)});
  }
  TensorId pad(TensorId x, const std::vector<int32_t>& amounts, TensorId value = kNoTensor,
               ops::Pad::Mode mode = ops::Pad::constant) {
    return t.add(ops::Pad{mode}, {x, value, t.integers(amounts, {std::ssize(amounts) / 2, 2})});
  }
  TensorId convolve(TensorId x, Index height, Index width, Index outputs, ops::Clamp activation = {}) {
    const TensorId filter = t.constant(f32, {outputs, height, width, t.graph[x].shape[3]});
    return t.add(ops::Conv2D{{}, activation}, {x, filter, kNoTensor});
  }
  TensorId convolve_channels_first(TensorId x, Index size, Index outputs) {
    const int32_t half = size / 2;
    x = transpose(pad(x, {0, 0, 0, 0, half, half, half, half}), {0, 2, 3, 1});
    return transpose(convolve(x, size, size, outputs), {0, 3, 1, 2});
  }
  void expect_one_normalize() {
    const Graph graph = simplified(t, {.absolute = 2e-5});
    EXPECT_EQ(steps(graph), "normalize");
    EXPECT_EQ(graph.nodes[0].origins.size(), t.graph.nodes.size());
  }

  TestGraph t{1};
};

TEST_F(Passes, IdentitiesVanish) {
  TensorId x = unary(Unary::abs, t.input(f32, {2, 1, 5}));
  x = binary(Binary::add, binary(Binary::mul, x, number(1)), number(0));
  x = slice(pad(t.add(ops::Convert{}, {x}), {0, 0, 0, 0, 0, 0}), {0, 0, 0}, {2, 1, 5});
  x = reshape(transpose(x, {1, 0, 2}), {2, 1, 5});
  const TensorId row = t.add(ops::Broadcast{}, {t.input(f32, {5}), t.integers({2, 1, 5})});
  binary(Binary::sub, x, row);
  EXPECT_EQ(steps(simplified(t)), "unary binary");
}

TEST_F(Passes, BroadcastsWaitUntilTheirSizeIsNeeded) {
  const TensorId truths = t.constant(DType::boolean, {3, 6, 1}, {}, {1, 1});
  const TensorId mask = binary(Binary::bitwise_and, truths, t.input(DType::boolean, {1, 1, 5}));
  const TensorId offsets = t.add(ops::Select{}, {mask, number(0), number(-9)}, f32);
  binary(Binary::add, t.input(f32, {3, 6, 5}), offsets);
  unary(Unary::exp, t.add(ops::Broadcast{}, {t.input(f32, {5}), t.integers({4, 5})}));
  binary(Binary::mul, t.input(f32, {1, 5}), t.constant(f32, {2, 5}, {}, {1, 1}));
  binary(Binary::mul, t.input(f32, {1, 5}), t.constant(f32, {7, 5}));
  const Graph graph = simplified(t);
  EXPECT_EQ(steps(graph), "binary select binary unary broadcast broadcast binary");
  for (const int position : {0, 1, 3}) EXPECT_EQ(graph.output(graph.nodes[position]).count(), 5);
}

TEST_F(Passes, DeadNodesVanishAndOutputsKeepTheirIds) {
  const TensorId x = t.input(f32, {3});
  unary(Unary::abs, x);
  Graph graph = t.graph;
  graph.outputs = {graph.add(graph[x])};
  graph.nodes.push_back({ops::Convert{}, {x}, graph.outputs});
  simplify(graph);
  ASSERT_EQ(steps(graph), "reshape");
  EXPECT_EQ(graph.nodes[0].outputs, graph.outputs);
}

TEST_F(Passes, MovementMerges) {
  const TensorId joined = t.add(ops::Concat{0}, {t.input(f32, {2, 6}), t.input(f32, {5, 6})});
  const TensorId part = slice(slice(joined, {1, 1}, {6, 5}), {2, 1}, {3, 3});
  pad(pad(part, {1, 0, 0, 2}), {1, 1, 1, 1});
  EXPECT_EQ(steps(simplified(t)), "slice pad");
}

TEST_F(Passes, ChannelsFirstNetworkRunsChannelsLast) {
  TensorId x = convolve_channels_first(t.input(f32, {2, 3, 6, 7}), 3, 4);
  x = binary(Binary::mul, x, unary(Unary::logistic, x));
  x = binary(Binary::add, x, binary(Binary::mul, convolve_channels_first(x, 3, 4), t.constant(f32, {4, 1, 1})));
  const auto halves = t.add_many(ops::Split{}, {x, t.integers({1}, {})}, {{f32}, {f32}});
  x = t.add(ops::Concat{1}, {halves[1], convolve_channels_first(halves[0], 1, 1), halves[0]});
  x = binary(Binary::mul, x, reduce(Reduce::mean, x, {2, 3}));
  t.add(ops::ArgReduce{ops::ArgReduce::max}, {x, t.integers({1}, {})}, DType::i32);
  const Graph graph = simplified(t, {.absolute = 1e-5});
  EXPECT_EQ(count<ops::Transpose>(graph), 1) << steps(graph);
  EXPECT_EQ(count<ops::Pad>(graph), 0) << steps(graph);
}

TEST_F(Passes, DilatedSequenceConvolutionMeetsItsEpilogue) {
  TensorId x = transpose(pad(t.input(f32, {1, 4, 20}), {0, 0, 0, 0, 3, 3}), {0, 2, 1});
  x = t.add(ops::SpaceToBatch{}, {x, t.integers({3}), t.integers({0, 1}, {1, 2})});
  x = reshape(convolve(reshape(x, {3, 1, 9, 4}), 1, 3, 5), {3, 7, 5});
  x = t.add(ops::BatchToSpace{}, {x, t.integers({3}), t.integers({0, 1}, {1, 2})});
  x = unary(Unary::tanh, transpose(binary(Binary::add, x, t.constant(f32, {5})), {0, 2, 1}));
  convolve(reshape(transpose(pad(x, {0, 0, 0, 0, 1, 1}), {0, 2, 1}), {1, 1, 22, 5}), 1, 3, 2);
  EXPECT_EQ(steps(simplified(t, {.absolute = 1e-5})), "reshape transpose conv binary unary conv");
}

TEST_F(Passes, PaddingJoinsMaxPoolOnlyIfItCannotWin) {
  const ops::Pool pool{ops::Pool::max, {.size = {3, 3, 1}, .stride = {2, 2, 1}}};
  const std::vector<int32_t> amounts = {0, 0, 1, 1, 1, 0, 0, 0};
  const TensorId x = t.input(f32, {1, 7, 8, 2});
  t.add(pool, {pad(x, amounts, number(-std::numeric_limits<float>::infinity()))});
  t.add(pool, {pad(convolve(x, 1, 1, 2, {.min = 0}), amounts)});
  t.add(pool, {pad(x, amounts)});
  EXPECT_EQ(count<ops::Pad>(simplified(t)), 1);
}

TEST_F(Passes, CropJoinsTransposedConvolution) {
  const TensorId x = t.input(f32, {1, 1, 6, 3}), filter = t.constant(f32, {2, 1, 4, 3});
  const TensorId wide = t.add(ops::TransposeConv2D{{.stride = {1, 2, 1}}}, {x, filter, kNoTensor});
  slice(reshape(wide, {1, 14, 2}), {0, 1, 0}, {1, 11, 2});
  EXPECT_EQ(count<ops::Slice>(simplified(t)), 0);
}

TEST_F(Passes, ClampsJoinTheirProducerUnlessTheyRequantize) {
  const TensorId x = binary(Binary::min, convolve(t.input(f32, {1, 3, 3, 4}), 1, 1, 4), number(0.5F));
  t.add(ops::Clamp{.min = 0}, {x});
  const TensorId bytes = t.input(i8, {20}, t.quantization(i8, 2));
  t.add(ops::Clamp{.min = 0}, {binary(Binary::add, bytes, bytes)});
  t.add(ops::Clamp{.min = 0}, {binary(Binary::mul, bytes, bytes)}, i8, t.quantization(i8, 1));
  EXPECT_EQ(steps(simplified(t)), "conv binary binary clamp");
}

TEST_F(Passes, OnlyAMaximumWithOneNumberIsAClamp) {
  const TensorId x = t.input(f32, {20});
  binary(Binary::max, number(0.25F), x);
  binary(Binary::max, x, number(NAN));
  binary(Binary::max, x, t.constant(f32, {20}));
  const Graph graph = simplified(t);
  ASSERT_EQ(steps(graph), "clamp binary binary");
  EXPECT_EQ(*graph.nodes[0].as<ops::Clamp>(), ops::Clamp{.min = 0.25F});
}

TEST_F(Passes, IntegersMoveWithoutBecomingFloats) {
  const Quantization quantization = t.quantization(i8, 2);
  TensorId x = t.add(ops::Convert{}, {t.input(i8, {1, 3, 4, 2}, quantization)}, f32);
  x = t.add(ops::Resize{ops::Resize::nearest}, {x, t.integers({6, 8})});
  x = pad(pad(x, {0, 0, 1, 1, 1, 1, 0, 0}, kNoTensor, ops::Pad::reflect), {0, 0, 1, 0, 0, 0, 0, 0});
  t.add(ops::Convert{}, {x}, i8, quantization);
  EXPECT_EQ(steps(simplified(t)), "resize pad pad");
}

TEST_F(Passes, ExtremesAreFoundBeforeBytesAreDequantized) {
  const TensorId x = t.add(ops::Convert{}, {t.input(i8, {2, 3, 4, 5}, t.quantization(i8, 2))}, f32);
  reduce(Reduce::max, x, {1, 2});
  reduce(Reduce::min, x, {3}, false);
  t.add(ops::ArgReduce{ops::ArgReduce::max}, {x, t.integers({3}, {})}, DType::i32);
  EXPECT_EQ(steps(simplified(t)), "reduce convert reduce convert arg_reduce");
}

TEST_F(Passes, PartsAreQuantizedBeforeTheyAreJoined) {
  const Quantization quantization = t.quantization(i8, 2);
  const TensorId same = t.add(ops::Convert{}, {t.input(i8, {1, 2, 5}, quantization)}, f32);
  const TensorId other = t.add(ops::Convert{}, {t.input(i8, {1, 1, 5}, t.quantization(i8, 3))}, f32);
  t.add(ops::Convert{}, {t.add(ops::Concat{1}, {t.input(f32, {1, 6, 5}), same, other})}, i8, quantization);
  EXPECT_EQ(steps(simplified(t)), "convert convert convert concat");
}

TEST_F(Passes, PartsThatInterleaveAreJoinedAsFloats) {
  const TensorId joined = t.add(ops::Concat{2}, {t.input(f32, {1, 6, 5}), t.input(f32, {1, 6, 2})});
  t.add(ops::Convert{}, {joined}, i8, t.quantization(i8, 2));
  EXPECT_EQ(steps(simplified(t)), "concat convert");
}

TEST_F(Passes, ChannelShuffleStaysChannelsLast) {
  TensorId x = transpose(convolve(t.input(f32, {2, 4, 5, 3}), 1, 1, 6), {0, 3, 1, 2});
  x = reshape(transpose(reshape(x, {2, 2, 3, 4, 5}), {0, 2, 1, 3, 4}), {2, 6, 4, 5});
  convolve(transpose(slice(x, {0, 3, 0, 0}, {2, 3, 4, 5}), {0, 2, 3, 1}), 1, 1, 2);
  const Graph graph = simplified(t);
  EXPECT_EQ(count<ops::Transpose>(graph), 1) << steps(graph);
}

TEST_F(Passes, PointwiseConvolutionRunsBeforeUpsampling) {
  convolve(t.add(ops::Resize{ops::Resize::nearest}, {t.input(f32, {1, 3, 4, 5}), t.integers({7, 8})}), 1, 1, 2);
  EXPECT_EQ(steps(simplified(t)), "conv resize");
}

TEST_F(Passes, ActivationStaysAfterBilinearUpsampling) {
  const TensorId x = t.add(ops::Resize{ops::Resize::bilinear}, {t.input(f32, {1, 3, 4, 16}), t.integers({7, 8})});
  convolve(x, 1, 1, 2, {.min = 0});
  EXPECT_EQ(steps(simplified(t, {.absolute = 2e-6})), "conv resize clamp");
}

TEST_F(Passes, AverageThatShrinksRunsBeforeAPointwiseConvolution) {
  const TensorId x =
      t.add(ops::Conv2D{}, {t.input(f32, {2, 5, 7, 6}), t.constant(f32, {16, 1, 1, 6}), t.constant(f32, {16})});
  t.add(
      ops::Pool{
          ops::Pool::average, {.size = {3, 2, 1}, .stride = {2, 2, 1}, .padding = ops::Padding::same}, {.min = 0}},
      {x});
  EXPECT_EQ(steps(simplified(t, {.absolute = 2e-6})), "pool conv");
}

TEST_F(Passes, AverageStaysAfterAnActivation) {
  const TensorId x = convolve(t.input(f32, {1, 4, 4, 6}), 1, 1, 16, {.min = 0});
  t.add(ops::Pool{ops::Pool::average, {.size = {2, 2, 1}, .stride = {2, 2, 1}}}, {x});
  EXPECT_EQ(steps(simplified(t)), "conv pool");
}

TEST_F(Passes, PointwiseConvolutionThatNarrowsRunsBeforeAnAverage) {
  const TensorId padded = pad(t.input(f32, {2, 4, 5, 20}), {0, 0, 1, 1, 1, 1, 0, 0});
  const TensorId x = t.add(ops::Pool{ops::Pool::average, {.size = {3, 3, 1}}}, {padded});
  t.add(ops::Conv2D{{}, {.min = 0}}, {x, t.constant(f32, {7, 1, 1, 20}), t.constant(f32, {7})});
  EXPECT_EQ(steps(simplified(t, {.absolute = 2e-6})), "conv pad pool binary clamp");
}

TEST_F(Passes, UniformChannelsAreConvolvedOnce) {
  const TensorId x = t.input(f32, {2, 4, 5, 6});
  const TensorId pooled = t.add(ops::Resize{ops::Resize::bilinear}, {t.input(f32, {2, 1, 1, 3}), t.integers({4, 5})});
  for (const auto& parts : {std::vector{pooled, x}, std::vector{x, x, pooled}}) {
    const TensorId joined = t.add(ops::Concat{3}, parts), filter = t.constant(f32, {7, 1, 1, t.graph[joined].shape[3]});
    t.add(ops::Conv2D{{}, {.min = 0}}, {joined, filter, t.constant(f32, {7})});
  }
  EXPECT_EQ(expect_matches_reference(t, {.absolute = 2e-6}).find("resize"), std::string::npos);
}

TEST_F(Passes, EnlargedChannelsAreConvolvedWhileSmall) {
  const auto enlarged = [&](ops::Resize::Kind kind, Index height, Index width) {
    return t.add(ops::Resize{kind}, {t.input(f32, {2, height, width, 32}), t.integers({4, 6})});
  };
  const TensorId joined =
      t.add(ops::Concat{3}, {enlarged(ops::Resize::nearest, 2, 3), t.input(f32, {2, 4, 6, 5}),
                             enlarged(ops::Resize::bilinear, 1, 1), enlarged(ops::Resize::bilinear, 2, 2)});
  for (const Index outputs : {7, 9}) {
    t.add(ops::Conv2D{{}, {.min = 0}}, {joined, t.constant(f32, {outputs, 1, 1, 101}), t.constant(f32, {outputs})});
  }
  EXPECT_EQ(expect_matches_reference(t, {.absolute = 1e-5}).find("concat"), std::string::npos);
}

TEST_F(Passes, TwoTilesAreAnEnlargement) {
  for (const DType type : {f32, i8}) {
    t = TestGraph(1);
    TensorId x = reshape(t.input(type, {2, 5, 7, 3}, t.quantization(type, 1)), {2, 5, 1, 7, 3});
    x = reshape(t.add(ops::Tile{}, {x, t.integers({1, 1, 3, 1, 1})}), {2, 15, 7, 1, 3});
    reshape(t.add(ops::Tile{}, {x, t.integers({1, 1, 1, 7, 1})}), {2, 15, 49, 3});
    const Graph graph = simplified(t);
    EXPECT_EQ(count<ops::Resize>(graph), 1);
    EXPECT_EQ(count<ops::Tile>(graph), 0);
  }
}

TEST_F(Passes, AllPhasesInOrderAreOneTranspose) {
  using Phases = std::vector<std::array<int32_t, 2>>;
  const auto slices_left = [&](const Phases& phases, int axis, Index width = 9) {
    t = TestGraph(1);
    const TensorId x = t.input(f32, {2, 4, width, 3});
    std::vector<TensorId> parts;
    for (const auto [line, pixel] : phases) {
      parts.push_back(t.add(ops::StridedSlice{},
                            {x, t.integers({0, line, pixel, 0}), t.integers({2, 4, 9, 3}), t.integers({1, 2, 3, 1})}));
    }
    t.add(ops::Concat{axis}, parts);
    return count<ops::Slice>(simplified(t));
  };
  const Phases by_lines = {{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}};
  for (int axis = 0; axis < 4; ++axis) {
    EXPECT_EQ(slices_left(by_lines, axis), 0);
    EXPECT_EQ(slices_left({{0, 0}, {1, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}}, axis), 0);
  }
  EXPECT_EQ(slices_left({{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 2}, {1, 1}}, 3), 6);
  EXPECT_EQ(slices_left({{0, 0}, {0, 1}, {0, 2}}, 3), 3);
  EXPECT_EQ(slices_left(by_lines, 3, 10), 6);
}

TEST_F(Passes, DoubledPixelsAreConvolvedOnce) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    t = TestGraph(seed);
    const auto height = static_cast<int32_t>(t.pick(1, 9)), width = static_cast<int32_t>(t.pick(2, 9));
    const bool is_doubled = seed % 4 != 0;
    const ops::Resize resize{.kind = ops::Resize::nearest, .half_pixel_centers = seed % 2 == 0};
    const TensorId x =
        t.add(resize, {t.input(f32, {2, height, width, 3}), t.integers({2 * height, (is_doubled ? 2 : 3) * width})});
    t.add(ops::Conv2D{{.padding = ops::Padding::same}, {.min = 0}},
          {x, t.constant(f32, {5, 3, 3, 3}), t.constant(f32, {5})});
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 3e-6}).find("resize") == std::string::npos, is_doubled);
  }
}

TEST_F(Passes, PreluFromTwoRectifiers) {
  for (const float sign : {-1.0F, -2.0F}) {
    t = TestGraph(1);
    const TensorId x = t.input(f32, {2, 3, 5}), negative = t.add(Binary{Binary::mul, {.min = 0}}, {x, number(sign)});
    binary(Binary::sub, t.add(ops::Clamp{.min = 0}, {x}), binary(Binary::mul, negative, t.constant(f32, {3, 1})));
    EXPECT_EQ(simplified(t).nodes.size(), 1U);
  }
}

TEST_F(Passes, PreluInEverySpelling) {
  for (int spelling = 0; spelling < 6; ++spelling) {
    SCOPED_TRACE(spelling);
    t = TestGraph(1);
    const TensorId x = t.input(f32, {2, 3, 5}), slopes = t.constant(f32, {5});
    const auto positive = [&](TensorId y) { return t.add(ops::Clamp{.min = 0}, {y}); };
    const auto negated = [&](TensorId y) { return unary(Unary::neg, y); };
    const auto sloped = [&](TensorId y) { return binary(Binary::mul, slopes, y); };
    if (spelling == 0) binary(Binary::add, positive(x), sloped(positive(negated(x))));
    if (spelling == 1) binary(Binary::add, sloped(negated(positive(negated(x)))), positive(x));
    if (spelling == 2) {
      const TensorId twice = sloped(binary(Binary::sub, x, unary(Unary::abs, x)));
      binary(Binary::add, positive(x), binary(Binary::mul, twice, number(0.5F)));
    }
    if (spelling == 3) binary(Binary::max, x, sloped(x));
    if (spelling == 4) binary(Binary::max, binary(Binary::mul, x, number(0.1F)), x);
    if (spelling == 5)
      binary(Binary::add, binary(Binary::max, number(0), x), sloped(binary(Binary::min, x, number(0))));
    const Graph graph = simplified(t);
    ASSERT_EQ(graph.nodes.size(), 1U);
    EXPECT_EQ(graph.nodes[0].as<Binary>()->kind, Binary::prelu);
  }
}

TEST_F(Passes, OtherBendsAreNoPrelu) {
  const TensorId x = t.input(f32, {2, 3, 5}), y = t.input(f32, {2, 3, 5});
  const auto positive = [&](TensorId z, float most) { return t.add(ops::Clamp{0, most}, {z}); };
  const auto scaled = [&](TensorId z, float factor) { return binary(Binary::mul, z, number(factor)); };
  binary(Binary::max, x, scaled(x, 1.5F));
  binary(Binary::max, x, scaled(y, 0.1F));
  binary(Binary::add, positive(x, 0.5F), scaled(positive(unary(Unary::neg, x), INFINITY), 0.1F));
  binary(Binary::max, x, binary(Binary::add, scaled(x, 0.1F), number(0.2F)));
  binary(Binary::max, x, binary(Binary::mul, x, y));
  for (const Node& node : simplified(t).nodes)
    EXPECT_FALSE(node.is<Binary>() && node.as<Binary>()->kind == Binary::prelu);
}

TEST_F(Passes, MaxPoolGoesBeforeWhatNeverFalls) {
  const ops::Pool halving = {ops::Pool::max, {.size = {3, 3, 1}, .stride = {2, 2, 1}, .padding = ops::Padding::same}};
  for (const DType type : {f32, i8, DType::u8}) {
    for (const bool gains_are_positive : {true, false}) {
      t = TestGraph(1);
      const auto then = [&](const Op& op, const std::vector<TensorId>& inputs) {
        return t.add(op, inputs, type, t.quantization(type, 2));
      };
      const Quantization scale = type == f32 ? Quantization{} : Quantization{0.02F, 50};
      const double zero = scale.zero_point, reach = type == f32 ? 2 : 50;
      const Spread gains = gains_are_positive ? Spread{zero, zero + reach} : Spread{zero - reach, zero + reach / 4};
      TensorId y = then(Unary{Unary::leaky_relu, 0.2F}, {t.input(type, {2, 7, 9, 6}, t.quantization(type, 2))});
      y = then(Binary{Binary::mul}, {t.constant(type, {6}, scale, gains), y});
      y = then(Binary{Binary::add, {.min = -1}}, {y, t.constant(type, {1, 1, 6}, scale)});
      t.add(halving, {y});
      const Graph graph = simplified(t);
      ASSERT_EQ(graph.nodes.size(), 4U);
      // A float shift alone stays with the product, as it does with any layer.
      EXPECT_TRUE(graph.nodes[gains_are_positive ? 0 : (type == f32 ? 3 : 2)].is<ops::Pool>());
    }
  }
}

TEST_F(Passes, MaxPoolStaysAfterAllElse) {
  const ops::Pool halving = {ops::Pool::max, {.size = {2, 2, 1}, .stride = {2, 2, 1}}};
  const TensorId x = t.input(f32, {1, 6, 4, 4});
  const Spread positive = {0.1, 1};
  for (const TensorId y :
       {t.add(Unary{Unary::leaky_relu, -0.2F}, {x}), unary(Unary::hard_swish, x),
        binary(Binary::sub, t.constant(f32, {4}), x), binary(Binary::add, x, t.constant(f32, {4, 1})),
        binary(Binary::prelu, t.constant(f32, {4}, {}, positive), x),
        binary(Binary::mul, x, t.input(f32, {4}, {}, positive)),
        t.add(Unary{Unary::leaky_relu, 0.2F}, {convolve(x, 1, 1, 4)}),
        t.add(ops::Convert{}, {x}, i8, t.quantization(i8, 1))}) {
    t.add(halving, {y});
  }
  const Graph graph = simplified(t, {.absolute = 1e-6});
  const Uses uses(graph);
  for (const TensorId output : graph.outputs) EXPECT_TRUE(graph.nodes[uses.producer[output]].is<ops::Pool>());
}

TEST_F(Passes, ConvolutionsOfEachPartBecomeGroups) {
  enum Flaw { none, other_order, other_activation, dynamic_range };
  for (const DType type : {f32, i8}) {
    for (const Index inputs : {1, 3}) {
      for (const Flaw flaw : {none, other_order, other_activation, dynamic_range}) {
        if (flaw == dynamic_range && type != f32) continue;
        SCOPED_TRACE(flaw);
        t = TestGraph(1);
        const Quantization in = t.quantization(type, 1), out = t.quantization(type, 4);
        const TensorId x = t.input(type, {2, 5, 6, 4 * inputs}, in);
        std::vector<TensorId> parts =
            t.add_many(ops::Split{}, {x, t.integers({3}, {})}, std::vector<Tensor>(4, {type, {}, in}));
        for (TensorId& part : parts) {
          const DType weights = flaw == dynamic_range ? i8 : type;
          const Quantization scale = {weights == i8 ? static_cast<float>(t.real(0.002, 0.008)) : 0};
          const ops::Clamp activation = {flaw == other_activation && &part == &parts[2] ? -1.0F : 0};
          part = t.add(ops::Conv2D{{.padding = ops::Padding::same}, activation},
                       {part, t.constant(weights, {2, 3, 3, inputs}, scale),
                        type == f32 ? t.constant(f32, {2}) : t.constant(DType::i32, {2}, {}, {-900, 900})},
                       type, out);
        }
        if (flaw == other_order) std::swap(parts[0], parts[3]);
        t.add(ops::Concat{3}, parts);
        const Graph graph = simplified(t);
        EXPECT_EQ(count<ops::Conv2D>(graph), flaw == none ? 1 : 4);
        EXPECT_TRUE(flaw != none || graph.nodes.size() == 1);
      }
    }
  }
}

TEST_F(Passes, LayerNormWithFlatStatistics) {
  const TensorId x = t.input(f32, {1, 6, 8}), mean = reduce(Reduce::mean, x, {0, 2}, false);
  const TensorId squares = binary(Binary::squared_difference, x, reshape(mean, {1, 6, 1}));
  const TensorId factor =
      unary(Unary::rsqrt, binary(Binary::add, reduce(Reduce::mean, squares, {0, 2}, false), number(0.1F)));
  const TensorId shift = binary(Binary::sub, number(0), binary(Binary::mul, factor, mean));
  const TensorId y = binary(Binary::add, binary(Binary::mul, x, reshape(factor, {1, 6, 1})), reshape(shift, {1, 6, 1}));
  binary(Binary::add, binary(Binary::mul, y, t.constant(f32, {8})), t.constant(f32, {8}));
  expect_one_normalize();
}

TEST_F(Passes, LayerNormAsBatchNorm) {
  const TensorId x = t.input(f32, {2, 3, 8}), mean = reduce(Reduce::mean, x, {2});
  const TensorId variance = reduce(Reduce::mean, binary(Binary::squared_difference, x, mean), {2});
  const TensorId factor =
      binary(Binary::mul, unary(Unary::rsqrt, binary(Binary::add, variance, number(0.1F))), t.constant(f32, {8}));
  const TensorId shift = binary(Binary::sub, t.constant(f32, {8}), binary(Binary::mul, mean, factor));
  binary(Binary::add, binary(Binary::mul, x, factor), shift);
  expect_one_normalize();
}

TEST_F(Passes, LayerNormByDivision) {
  const TensorId x = t.input(f32, {5, 8}), centered = binary(Binary::sub, x, reduce(Reduce::mean, x, {1}));
  const TensorId variance = reduce(Reduce::mean, binary(Binary::pow, centered, number(2)), {1});
  binary(Binary::div, centered, unary(Unary::sqrt, binary(Binary::add, variance, number(0.1F))));
  expect_one_normalize();
}

TEST_F(Passes, LayerNormWithCorrectedVariance) {
  const TensorId x = t.input(f32, {5, 8}), mean = reduce(Reduce::mean, x, {1}), centered = binary(Binary::sub, x, mean);
  const TensorId drift = unary(Unary::square, reduce(Reduce::mean, centered, {1}));
  const TensorId variance = t.add(Binary{Binary::sub, {.min = 0}},
                                  {reduce(Reduce::mean, binary(Binary::squared_difference, x, mean), {1}), drift});
  const TensorId factor = unary(Unary::rsqrt, binary(Binary::add, variance, number(0.1F)));
  binary(Binary::mul, centered, binary(Binary::mul, factor, t.constant(f32, {8})));
  expect_one_normalize();
}

TEST_F(Passes, LayerNormByMeanOfSquares) {
  const TensorId x = t.input(f32, {5, 8}), mean = reduce(Reduce::mean, x, {1});
  const TensorId variance =
      binary(Binary::sub, reduce(Reduce::mean, unary(Unary::square, x), {1}), binary(Binary::mul, mean, mean));
  const TensorId factor =
      unary(Unary::rsqrt, binary(Binary::add, t.add(ops::Clamp{.min = 0}, {variance}), number(0.1F)));
  binary(Binary::mul, binary(Binary::sub, x, mean), factor);
  expect_one_normalize();
}

TEST_F(Passes, RmsNorm) {
  const TensorId x = t.input(f32, {5, 8}), squares = reduce(Reduce::mean, binary(Binary::mul, x, x), {1});
  const TensorId y = binary(Binary::mul, x, unary(Unary::rsqrt, binary(Binary::add, number(0.1F), squares)));
  binary(Binary::mul, t.constant(f32, {8}), y);
  expect_one_normalize();
}

TEST_F(Passes, RmsNormByAScaledSum) {
  const TensorId x = t.input(f32, {2, 5, 24});
  const TensorId mean =
      binary(Binary::mul, reduce(Reduce::sum, binary(Binary::mul, x, x), {2}, false), number(1.0F / 24));
  const TensorId factor = unary(Unary::rsqrt, reshape(binary(Binary::add, mean, number(1e-6F)), {2, 5, 1}));
  binary(Binary::mul, x, binary(Binary::mul, factor, t.constant(f32, {1, 1, 24})));
  expect_one_normalize();
}

TEST_F(Passes, ASumOverAnotherNumberIsNoMean) {
  binary(Binary::div, reduce(Reduce::sum, t.input(f32, {5, 24}), {1}), number(23));
  EXPECT_EQ(steps(simplified(t)), "reduce binary");
}

TEST_F(Passes, SpelledOutGelu) {
  const auto nodes_left = [&](float cubic, bool by_power) {
    t = TestGraph(1);
    const auto times = [&](TensorId a, TensorId b) { return binary(Binary::mul, a, b); };
    const TensorId x = t.input(f32, {3, 50}, {}, {-4, 4});
    const TensorId cube = by_power ? binary(Binary::pow, x, number(3)) : times(times(x, x), x);
    const TensorId inner = times(binary(Binary::add, x, times(cube, number(cubic))), number(0.7978845608F));
    const TensorId gate = binary(Binary::add, unary(Unary::tanh, inner), number(1));
    by_power ? times(times(number(0.5F), x), gate) : times(x, times(gate, number(0.5F)));
    return simplified(t, {.absolute = 1e-6}).nodes.size();
  };
  EXPECT_EQ(nodes_left(0.044715F, false), 1U);
  EXPECT_EQ(nodes_left(0.044715F, true), 1U);
  EXPECT_EQ(nodes_left(0.0447F, false), 9U);
}

TEST_F(Passes, StatisticsThatMeetColumnsAreNoNorm) {
  const TensorId x = t.input(f32, {6, 6}), squares = reduce(Reduce::mean, unary(Unary::square, x), {1}, false);
  binary(Binary::mul, x, unary(Unary::rsqrt, squares));
  EXPECT_EQ(count<ops::Normalize>(simplified(t)), 0);
}

TEST_F(Passes, SpelledOutSoftmax) {
  const TensorId x = t.input(f32, {3, 7}),
                 weights = unary(Unary::exp, binary(Binary::sub, x, reduce(Reduce::max, x, {1})));
  binary(Binary::div, weights, reduce(Reduce::sum, weights, {1}));
  EXPECT_EQ(steps(simplified(t, {.absolute = 1e-6})), "softmax");
}

TEST_F(Passes, SoftmaxKeepsAShiftByOtherRows) {
  const TensorId x = t.input(f32, {4, 4});
  t.add(ops::Softmax{}, {binary(Binary::sub, x, reshape(reduce(Reduce::max, x, {1}), {1, 4}))});
  t.add(ops::Softmax{}, {binary(Binary::sub, x, reshape(reduce(Reduce::max, x, {0}), {4, 1}))});
  EXPECT_EQ(count<Binary>(simplified(t, {.absolute = 1e-6})), 2);
}

TEST_F(Passes, AttentionWithShiftedAndTransposedWeights) {
  const auto heads = [&](const std::vector<int32_t>& order) { return transpose(t.input(f32, {1, 5, 3, 4}), order); };
  TensorId x = reshape(t.add(ops::MatMul{}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), {1, 3, 5, 1, 5});
  x = binary(Binary::mul, x, number(0.5F));
  const TensorId most = binary(Binary::max, reduce(Reduce::max, x, {4}), number(std::numeric_limits<float>::lowest()));
  x = t.add(ops::Softmax{}, {binary(Binary::sub, reshape(x, {1, 1, 3, 5, 5}), reshape(most, {1, 1, 3, 5, 1}))});
  x = t.add(ops::MatMul{}, {heads({0, 2, 3, 1}), reshape(transpose(x, {1, 2, 4, 0, 3}), {1, 3, 5, 5})});
  reshape(transpose(reshape(x, {1, 3, 4, 1, 5}), {0, 4, 1, 3, 2}), {1, 5, 12});
  EXPECT_EQ(steps(simplified(t, {.absolute = 1e-6})), "attention reshape");
}

TEST_F(Passes, AttentionAbsorbsItsTransposes) {
  const auto heads = [&](const std::vector<int32_t>& order, const Dims& flat) {
    return reshape(transpose(reshape(t.input(f32, {2, 5, 12}), {2, 5, 3, 4}), order), flat);
  };
  TensorId x = t.add(ops::MatMul{}, {heads({0, 2, 1, 3}, {6, 5, 4}), heads({0, 2, 3, 1}, {6, 4, 5})});
  x = binary(Binary::add, reshape(binary(Binary::div, x, number(2)), {2, 3, 5, 5}), t.input(f32, {2, 1, 1, 5}));
  x = t.add(ops::MatMul{}, {reshape(t.add(ops::Softmax{}, {x}), {6, 5, 5}), heads({0, 2, 1, 3}, {6, 5, 4})});
  reshape(transpose(reshape(x, {2, 3, 5, 4}), {0, 2, 1, 3}), {10, 12});
  EXPECT_EQ(steps(simplified(t, {.absolute = 1e-6})), "reshape reshape reshape attention reshape");
}

// Two heads of keys, each with three of five queries as the rows of one product, and values that are kept transposed.
TEST_F(Passes, AttentionWhoseLastProductIsMirrored) {
  const auto by_head = [&](Index length, Index depth, const std::vector<int32_t>& order) {
    return transpose(t.input(f32, {2, length, 3, depth}), order);
  };
  const TensorId scores = t.add(ops::MatMul{}, {by_head(5, 8, {0, 2, 1, 3}), by_head(7, 8, {0, 2, 3, 1})});
  const TensorId weights = t.add(ops::Softmax{}, {scores});
  transpose(t.add(ops::MatMul{.transpose_b = true}, {by_head(7, 4, {0, 2, 3, 1}), weights}), {0, 3, 1, 2});
  EXPECT_EQ(steps(simplified(t, {.absolute = 1e-6})), "attention reshape");
}

TEST_F(Passes, AttentionWithStackedHeadsAndACap) {
  for (const Dims& masked : {Dims{1, 6, 5, 7}, Dims{1, 2, 3, 5, 7}, Dims{6, 5, 7}}) {
    t = TestGraph(1);
    const ops::MatMul product{.transpose_b = true};
    TensorId x = t.add(product, {t.input(f32, {1, 2, 15, 4}), t.input(f32, {1, 2, 7, 4})});
    x = binary(Binary::mul, t.add(Unary{Unary::tanh}, {binary(Binary::div, x, number(0.8F))}), number(1.5F));
    x = reshape(binary(Binary::add, reshape(x, masked), t.input(f32, {5, 7})), {1, 2, 15, 7});
    t.add(product, {t.add(ops::Softmax{}, {x}), t.input(f32, {1, 2, 9, 7})});
    const Graph graph = simplified(t, {.absolute = 1e-6});
    EXPECT_EQ(count<ops::Attention>(graph), 1);
    EXPECT_EQ(count<ops::Transpose>(graph), 1);  // Of the result.
  }
}

// CpuAcc adds the mask in float, as the model does. The conditions hide every key from some of the queries.
TEST_F(Passes, AttentionWithFilledAndAddedMasks) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    t = TestGraph(seed);
    const float fill = std::array{kLowest, -1e9F, -30.0F}[seed % 3];
    const bool adds_before = seed / 3 % 4 == 1, adds_after = seed / 3 % 4 == 2;
    TensorId x = t.add(ops::MatMul{}, {t.input(f32, {2, 3, 9, 4}), t.input(f32, {2, 3, 4, 2})});
    if (adds_before) x = binary(Binary::add, t.input(f32, {3, 9, 2}), x);
    const TensorId condition = t.input(DType::boolean, {2, 1, 9, 2});
    x = t.add(ops::Select{}, {condition, seed < 12 ? x : number(fill), seed < 12 ? number(fill) : x}, f32);
    if (adds_after) x = binary(Binary::add, x, t.input(f32, {2, 1, 1, 2}));
    t.add(ops::MatMul{}, {t.add(ops::Softmax{}, {x}), t.input(f32, {2, 3, 2, 5})});
    const bool fuses = fill == kLowest || (fill == -1e9F && !adds_after);
    EXPECT_EQ(expect_matches_reference(t, {.absolute = 2e-6}).find("attention") != std::string::npos, fuses);
  }
}

TEST_F(Passes, MatMulAbsorbsTransposes) {
  t.add(ops::MatMul{.transpose_b = true},
        {transpose(t.input(f32, {2, 4, 3}), {0, 2, 1}), transpose(t.input(f32, {4, 5}), {1, 0})});
  EXPECT_EQ(count<ops::Transpose>(simplified(t, {.absolute = 1e-6})), 0);
}

// Adds an operator of a kind that rearrangements are deferred past.
TensorId add_random_arithmetic(TestGraph& t, TensorId x, const std::vector<TensorId>& earlier) {
  const Dims shape = t.graph[x].shape;
  const auto axis = static_cast<int32_t>(t.pick(0, shape.size() - 1));
  switch (t.pick(0, 5)) {
    case 0:
      return t.add(Unary{Unary::tanh}, {x});
    case 1:
      return t.add(Reduce{Reduce::max, shape.size() == 1 || t.pick(0, 1) == 0}, {x, t.integers({axis})});
    case 2:
      return t.add(ops::Softmax{}, {x});
    case 3: {
      Dims other;
      for (int i = axis; i < shape.size(); ++i) other.push_back(t.pick(0, 1) == 0 ? 1 : shape[i]);
      if (t.pick(0, 1) == 0) return t.add(Binary{Binary::sub}, {x, t.constant(f32, other)});
      return t.add(Binary{Binary::sub}, {t.input(f32, other), x});
    }
    default:
      for (const TensorId other : earlier) {
        if (other == x || t.graph[other].count() != elements(shape)) continue;
        return t.add(Binary{Binary::sub}, {x, t.add(ops::Reshape{shape}, {other})});
      }
      return t.add(ops::Clamp{-0.5F, 0.5F}, {x});
  }
}

TEST(RandomGraphs, KeepTheirResults) {
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    TestGraph t(seed);
    std::vector<TensorId> tensors = {t.input(f32, random_shape(t, 4, 100))};
    while (tensors.size() < 10) {
      const TensorId x = tensors[t.pick(0, 3) > 0 ? tensors.size() - 1 : t.pick(0, std::ssize(tensors) - 1)];
      tensors.push_back(t.pick(0, 4) < 3 ? add_random_movement(t, x, 400) : add_random_arithmetic(t, x, tensors));
    }
    simplified(t);
  }
}

}  // namespace
}  // namespace slipstream::testing
