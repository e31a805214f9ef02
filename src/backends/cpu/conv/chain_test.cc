#include <cstring>

#include "base/cpu.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

TEST(Chain, ExpandDepthwiseProjectIsOneStep) {
  for_each_case(8, [](Net& net) {
    if (is_dynamic(net) || net.types.activations == DType::i16) return;
    const TensorId x = net.image({net.pick(1, 2), net.one_of<Index>({5, 9, 33, 61}), net.pick(5, 40), net.pick(3, 20)});
    const Index size = net.one_of<Index>({1, 1, 2});  // At stride 1, the larger one might go to Winograd.
    TensorId y = net.conv(x, net.one_of<Index>({7, 24, 52, 128}), size, net.pick(size, 2));
    const ops::Pool pool{ops::Pool::max, {.size = {3, 3, 1}, .stride = {2, 2, 1}, .padding = Padding::same}};
    y = net.pick(0, 3) == 0 ? net.add(pool, {y}) : net.depthwise(y, net.one_of<Index>({3, 5}), net.pick(1, 2));
    net.conv(y, net.pick(3, 40), 1);
    const std::string kernels = expect_matches_reference(net, net.tolerance(3));
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 1) << kernels;
  });
}

TEST(Chain, ProductsOfOneRowShareSteps) {
  for_each_case(3, [](Net& net) {
    if (is_dynamic(net) || net.types.activations == DType::i16) return;
    constexpr int kLayers = 20;
    TensorId y = net.image({1, net.pick(1, 150)});
    for (int layer = 0; layer < kLayers; ++layer) {
      y = net.convolve(y, ops::FullyConnected{.activation = net.activation()}, {net.pick(2, 150), net.channels(y)});
    }
    const std::string kernels = expect_matches_reference(net, net.tolerance(kLayers));
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 2) << kernels;
  });
}

TEST(Chain, ManyThreadsShareWideLayersOfFewPixels) {
  for_each_case(2, [](Net& net) {
    const TensorId x = net.image({1, net.pick(7, 14), net.pick(7, 14), net.pick(90, 130)});
    net.conv(x, net.pick(130, 260), 1);
    net.conv(x, net.pick(130, 260), 3);
    expect_matches_reference(net, net.tolerance(kWinogradGrowth));
  });
}

TEST(Chain, AbsorbsResidualsAndActivations) {
  for_each_case(10, [](Net& net) {
    if (is_dynamic(net)) return;
    const Index channels = net.pick(5, 40);
    const TensorId x = net.image({net.pick(1, 2), net.pick(3, 30), net.pick(3, 30), channels});
    TensorId y = net.pick(0, 1) == 0 ? net.depthwise(x, 3) : net.conv(x, channels, net.one_of<Index>({1, 3}));
    const auto by_channel = [&] {
      return net.constant(net.types.activations, {channels}, net.quantization(net.types.activations, 1));
    };
    Tolerance tolerance = net.tolerance(kWinogradGrowth);
    if (net.types.is_float()) {
      y = net.add(ops::Binary{ops::Binary::add},
                  {net.add(ops::Binary{ops::Binary::mul}, {by_channel(), y}), by_channel()});
      y = net.add(ops::Binary{ops::Binary::prelu}, {net.add(ops::Binary{ops::Binary::add}, {x, y}), by_channel()});
      net.add(ops::Binary{ops::Binary::mul}, {y, net.add(ops::Unary{ops::Unary::logistic}, {y})});
    } else {
      net.pick(0, 1) == 0 ? net.layer(ops::Unary{ops::Unary::hard_swish}, {y})
                          : net.layer(ops::Binary{ops::Binary::add}, {x, y});
      tolerance.steps += 2 * tolerance.steps + 1;  // Its own rounding, and what it makes of a step in its input.
    }
    const std::string kernels = expect_matches_reference(net, tolerance);
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 1) << kernels;
  });
}

TEST(Chain, AbsorbsHardSwish) {
  for_each_case(10, [](Net& net) {
    if (net.types.activations != DType::f32) return;
    const Index channels = net.pick(5, 40);
    const TensorId x = net.image({net.pick(1, 2), net.pick(3, 30), net.pick(3, 30), channels});
    const Index size = net.one_of<Index>({1, 3, 5});
    // A dynamic-range depthwise layer differs from the reference by design, and hard-swish would widen that.
    TensorId y = net.pick(0, 1) == 0 && !is_dynamic(net)
                     ? net.convolve(x, ops::DepthwiseConv2D{Net::same(1)}, {1, size, size, channels})
                     : net.convolve(x, ops::Conv2D{Net::same(1)}, {channels, size, size, channels});
    y = net.add(ops::Unary{ops::Unary::hard_swish}, {y});
    if (net.pick(0, 2) == 0) net.add(ops::Binary{net.one_of({ops::Binary::add, ops::Binary::mul})}, {y, x});
    const std::string kernels = expect_matches_reference(net, net.tolerance(2 * kWinogradGrowth));
    EXPECT_TRUE(mentions(kernels, "+ hard swish")) << kernels;
  });
}

TEST(Chain, StartsWithThePicturesNormalization) {
  for (unsigned seed = 0; seed < 20; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index channels = net.pick(1, 4);
    TensorId x = net.image({net.pick(1, 2), net.pick(3, 70), net.pick(3, 70), channels});
    x = net.add(ops::Binary{ops::Binary::mul}, {net.constant(DType::f32, {1}), x});
    x = net.add(ops::Binary{ops::Binary::sub}, {x, net.constant(DType::f32, {net.one_of<Index>({1, channels})})});
    seed % 4 == 0 ? net.depthwise(x, 3) : net.conv(x, net.pick(1, 20), net.one_of<Index>({1, 3, 5}), net.pick(1, 2));
    const std::string kernels = expect_matches_reference(net, net.tolerance(2 * kWinogradGrowth));
    EXPECT_TRUE(kernels.starts_with("elementwise > ")) << kernels;
  }
}

TEST(Chain, StartsWithTheScalingOfALargeImage) {
  for (unsigned seed = 0; seed < 4; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index batch = net.pick(1, 2), channels = net.pick(50, 70), width = net.pick(40, 50);
    TensorId x = net.image({batch, cache_sizes().level2 / 12 / (width * channels) + 2, width, channels});
    x = net.add(ops::Binary{ops::Binary::mul}, {net.image({batch, 1, 1, channels}), x});
    if (seed % 2 == 0)
      x = net.add(ops::Binary{ops::Binary::add, {.min = 0}}, {x, net.constant(DType::f32, {channels})});
    net.conv(x, net.pick(5, 20), 1);
    const std::string kernels = expect_matches_reference(net, net.tolerance(2));
    EXPECT_TRUE(kernels.starts_with("elementwise > conv")) << kernels;
  }
}

TEST(Chain, StartsWithTheGateOfAnyImage) {
  for_each_case(8, [](Net& net) {
    if (is_dynamic(net)) return;
    const Index batch = net.pick(1, 2), channels = net.one_of<Index>({5, 16, 40, 72, 240, 600});
    const TensorId x = net.image({batch, net.pick(2, 20), net.pick(2, 20), channels});
    const TensorId gate = net.image({net.one_of<Index>({1, batch}), 1, 1, channels});
    const std::vector operands = net.pick(0, 1) == 0 ? std::vector{x, gate} : std::vector{gate, x};
    const TensorId product = net.layer(ops::Binary{ops::Binary::mul, net.activation()}, operands);
    net.conv(product, net.pick(5, 130), 1);
    if (net.types.activations != DType::i16) {  // Shorts have no fixed-point form.
      const std::string kernels = expect_matches_reference(net, net.tolerance(2), {}, Rounding::fixed_point);
      EXPECT_TRUE(kernels.starts_with("elementwise > conv")) << kernels;
    }

    // In float, CpuRef may round a near tie of the product the other way. So this compares with separate steps.
    const auto backend = make_cpu_backend({});
    Graph graph = net.finished();
    const Outcome fused = run_guarded(*backend, graph, net.input_values, 3);
    graph.outputs.push_back(product);
    const Outcome apart = run_guarded(*backend, graph, net.input_values, 3);
    EXPECT_EQ(fused.kernels.size(), 1);
    EXPECT_EQ(apart.kernels.size(), 2);
    EXPECT_EQ(fused.outputs[0], apart.outputs[0]);
  });
}

TEST(Chain, FixedPointRoundingIsExact) {
  for_each_case(10, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16) return;
    const Index channels = net.pick(5, 40);
    const TensorId x = net.image({net.pick(1, 2), net.pick(3, 30), net.pick(3, 30), channels});
    TensorId y =
        net.layer(ops::Unary{ops::Unary::hard_swish}, {net.conv(x, net.pick(1, 50), net.one_of<Index>({1, 3}))});
    y = net.conv(net.depthwise(y, 3), channels, 1);
    y = net.layer(ops::Binary{net.one_of({ops::Binary::add, ops::Binary::sub}), net.activation()}, {x, y});
    net.layer(ops::Convert{}, {net.layer(ops::Binary{ops::Binary::mul, net.activation()}, {y, x})});
    EXPECT_TRUE(mentions(expect_matches_reference(net, {}, {}, Rounding::fixed_point), "rescale"));
  });
}

TEST(Chain, FixedPointRoundingIsExactForAnyFactorAndOutput) {
  for_each_case(24, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16) return;
    const TensorId x = net.image({1, net.pick(1, 12), net.pick(1, 40), net.pick(1, 20)});
    // Inputs next to their zero point keep results in range when the factor is above 1.
    const int zero = std::clamp(net.graph[x].quantization.zero_point, 1, 126);
    net.graph[x].quantization.zero_point = zero;
    for (auto& value : net.input_values[x])
      value = static_cast<std::byte>(net.pick(0, 9) > 0 ? zero : zero + net.pick(-1, 1));
    const TensorId y = net.pick(0, 2) == 0 ? net.depthwise(x, 3) : net.conv(x, net.one_of<Index>({3, 24, 64, 71}), 1);

    const Tensor& filter = net.graph[net.graph.nodes.back().inputs[1]];
    const double factor = net.one_of({0x1p-30, 0.3, 0.5, 1.0, 1.3, 5.0});
    net.graph[y].quantization.scale =
        static_cast<float>(net.graph[x].quantization.scale * filter.quantization.scale / factor);
    const Index use = net.pick(0, 2);
    if (use == 1) net.add(ops::Convert{}, {y}, DType::f32);
    if (use == 2)
      net.add(ops::Concat{3}, {net.input(net.types.activations, net.graph[y].shape, net.graph[y].quantization), y});
    EXPECT_TRUE(mentions(expect_matches_reference(net, {}, {}, Rounding::fixed_point), "rescale"));
  });
}

TEST(Chain, AddsAResidualAfterTheActivation) {
  Net net(1, kAllTypes[0]);
  const TensorId x = net.image({2, 9, 11, 21});
  net.add(ops::Binary{ops::Binary::add},
          {x, net.add(ops::Unary{ops::Unary::leaky_relu, 0.2F}, {net.convolve(x, ops::Conv2D{}, {21, 1, 1, 21})})});
  EXPECT_EQ(expect_matches_reference(net, net.tolerance()), "conv 1x1 f32 + prelu + add\n");
}

TEST(Chain, LargeImagesPassThroughSeveralResidualBlocksAtOnce) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index channels = net.one_of<Index>({20, 24});
    const TensorId first = net.conv(net.image({net.pick(1, 2), net.pick(500, 520), net.pick(60, 70), 2}), channels, 1);
    TensorId x = first;
    for (int block = 0; block < 2; ++block) {
      const TensorId branch = net.depthwise(x, net.one_of<Index>({3, 5}));
      x = net.add(ops::Binary{ops::Binary::add}, {x, block == 0 ? net.conv(branch, channels, 1) : branch});
    }
    net.add(ops::Binary{ops::Binary::sub}, {x, first});
    const std::string kernels = expect_matches_reference(net, net.tolerance(4));
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 1) << kernels;
  }
}

TEST(Chain, LargeImagesGoOnThroughWindowsThatDoNotOverlap) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    TensorId x = net.conv(net.image({1, net.pick(1000, 1010), net.pick(60, 64), 2}), 12, 1);
    const Index stride = net.pick(2, 3), size = net.pick(2, stride);
    x = seed % 3 == 0 ? net.conv(x, 9, size, stride)
                      : net.convolve(x, ops::TransposeConv2D{Net::same(stride), net.activation()}, {3, size, size, 12});
    net.depthwise(x, 3);
    const std::string kernels = expect_matches_reference(net, net.tolerance(4));
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 1) << kernels;
  }
}

TEST(Chain, WritesIntoConcatenationAndSkipsChannelPad) {
  for (unsigned seed = 0; seed < 20; seed += case_stride()) {
    Net net(seed, kAllTypes[0]);
    const Index channels = net.pick(2, 30), extra = net.pick(1, 20);
    const TensorId x = net.image({net.pick(1, 2), net.pick(2, 30), net.pick(2, 60), channels});
    const TensorId padded =
        net.add(ops::Pad{}, {x, kNoTensor, net.integers({0, 0, 0, 0, 0, 0, 0, static_cast<int32_t>(extra)}, {4, 2})});
    const TensorId wide = net.convolve(x, ops::Conv2D{Net::same(1)}, {channels + extra, 1, 1, channels});
    net.add(ops::Concat{3}, {net.conv(x, net.pick(1, 3), 5), net.add(ops::Binary{ops::Binary::add}, {padded, wide}),
                             net.depthwise(x, 3)});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 3) << kernels;
  }
}

TEST(Chain, AbsorbsAScaledResidualBlock) {
  for (unsigned seed = 0; seed < 12; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index channels = seed % 4 == 0 ? 48 : net.pick(5, 40), size = net.one_of<Index>({1, 3});
    const TensorId x = net.image({1, net.pick(3, 6), seed % 4 == 0 ? 180 : net.pick(3, 30), channels});
    TensorId y = seed % 2 == 0 ? net.convolve(x, ops::DepthwiseConv2D{Net::same(1)}, {1, 3, 3, channels})
                               : net.convolve(x, ops::Conv2D{Net::same(1)}, {channels, size, size, channels});
    y = net.add(ops::Binary{ops::Binary::mul},
                {net.constant(DType::f32, {1}), net.add(ops::Binary{ops::Binary::add}, {x, y})});
    if (seed % 3 != 2) net.add(ops::Binary{ops::Binary::add, seed % 3 == 0 ? ops::Clamp{} : ops::Clamp{0}}, {x, y});
    const std::string kernels = expect_matches_reference(net, net.tolerance(kWinogradGrowth));
    EXPECT_TRUE(kernels.ends_with(" + add\n") && !mentions(kernels, "elementwise")) << kernels;
  }
}

TEST(Chain, AbsorbsTheScaleAndShiftOfAResidual) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2 == 0 ? 0 : 7]);
    const Index channels = net.one_of<Index>({7, 24, 64, 150});
    const TensorId x = net.image({net.pick(2, 40), channels});
    const auto by_channel = [&](ops::Binary::Kind kind, TensorId operand) {
      const TensorId values = net.constant(DType::f32, {net.one_of<Index>({channels, channels, 1})});
      return net.add(ops::Binary{kind}, seed % 4 < 2 ? std::vector{operand, values} : std::vector{values, operand});
    };
    TensorId residual = seed % 3 != 0 ? by_channel(ops::Binary::mul, x) : x;
    if (seed % 3 != 1) residual = by_channel(ops::Binary::add, residual);
    const TensorId y = net.convolve(x, ops::FullyConnected{}, {channels, channels});
    const TensorId sum =
        net.add(ops::Binary{ops::Binary::add, seed % 5 == 0 ? net.activation() : ops::Clamp{}}, {y, residual});
    if (seed % 5 == 1) net.add(ops::Binary{ops::Binary::add}, {sum, x});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_TRUE(kernels.ends_with(" + add\n") && !mentions(kernels, "elementwise")) << kernels;
  }
}

// Gives two in three of the filter's input channels only zero weights.
void ignore_channels(Tensor& filter) {
  const Constant::Stored stored = filter.constant->stored();
  const Index width = byte_size(stored.type);
  Buffer values(filter.count() * width);
  std::memcpy(values.data(), stored.data, values.size());
  for (Index i = 0; i < filter.count(); ++i) {
    if (i % filter.shape[3] % 3 != 1) std::memset(values.data() + i * width, filter.quantization.zero_point, width);
  }
  filter.constant = Constant::owning(std::move(values), stored.type, filter.shape);
  if (stored.type != filter.type) filter.constant = Constant::widening(filter.constant, filter.shape, {});
}

Index planned_macs(const Net& net) {
  WeightCache weights;
  Index macs = 0;
  for (const Step& step : make_cpu_backend({})->compile(net.finished(), {weights, 1}).steps) macs += step.macs;
  return macs;
}

TEST(Chain, SkipsChannelsThatNoWeightReads) {
  for_each_case(6, [](Net& net) {
    if (is_packed(net.types.weights) || net.types.activations == DType::i16) return;
    TensorId y =
        net.conv(net.image({net.pick(1, 2), net.pick(3, 9), net.pick(3, 9), net.pick(3, 9)}), net.pick(30, 50), 1);
    if (!is_dynamic(net) && net.pick(0, 2) > 0) y = net.depthwise(y, 3, net.pick(1, 2));
    const bool is_shared = net.pick(0, 3) == 0;
    if (is_shared) net.conv(y, 5, 1);
    net.conv(y, net.pick(3, 20), net.one_of<Index>({1, 2}));
    const Index all = planned_macs(net);
    ignore_channels(net.graph[net.graph.nodes.back().inputs[1]]);
    expect_matches_reference(net, net.tolerance(3));
    EXPECT_EQ(3 * planned_macs(net) < 2 * all, !is_shared && !is_dynamic(net));
  });
}

}  // namespace
}  // namespace slipstream::testing
