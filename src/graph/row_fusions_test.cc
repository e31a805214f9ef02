// The passes that find norms, GELU, softmax and attention where a model spells them out.
#include <array>
#include <cmath>
#include <limits>

#include "testing/test_passes.h"

namespace slipstream::testing {
namespace {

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

}  // namespace
}  // namespace slipstream::testing
