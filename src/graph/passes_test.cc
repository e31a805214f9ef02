// The passes that drop, move and merge operators.
#include <array>
#include <cmath>
#include <limits>

#include "testing/random_movement.h"
#include "testing/test_passes.h"

namespace slipstream::testing {
namespace {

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
