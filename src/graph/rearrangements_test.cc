// Runs of Reshapes and Transposes, alone and beside convolutions.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "graph/passes.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

TensorId rearranged(TestGraph& t, TensorId x, const Dims& shape, const std::vector<int32_t>& order) {
  return t.add(ops::Transpose{}, {t.add(ops::Reshape{shape}, {x}), t.integers(order)});
}

TensorId to_channels_first(TestGraph& t, TensorId x) { return rearranged(t, x, t.graph[x].shape, {0, 3, 1, 2}); }
TensorId to_channels_last(TestGraph& t, TensorId x) { return rearranged(t, x, t.graph[x].shape, {0, 2, 3, 1}); }

// These two take channels first, and are spelled as PyTorch's converter spells them.
TensorId pixel_shuffle(TestGraph& t, TensorId x, Index factor) {
  const Dims s = t.graph[x].shape;
  const Index channels = s[1] / (factor * factor), planes = s[0] * channels;
  x = rearranged(t, x, {planes, factor, factor, s[2] * s[3]}, {0, 1, 3, 2});
  x = rearranged(t, x, {planes, factor, s[2], s[3] * factor}, {0, 2, 1, 3});
  return t.add(ops::Reshape{{s[0], channels, s[2] * factor, s[3] * factor}}, {x});
}

TensorId pixel_unshuffle(TestGraph& t, TensorId x, Index factor) {
  const Dims s = t.graph[x].shape;
  const Index height = s[2] / factor, width = s[3] / factor;
  x = rearranged(t, x, {s[0] * s[1], height, factor, s[3]}, {0, 2, 1, 3});
  x = rearranged(t, x, {s[0] * s[1], factor, height * width, factor}, {0, 1, 3, 2});
  return t.add(ops::Reshape{{s[0], s[1] * factor * factor, height, width}}, {x});
}

// For each Transpose that CpuAcc keeps, how many elements in a row it copies.
std::vector<Index> copied_runs(const TestGraph& t) {
  Graph graph = t.finished();
  simplify(graph);
  passes::reorder_channels(graph, [](const ConstantPtr&, const std::string&, const auto& make) { return make(); });
  std::vector<Index> runs;
  for (const Node& node : graph.nodes) {
    const auto* transpose = node.as<ops::Transpose>();
    if (transpose == nullptr) continue;
    const Dims& shape = graph.input(node).shape;
    runs.push_back(transpose->permutation.back() == shape.size() - 1 ? shape.back() : 1);
  }
  return runs;
}

TEST(Rearrangements, AConvolutionMakesItsChannelsAsAPixelShuffleReadsThem) {
  for_each_case(4, [](Net& net) {
    const Index factor = net.pick(2, 3), channels = net.one_of<Index>({2, 3, 16});
    TensorId x = net.conv(net.image({net.pick(1, 2), 7, 9, 4}), channels * factor * factor, 3);
    to_channels_last(net, pixel_shuffle(net, to_channels_first(net, x), factor));
    EXPECT_EQ(copied_runs(net), std::vector{is_packed(net.types.weights) ? 1 : factor * channels});
    expect_matches_reference(net, net.tolerance());
  });
}

TEST(Rearrangements, AConvolutionTakesItsChannelsAsTheyLayBeforeAnUnshuffle) {
  for_each_case(4, [](Net& net) {
    const Index factor = net.pick(2, 3), channels = net.one_of<Index>({2, 3, 8});
    const TensorId x = net.image({net.pick(1, 2), 7 * factor, 9 * factor, channels});
    net.conv(to_channels_last(net, pixel_unshuffle(net, to_channels_first(net, x), factor)), 5, 3);
    EXPECT_EQ(copied_runs(net), std::vector{is_packed(net.types.weights) ? 1 : factor * channels});
    expect_matches_reference(net, net.tolerance());
  });
}

TEST(Rearrangements, AShuffledImageStaysChannelsLastForItsResidual) {
  Net net(1, {DType::f32, DType::f32});
  const TensorId shuffled = pixel_shuffle(net, to_channels_first(net, net.conv(net.image({1, 7, 9, 4}), 12, 3)), 2);
  const TensorId residual = to_channels_first(net, net.image({1, 14, 18, 3}));
  to_channels_last(net, net.add(ops::Binary{ops::Binary::add}, {shuffled, residual}));
  EXPECT_EQ(copied_runs(net), std::vector<Index>{6});
  expect_matches_reference(net, net.tolerance());
}

TEST(Rearrangements, ChannelsThatOthersReadKeepTheirOrder) {
  Net net(1, {DType::f32, DType::f32});
  const TensorId x = net.conv(net.image({1, 7, 9, 4}), 12, 3);
  to_channels_last(net, pixel_shuffle(net, to_channels_first(net, x), 2));
  net.add(ops::Unary{ops::Unary::neg}, {x});
  EXPECT_EQ(copied_runs(net), std::vector<Index>{1});
  expect_matches_reference(net, net.tolerance());
}

// Deals the prime factors of the count out to the axes.
Dims any_shape(TestGraph& t, Index count, int rank) {
  Dims shape = Dims::filled(rank, 1);
  for (Index factor = 2; count > 1; ++factor) {
    for (; count % factor == 0; count /= factor) shape[t.pick(0, rank - 1)] *= factor;
  }
  return shape;
}

TensorId any_rearrangement(TestGraph& t, TensorId x) {
  std::vector<int32_t> order(t.pick(2, 6));
  std::iota(order.begin(), order.end(), 0);
  for (Index i = std::ssize(order) - 1; i > 0; --i) std::swap(order[i], order[t.pick(0, i)]);
  return rearranged(t, x, any_shape(t, t.graph[x].count(), static_cast<int>(order.size())), order);
}

// Powers of two always compose, up to the greatest rank. Other factors often do not.
TEST(Rearrangements, AnyRunKeepsItsResults) {
  for (unsigned seed = 0; seed < 600 && !HasFailure(); seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, {DType::i8, DType::i8, true});
    const Index channels = net.one_of<Index>({4, 8, 12, 16}), width = net.one_of<Index>({4, 6, 16});
    TensorId x = net.image({net.pick(1, 2), 8, width, channels});
    if (net.pick(0, 1) == 0) x = net.conv(x, channels, 1);
    for (Index left = net.pick(1, 4); left > 0; --left) {
      x = any_rearrangement(net, x);
      if (net.pick(0, 3) == 0) x = net.add(ops::Clamp{-0.5F, 1}, {x});
    }
    const Index last = net.one_of<Index>({4, 8});
    x = net.add(ops::Reshape{{1, 4, net.graph[x].count() / (4 * last), last}}, {x});
    if (net.pick(0, 1) == 0) net.conv(x, 3, 1);
    expect_matches_reference(net, {});
  }
}

}  // namespace
}  // namespace slipstream::testing
