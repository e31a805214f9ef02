#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

// CpuAcc leaves a dynamic-range input in float here, so it lacks the reference's half step of error in each term.
Tolerance depthwise_tolerance(const Net& net) {
  Tolerance tolerance = net.tolerance();
  if (is_dynamic(net)) tolerance.absolute += 2 * std::sqrt(static_cast<double>(net.most_terms)) / 254;
  return tolerance;
}

// For the last layer, which made `y`. Less a zero point at either end, some weights are the sum of two or three signed
// bytes.
void vary_weights_and_reader(Net& net, TensorId y) {
  if (net.types.weights == DType::u8 && net.pick(0, 1) == 0)
    net.graph[net.graph.nodes.back().inputs[1]].quantization.zero_point = net.one_of({0, 128, 255});
  if (net.pick(0, 2) == 0) net.conv(y, 8, 1);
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

TEST(Convolution, DepthwiseWithSeveralOutputsForEachInput) {
  for_each_case(24, [](Net& net) {
    const Index inputs = net.one_of<Index>({2, 3, 8, 32}), times = net.one_of<Index>({2, 4, 5, 8, 17});
    const Index width = net.pick(1, 30);
    const ops::Window window = net.one_of({Net::same(1), Net::same(2), ops::Window{}});
    const bool is_strip = window.padding != Padding::same;
    const Index taps = is_strip ? net.one_of({width, net.pick(1, width)}) : net.one_of<Index>({3, 3, 7});
    net.convolve(net.image({1, is_strip ? net.pick(1, 2) : net.pick(1, 20), width, inputs}),
                 ops::DepthwiseConv2D{window}, {1, is_strip ? 1 : taps, taps, inputs * times});
    expect_matches_reference(net, depthwise_tolerance(net));
  });
}

TEST(Convolution, DepthwiseTakesLongLinesOfManyChannelsInPieces) {
  for (unsigned seed = 0; seed < 12; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index stride = seed % 3 == 1 ? 2 : 1, dilation = seed % 3 == 2 ? 2 : 1;
    const ops::Window window{.stride = {stride, stride, 1},
                             .dilation = {dilation, dilation, 1},
                             .padding = seed % 2 == 0 ? Padding::same : Padding::valid};
    net.convolve(net.image({1, net.pick(5, 8), stride * dilation * 26 + net.pick(0, 9), 512}),
                 ops::DepthwiseConv2D{window, net.activation()}, {1, 3, 3, 512});
    expect_matches_reference(net, net.tolerance());
  }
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
    const bool clamps = !followed || net.pick(0, 2) == 0;
    TensorId y =
        net.convolve(net.image({net.pick(1, 2), height, width, channels}),
                     ops::DepthwiseConv2D{window, clamps ? net.activation() : ops::Clamp{}}, {1, 3, 3, channels});
    if (!clamps && net.pick(0, 1) == 1)
      y = net.add(ops::Binary{ops::Binary::prelu}, {y, net.constant(DType::f32, {channels})});
    if (followed && net.pick(0, 2) > 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, depthwise_tolerance(net));
  });
}

TEST(Convolution, DepthwiseLargeWindowsOverPairsOfLines) {
  for_each_case(12, [](Net& net) {
    const Index taps = net.one_of<Index>({5, 5, 7}), rows = net.one_of({taps, net.pick(3, 9)}),
                channels = net.pick(16, 50);
    const ops::Window window{.stride = {net.pick(1, 2), taps == 5 ? net.pick(1, 2) : 1, 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const bool is_padded = window.padding == Padding::same, is_added = net.types.is_float() && net.pick(0, 1) == 1;
    const TensorId x =
        net.image({net.pick(1, 2), net.pick(is_padded ? 1 : rows, 22), net.pick(is_padded ? 2 : taps, 40), channels});
    const TensorId y = net.convolve(x, ops::DepthwiseConv2D{window, is_added ? ops::Clamp{} : net.activation()},
                                    {1, rows, taps, channels});
    if (is_added) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, depthwise_tolerance(net));
  });
}

TEST(Convolution, DepthwiseWideWindowsGoInPieces) {
  for_each_case(16, [](Net& net) {
    const Index taps = net.one_of<Index>({4, 6, 7, 8, 9, 11, 13, 31}), rows = net.one_of<Index>({1, 1, 2, 9});
    const Index stride = net.pick(1, 2), dilation = stride == 1 ? net.one_of<Index>({1, 1, 2}) : 1;
    const ops::Window window{.stride = {1, stride, 1},
                             .dilation = {1, dilation, 1},
                             .padding = rows == 1 ? net.one_of({Padding::same, Padding::valid}) : Padding::same};
    const Index lost = window.padding == Padding::valid ? (taps - 1) * dilation : 0, channels = net.pick(16, 40);
    const TensorId x =
        net.image({net.pick(1, 2), net.pick(1, 4), lost + net.one_of({net.pick(2, 16), net.pick(17, 90)}), channels});
    net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, rows, taps, channels});
    EXPECT_TRUE(mentions(expect_matches_reference(net, depthwise_tolerance(net)), "depthwise"));
  });
}

// After a pointwise layer the lines may lie in a ring, and are then taken one by one.
TEST(Convolution, DepthwiseStripsSlideDownColumns) {
  for_each_case(12, [](Net& net) {
    const Index taps = net.one_of<Index>({3, 3, 4, 5, 7, 11}), channels = net.one_of<Index>({8, 16, 20, 48, 100});
    const ops::Window window{.stride = {net.pick(1, 2), net.pick(1, 2), 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    TensorId x = net.image({net.pick(1, 2), taps + net.pick(0, 40), net.pick(2, 36), channels});
    const bool expands = !is_dynamic(net) && net.pick(0, 2) == 0;
    if (expands) x = net.conv(x, channels, 1);
    const TensorId y = net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, taps, 1, channels});
    if (net.types.is_float()) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const Tolerance tolerance = expands ? net.tolerance(2) : depthwise_tolerance(net);
    EXPECT_TRUE(mentions(expect_matches_reference(net, tolerance), "depthwise"));
  });
}

TEST(Convolution, DepthwiseBytesGoInQuads) {
  for_each_case(40, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16 || is_packed(net.types.weights)) return;
    const Index taps = net.one_of<Index>({3, 3, 5, 7}), stride = taps < 7 ? net.pick(1, 2) : 1;
    const Index dilation = stride == 1 ? net.one_of<Index>({1, 1, 2, 3}) : 1, rows = net.one_of({taps, net.pick(3, 9)});
    const Index channels = net.one_of<Index>({16, net.pick(17, 50), net.pick(140, 170)});
    const ops::Window window{.stride = {stride, stride, 1},
                             .dilation = {dilation, dilation, 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const auto extent = [&](Index size, Index least_outputs) {
      const Index lost = window.padding == Padding::valid ? (size - 1) * dilation : 0;
      return lost + net.pick(least_outputs, 18) * stride - net.pick(0, stride - 1);
    };
    const TensorId x = net.image({net.pick(1, 2), extent(rows, 1), extent(taps, 2 * dilation), channels});
    const TensorId y = net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, rows, taps, channels});
    vary_weights_and_reader(net, y);
    expect_matches_reference(net, net.tolerance());
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->byte_depthwise == nullptr) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), text("depthwise ", rows, 'x', taps, " i8x4")));
    }
  });
}

TEST(Convolution, DepthwiseBytesGoInSlabsOfEveryWidth) {
  for_each_case(80, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16 || is_packed(net.types.weights)) return;
    const Index channels = net.one_of<Index>({16, 32, 64, net.pick(17, 63), net.pick(65, 128), net.pick(129, 270)});
    const Index stride = net.pick(1, 2), dilation = stride == 1 ? net.one_of<Index>({1, 1, 2, 5}) : 1;
    const ops::Window window{.stride = {net.one_of<Index>({stride, stride, 3}), stride, 1},
                             .dilation = {net.one_of<Index>({dilation, 2}), dilation, 1},
                             .padding = Padding::same};
    const Index width = net.pick(0, 14) + (dilation > 1 ? 2 * dilation : 2);
    TensorId x = net.image({net.pick(1, 2), net.pick(1, 30), width, channels});
    const Index size = net.one_of<Index>({3, 5});
    const bool is_first = net.pick(0, 2) > 0;
    if (!is_first) x = net.conv(x, channels, 1);
    const TensorId y = net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, size, size, channels});
    vary_weights_and_reader(net, y);
    expect_matches_reference(net, net.tolerance(), {},
                             net.one_of({Rounding::float32, Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->slabs == nullptr || !is_first) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), text("depthwise ", size, 'x', size, " i8x4")));
    }
  });
}

TEST(Convolution, DepthwiseBytesOfFewChannelsShareASlab) {
  for_each_case(30, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16 || is_packed(net.types.weights)) return;
    const Index channels = net.one_of<Index>({8, 16});
    const ops::Window window{.stride = {net.pick(1, 2), 1, 1}, .padding = net.one_of({Padding::same, Padding::valid})};
    const TensorId x = net.image({net.pick(1, 2), net.pick(3, 20), net.pick(4, 45), channels});
    const TensorId y = net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, 3, 3, channels});
    vary_weights_and_reader(net, y);
    expect_matches_reference(net, net.tolerance(), {},
                             net.one_of({Rounding::float32, Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->byte_depthwise == nullptr) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), "depthwise 3x3 i8x4"));
    }
  });
}

TEST(Convolution, DepthwiseBytesLeaveMostOfASlabEmpty) {
  for_each_case(40, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16 || is_packed(net.types.weights)) return;
    const Index channels = net.pick(3, 15), size = net.one_of<Index>({3, 5}), width = net.pick(2, 20);
    const TensorId x = net.image({net.pick(1, 2), net.pick(1, 12), width, channels});
    vary_weights_and_reader(net, net.depthwise(x, size, net.pick(1, 2)));
    expect_matches_reference(net, net.tolerance(), {}, net.one_of({Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->slabs == nullptr || table->lanes < 16 || width * channels < 16) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), text("depthwise ", size, 'x', size, " i8x4")));
    }
  });
}

TEST(Convolution, DepthwiseBytesOfAnyWindowGoFourTapsAtATime) {
  for_each_case(60, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16 || is_packed(net.types.weights)) return;
    const Index channels = net.one_of<Index>({64, net.pick(65, 127), net.pick(128, 200)});
    const Index rows = net.one_of<Index>({1, 1, 2, 4, 7}), taps = net.one_of<Index>({1, 2, 3, 4, 9, 14});
    const ops::Window window{.stride = {net.pick(1, 3), net.pick(1, 3), 1},
                             .dilation = {net.pick(1, 2), net.one_of<Index>({1, 1, 2, 3}), 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const Index height = (rows - 1) * window.dilation[0] + net.one_of({Index{1}, net.pick(2, 30)});
    TensorId x = net.image({net.pick(1, 2), height, (taps - 1) * window.dilation[1] + net.pick(4, 40), channels});
    const bool is_first = net.pick(0, 2) > 0;
    if (!is_first) x = net.conv(x, channels, 1);
    vary_weights_and_reader(net,
                            net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, rows, taps, channels}));
    expect_matches_reference(net, net.tolerance(), {},
                             net.one_of({Rounding::float32, Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->byte_window == nullptr || !is_first) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), text("depthwise ", rows, 'x', taps, " i8x4")));
    }
  });
}

TEST(Convolution, ActivationsThatCutBytesShortOfTheirRange) {
  for_each_case(24, [](Net& net) {
    if (net.types.is_float() || net.types.activations == DType::i16) return;
    const auto activation = net.one_of<ops::Clamp>({{0}, {-0.3F, 0.4F}, {.max = 0.5F}});
    const Index channels = net.one_of<Index>({8, 16, 24, 32, 48, 64, 100}), size = net.one_of<Index>({3, 5, 7});
    const TensorId x = net.image({1, net.pick(2, 9), net.pick(7, 40), channels});
    const TensorId y = net.pick(0, 1) == 0
                           ? net.convolve(x, ops::Conv2D{{}, activation}, {channels, 1, 1, channels})
                           : net.convolve(x, ops::DepthwiseConv2D{Net::same(1), activation}, {1, size, size, channels});
    if (net.pick(0, 1) == 0) net.conv(y, 16, 1);
    expect_matches_reference(net, net.tolerance());
  });
}

TEST(Convolution, SumsThatAreScaledFarBeyondBytesSaturate) {
  for (const float factor : {3.0F, 500.0F, 1e5F, 1e8F}) {
    for (const bool is_depthwise : {false, true}) {
      Net net(1, {DType::i8, DType::i8});
      const TensorId x = net.image({1, 5, 13, 64});
      const TensorId y = is_depthwise ? net.convolve(x, ops::DepthwiseConv2D{Net::same(1)}, {1, 3, 3, 64})
                                      : net.convolve(x, ops::Conv2D{}, {64, 1, 1, 64});
      const TensorId filter = net.graph.nodes.back().inputs[1];
      net.graph[y].quantization.scale = net.graph[x].quantization.scale * net.graph[filter].quantization.scale / factor;
      expect_matches_reference(net, net.tolerance());
    }
  }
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

TEST(Convolution, DepthwiseOnLongLines) {
  for (unsigned seed = 0; seed < 12; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const Index channels = net.one_of<Index>({48, 64});
    const ops::Window window{.padding = net.one_of({Padding::same, Padding::valid})};
    TensorId y = net.convolve(net.image({1, net.pick(3, 6), net.pick(180, 185), channels}),
                              ops::DepthwiseConv2D{window, seed % 2 == 0 ? net.activation() : ops::Clamp{}},
                              {1, 3, 3, channels});
    if (seed % 2 == 1) y = net.add(ops::Binary{ops::Binary::prelu}, {y, net.constant(DType::f32, {channels})});
    if (seed % 4 >= 2) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "depthwise 3x3"));
  }
}

}  // namespace
}  // namespace slipstream::testing
