#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::Padding;

// The types of a layer's activations and weights.
struct Types {
  DType activations, weights;
  bool per_channel = false;

  bool is_float() const { return activations == DType::f32; }
};

constexpr Types kAllTypes[] = {
    {DType::f32, DType::f32},     {DType::f32, DType::f16},      {DType::u8, DType::u8},  {DType::i8, DType::i8},
    {DType::i8, DType::i8, true}, {DType::i16, DType::i8, true}, {DType::f32, DType::i8}, {DType::f32, DType::i8, true},
    {DType::i8, DType::i4, true}, {DType::f32, DType::i4, true},
};

// Activations stay within about [-2, 2]: weights shrink with the root of a sum's length.
class Net : public TestGraph {
 public:
  Net(unsigned seed, Types chosen) : TestGraph(seed), types(chosen) {}

  TensorId image(const Dims& shape) { return input(types.activations, shape, quantization(types.activations, 1)); }
  TensorId layer(const Op& op, const std::vector<TensorId>& inputs) {
    return add(op, inputs, types.activations, quantization(types.activations, 2));
  }

  template <class Conv>
  TensorId convolve(TensorId x, const Conv& op, const Dims& filter_shape) {
    const int axis = std::is_same_v<Conv, ops::DepthwiseConv2D> ? 3 : 0;
    const Index outputs = filter_shape[axis], terms = elements(filter_shape) / outputs;
    most_terms = std::max(most_terms, terms);
    const TensorId filter = weights(filter_shape, axis, 2 / std::sqrt(terms));
    const DType bias_type = types.is_float() ? DType::f32 : (types.activations == DType::i16 ? DType::i64 : DType::i32);
    const Spread spread = types.is_float() ? Spread{} : Spread{-300, 300};
    return layer(op, {x, filter, pick(0, 4) == 0 ? kNoTensor : constant(bias_type, {outputs}, {}, spread)});
  }

  TensorId conv(TensorId x, Index outputs, Index size, Index stride = 1) {
    return convolve(x, ops::Conv2D{same(stride), activation()}, {outputs, size, size, channels(x)});
  }
  TensorId depthwise(TensorId x, Index size, Index stride = 1) {
    return convolve(x, ops::DepthwiseConv2D{same(stride), activation()}, {1, size, size, channels(x)});
  }

  Index channels(TensorId x) const { return graph[x].shape.back(); }
  static ops::Window same(Index stride) { return {.stride = {stride, stride, 1}, .padding = Padding::same}; }
  ops::Clamp activation() { return one_of<ops::Clamp>({{}, {}, {0}, {0, 6}, {-1, 1}}); }

  ops::Window any_window(Index height, Index width, bool dilates) {
    ops::Window window{.size = {pick(1, 5), one_of<Index>({1, 2, 3, 3, 5, 7}), 1},
                       .padding = one_of({Padding::same, Padding::valid})};
    for (const int axis : {0, 1}) {
      window.stride[axis] = one_of<Index>({1, 1, 2, 3});
      window.dilation[axis] = dilates ? one_of<Index>({1, 1, 2, 3}) : 1;
      if ((window.size[axis] - 1) * window.dilation[axis] >= (axis == 0 ? height : width))
        window.padding = Padding::same;
    }
    return window;
  }

  // Each term of a float sum is under 4 / sqrt(terms), and adds a rounding error of the running sum. 8-bit layers are
  // exact. Dynamic-range layers round their input by multiplying, not dividing, which can move a near tie by a step.
  Tolerance tolerance(double growth = 1) const {
    const double terms = static_cast<double>(most_terms), rounding = growth * 8 * 0x1p-24 * (4 + std::sqrt(terms));
    const bool dynamic = types.is_float() && !is_floating(types.weights);
    return {rounding + (dynamic ? 2 * (2 / std::sqrt(terms)) / 127 : 0), 0, types.activations == DType::i16 ? 1 : 0};
  }

  Types types;
  Index most_terms = 1;

 private:
  TensorId weights(const Dims& shape, int axis, double range) {
    if (is_floating(types.weights)) {
      const TensorId id = constant(types.weights, shape, {}, {-range, range});
      graph[id] = {DType::f32, shape, {}, Constant::widening(graph[id].constant, shape, {})};
      return id;
    }
    const double steps = types.weights == DType::i4 ? 8 : 127;
    Quantization scales{static_cast<float>(range / steps),
                        types.weights == DType::u8 ? static_cast<int32_t>(pick(90, 160)) : 0};
    if (types.per_channel) {
      VaryingScales varying{.scales = std::vector<float>(shape[axis]), .zero_points = {}, .axis = axis};
      for (float& scale : varying.scales) scale = static_cast<float>(range / steps * real(0.5, 1));
      scales = {varying.scales[0], 0, std::make_shared<VaryingScales>(varying)};
    }
    return constant(types.weights, shape, scales);
  }
};

template <class Body>
void for_each_case(unsigned seeds, Body body) {
  unsigned seed = 0;
  for (const Types& types : kAllTypes) {
    for (unsigned i = 0; i < seeds && !::testing::Test::HasFailure(); ++i, ++seed) {
      if (i % case_stride() != 0) continue;
      SCOPED_TRACE(text("seed ", seed, ", ", types.activations, " x ", types.weights));
      Net net(seed, types);
      body(net);
    }
  }
}

bool is_dynamic(const Net& net) { return net.types.is_float() && !is_floating(net.types.weights); }
bool mentions(const std::string& kernels, const std::string& word) { return kernels.find(word) != std::string::npos; }

// Winograd's transforms magnify float rounding errors about tenfold.
constexpr double kWinogradGrowth = 10;

TEST(Convolution, WinogradAlongLines) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const bool is_image = seed % 3 == 0;
    const Index taps = is_image ? net.one_of<Index>({5, 7}) : net.one_of<Index>({3, 4, 5, 7, 8, 9, 11});
    ops::Window window{.dilation = {1, is_image ? 1 : net.pick(1, 3), 1},
                       .padding = net.one_of({Padding::same, Padding::valid})};
    Dims image = {1, is_image ? net.pick(8, 12) : 1, is_image ? net.pick(40, 50) : net.pick(420, 450),
                  net.pick(40, 50)};
    Dims filter = {net.pick(33, 40), is_image ? net.pick(1, 3) : 1, taps, image[3]};
    if (seed % 3 == 1) {
      std::swap(image[1], image[2]);
      std::swap(filter[1], filter[2]);
      std::swap(window.dilation[0], window.dilation[1]);
    }
    const TensorId y = net.convolve(net.image(image), ops::Conv2D{window, net.activation()}, filter);
    if (seed % 4 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(2));
    EXPECT_TRUE(mentions(kernels, "by lines")) << kernels;
  }
}

TEST(Convolution, OneOrTwoOutputs) {
  int narrow = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const Index height = net.pick(1, 9), width = net.pick(40, seed % 8 == 0 ? 600 : 100), inputs = net.pick(4, 20);
    const ops::Window window = net.any_window(height, width, true);
    const TensorId x = net.image({net.pick(1, 2), height, width, inputs});
    const Dims filter = {net.pick(1, 2), window.size[0], window.size[1], inputs};
    const TensorId y = net.convolve(x, ops::Conv2D{window, net.activation()}, filter);
    const TensorId other = seed % 4 == 0 ? net.image(Dims(net.graph[y].shape)) : net.constant(DType::f32, {filter[0]});
    net.add(ops::Binary{seed % 4 == 0 ? ops::Binary::add : ops::Binary::prelu}, {y, other});
    narrow += mentions(expect_matches_reference(net, net.tolerance()), "narrow") ? 1 : 0;
  }
  EXPECT_GE(narrow, 20);
}

TEST(Convolution, AnyWindowAndGroups) {
  for_each_case(25, [](Net& net) {
    const Index groups = net.one_of<Index>({1, 1, 1, 2, 3}), inputs = net.pick(2, 20), height = net.pick(1, 14),
                width = net.pick(1, 14);
    const ops::Window window = net.any_window(height, width, true);
    net.convolve(net.image({net.pick(1, 2), height, width, groups * inputs}), ops::Conv2D{window, net.activation()},
                 {groups * net.pick(1, 70 / groups), window.size[0], window.size[1], inputs});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_TRUE(mentions(kernels, "conv") || mentions(kernels, "winograd")) << kernels;
  });
}

TEST(Convolution, FewOutputsMergePixels) {
  for_each_case(4, [](Net& net) {
    const Index inputs = net.pick(3, 6);
    net.convolve(net.image({1, net.pick(40, 50), net.pick(70, 90), inputs}),
                 ops::Conv2D{Net::same(net.pick(1, 2)), net.activation()}, {net.pick(1, 3), 7, 9, inputs});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    // Two outputs fill half of a four-lane vector, which is enough for Winograd.
    const bool has_own_kernel = mentions(kernels, "narrow") || mentions(kernels, "by lines");
    EXPECT_TRUE(mentions(kernels, "pixels") || (net.types.is_float() && has_own_kernel)) << kernels;
  });
}

TEST(Convolution, Winograd) {
  for_each_case(4, [](Net& net) {
    if (net.types.activations == DType::i16) return;
    const bool many_weights = net.pick(0, 1) == 1;
    const Index inputs = many_weights ? net.pick(100, 130) : net.pick(48, 64),
                side = many_weights ? 12 : net.pick(19, 24);
    const ops::Window window{.padding = net.one_of({Padding::same, Padding::valid})};
    const Index extra = window.padding == Padding::valid ? 2 : 0;
    net.convolve(net.image({1, side + extra, side + extra - net.pick(0, 1), inputs}),
                 ops::Conv2D{window, net.activation()},
                 {many_weights ? net.pick(100, 130) : net.pick(40, 60), 3, 3, inputs});
    const std::string kernels = expect_matches_reference(net, net.tolerance(kWinogradGrowth));
    // Where bytes multiply twice as fast as shorts, the estimate may keep 8-bit layers direct.
    if (is_floating(net.types.weights)) {
      EXPECT_TRUE(mentions(kernels, "winograd")) << kernels;
    }
  });
}

TEST(Convolution, IntegerWinogradIsNotUsedWhereSumsCouldOverflowIt) {
  TestGraph test(1);
  const TensorId x = test.input(DType::i8, {1, 12, 12, 128}, {0.01F, -128}, {126, 127});
  const TensorId filter = test.constant(DType::i8, {64, 3, 3, 128}, {0.001F, 0}, {126, 127});
  test.add(ops::Conv2D{Net::same(1)}, {x, filter, kNoTensor}, DType::i8, {4, 0});
  EXPECT_FALSE(mentions(expect_matches_reference(test, {}), "winograd"));
}

TEST(Convolution, SumsOfShortsDoNotOverflow) {
  TestGraph test(1);
  const TensorId x = test.input(DType::i16, {7, 2000}, {0.001F, 0}, {32000, 32767});
  const TensorId filter = test.constant(DType::i8, {9, 2000}, {0.001F, 0}, {120, 127});
  test.add(ops::FullyConnected{}, {x, filter, kNoTensor}, DType::i16, {1, 0});
  expect_matches_reference(test, {.steps = 1});
}

TEST(Convolution, Transposed) {
  for_each_case(12, [](Net& net) {
    const Index inputs = net.pick(1, 24), height = net.pick(1, 20), width = net.pick(1, 20);
    const ops::Window window = net.any_window(100, 100, false);
    net.convolve(net.image({net.pick(1, 2), height, width, inputs}), ops::TransposeConv2D{window, net.activation()},
                 {net.one_of<Index>({1, 2, 3, 8, 19, 33}), window.size[0], window.size[1], inputs});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "transposed conv"));
  });
}

// CpuAcc leaves a dynamic-range input in float here, so it lacks the reference's half step of error in each term.
Tolerance depthwise_tolerance(const Net& net) {
  Tolerance tolerance = net.tolerance();
  if (is_dynamic(net)) tolerance.absolute += 2 * std::sqrt(static_cast<double>(net.most_terms)) / 254;
  return tolerance;
}

TEST(Convolution, ThreeAxes) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const auto each_axis = [&](Index most) {
      return ops::Spatial{test.pick(1, most), test.pick(1, most), test.pick(1, most)};
    };
    const ops::Window window{each_axis(3), each_axis(2), each_axis(2), test.one_of({Padding::same, Padding::valid})};
    const Dims filter = {window.size[0], window.size[1], window.size[2], test.pick(1, 9), test.pick(1, 40)};
    const TensorId x =
        test.input(DType::f32, {test.pick(1, 2), test.pick(5, 8), test.pick(5, 12), test.pick(5, 16), filter[3]});
    test.add(ops::Conv3D{window, {-1, 6}},
             {x, test.constant(DType::f32, filter), test.constant(DType::f32, {filter[4]})});
    EXPECT_EQ(expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(elements(filter, 0, 4) + 1)}),
              "conv 3-d f32\n");
  }
}

TEST(Convolution, Depthwise) {
  for_each_case(30, [](Net& net) {
    const Index inputs = net.one_of<Index>({1, 3, 5, 8, 12, 16, 40, 128}), height = net.pick(1, 20),
                width = net.pick(1, 30);
    const ops::Window window = net.any_window(height, width, true);
    net.convolve(net.image({net.pick(1, 2), height, width, inputs}), ops::DepthwiseConv2D{window, net.activation()},
                 {1, window.size[0], window.size[1], inputs * net.one_of<Index>({1, 1, 1, 2, 3})});
    expect_matches_reference(net, depthwise_tolerance(net));
  });
}

TEST(Convolution, DepthwiseThreeByThree) {
  for_each_case(16, [](Net& net) {
    const Index channels = net.pick(16, 40), stride = net.pick(1, 2), dilation = stride == 1 ? net.pick(1, 3) : 1;
    const Index height = net.pick(1, 20), width = net.pick(1, 20);
    const bool fits = std::min(height, width) > 2 * dilation;
    const ops::Window window{.stride = {net.one_of<Index>({stride, stride, 3}), stride, 1},
                             .dilation = {net.one_of<Index>({dilation, fits ? 1 : 2}), dilation, 1},
                             .padding = fits ? net.one_of({Padding::same, Padding::valid}) : Padding::same};
    const bool followed = net.types.is_float() && net.pick(0, 1) == 1;
    TensorId y =
        net.convolve(net.image({net.pick(1, 2), height, width, channels}),
                     ops::DepthwiseConv2D{window, followed ? ops::Clamp{} : net.activation()}, {1, 3, 3, channels});
    if (followed && net.pick(0, 1) == 1)
      y = net.add(ops::Binary{ops::Binary::prelu}, {y, net.constant(DType::f32, {channels})});
    if (followed && net.pick(0, 2) > 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, depthwise_tolerance(net));
  });
}

TEST(Convolution, DepthwiseToOnePixel) {
  for_each_case(6, [](Net& net) {
    const Index taps = net.pick(2, 23), dilation = net.pick(1, 3), channels = net.pick(2, 80);
    const Index span = (taps - 1) * dilation + 1;
    const bool tall = net.pick(0, 1) == 1;
    const ops::Window window{.dilation = {dilation, dilation, 1}};
    const TensorId x = net.image({net.pick(1, 3), tall ? span : 1, tall ? 1 : span, channels});
    net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, tall ? taps : 1, tall ? 1 : taps, channels});
    EXPECT_NE(expect_matches_reference(net, depthwise_tolerance(net)).find("to one pixel"), std::string::npos);
  });
}

TEST(Convolution, FullyConnected) {
  for_each_case(20, [](Net& net) {
    const Index depth = net.one_of<Index>({net.pick(1, 40), 64, 96, 515}),
                rows = net.one_of<Index>({1, 2, net.pick(3, 13), 110});
    net.convolve(net.image({rows, depth}), ops::FullyConnected{net.activation(), false, net.pick(0, 1) == 1},
                 {net.pick(1, 200), depth});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "gemm"));
  });
}

TEST(Convolution, Int4Blocks) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    TestGraph test(seed);
    const Index block = test.one_of<Index>({16, 32, 64}), depth = block * test.pick(1, 5), outputs = test.pick(1, 150);
    VaryingScales blocks{.scales = std::vector<float>(outputs * depth / block), .zero_points = {}, .block_size = block};
    for (float& scale : blocks.scales) scale = static_cast<float>(test.pick(1, 64)) / 4096;
    const TensorId filter =
        test.constant(DType::i4, {outputs, depth}, {blocks.scales[0], 0, std::make_shared<VaryingScales>(blocks)});
    test.add(ops::FullyConnected{.asymmetric_inputs = true},
             {test.input(DType::f32, {test.pick(1, 20), depth}), filter, test.constant(DType::f32, {outputs})});
    // Weights reach 1/8. Blocks of 16 run in float, without the reference's half step of error in each input.
    const double steps = block == 16 ? static_cast<double>(depth) / 2 : 2;
    EXPECT_EQ(mentions(expect_matches_reference(test, {steps / 127 / 8}), "i4"), block != 16);
  }
}

TEST(Pool, AnyWindow) {
  for_each_case(12, [](Net& net) {
    const Index height = net.pick(1, 20), width = net.pick(1, 30);
    ops::Pool pool{net.one_of({ops::Pool::max, ops::Pool::average}), net.any_window(height, width, false),
                   net.activation()};
    if (net.types.is_float() && net.pick(0, 3) == 0) pool.kind = ops::Pool::l2;
    if (net.pick(0, 4) == 0) pool.window = {.size = {height, width, 1}};
    net.add(pool, {net.image({net.pick(1, 2), height, width, net.pick(1, 70)})});
    const std::string kernels = expect_matches_reference(net, {2e-6, 0, net.types.activations == DType::i16 ? 1 : 0});
    EXPECT_TRUE(mentions(kernels, "pool") || height * width == 1 || pool.window.size[0] * pool.window.size[1] == 1 ||
                pool.window.size[0] == height)
        << kernels;
  });
}

TEST(Chain, ExpandDepthwiseProjectIsOneStep) {
  for_each_case(8, [](Net& net) {
    if (is_dynamic(net) || net.types.activations == DType::i16) return;
    const TensorId x = net.image({net.pick(1, 2), net.one_of<Index>({5, 9, 33, 61}), net.pick(5, 40), net.pick(3, 20)});
    TensorId y = net.conv(x, net.one_of<Index>({7, 24, 52, 128}), net.one_of<Index>({1, 1, 2}), net.pick(1, 2));
    const ops::Pool pool{ops::Pool::max, {.size = {3, 3, 1}, .stride = {2, 2, 1}, .padding = Padding::same}};
    y = net.pick(0, 3) == 0 ? net.add(pool, {y}) : net.depthwise(y, net.one_of<Index>({3, 5}), net.pick(1, 2));
    net.conv(y, net.pick(3, 40), 1);
    const std::string kernels = expect_matches_reference(net, net.tolerance(3));
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), '\n'), 1) << kernels;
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
    EXPECT_TRUE(mentions(expect_matches_reference(net, {}, {.rounding = Rounding::fixed_point}), "rescale"));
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

TEST(MatMul, BatchesAndTransposes) {
  for (unsigned seed = 0; seed < 120; seed += case_stride()) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const DType type = test.one_of({DType::f32, DType::i8, DType::i16});
    const ops::MatMul op{test.pick(0, 1) == 1, test.pick(0, 1) == 1};
    const Index rows = test.one_of<Index>({1, 7, 100}), depth = test.pick(1, 60), columns = test.pick(1, 90);
    const Dims left = {2, test.one_of<Index>({1, 3}), op.transpose_a ? depth : rows, op.transpose_a ? rows : depth};
    const Dims right = {test.one_of<Index>({1, 3}), op.transpose_b ? columns : depth, op.transpose_b ? depth : columns};
    const Quantization scales = test.quantization(type, 1);
    const TensorId b = test.pick(0, 1) == 0 ? test.constant(type, right, scales) : test.input(type, right, scales);
    test.add(op, {test.input(type, left, test.quantization(type, 1)), b}, type, test.quantization(type, 8));
    expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(depth), 0, type == DType::i16 ? 1 : 0});
  }
}

}  // namespace
}  // namespace slipstream::testing
