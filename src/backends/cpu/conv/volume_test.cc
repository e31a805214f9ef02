#include <gtest/gtest.h>

#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

ops::Window volume_window(TestGraph& test, Index most_stride) {
  const auto each_axis = [&](Index most) {
    return ops::Spatial{test.pick(1, most), test.pick(1, most), test.pick(1, most)};
  };
  return {each_axis(3), each_axis(most_stride), each_axis(2), test.one_of({Padding::same, Padding::valid})};
}

TEST(Convolution, ThreeAxes) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const ops::Window window = volume_window(test, 2);
    const Dims filter = {window.size[0], window.size[1], window.size[2], test.pick(1, 9), test.pick(1, 40)};
    const TensorId x =
        test.input(DType::f32, {test.pick(1, 2), test.pick(5, 8), test.pick(5, 12), test.pick(5, 16), filter[3]});
    test.add(ops::Conv3D{window, {-1, 6}},
             {x, test.constant(DType::f32, filter), test.constant(DType::f32, {filter[4]})});
    EXPECT_EQ(expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(elements(filter, 0, 4) + 1)}),
              "conv 3-d f32\n");
  }
}

TEST(Convolution, TransposedOverThreeAxes) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const ops::Window window = volume_window(test, 3);
    const Dims filter = {window.size[0], window.size[1], window.size[2], test.pick(1, 40), test.pick(1, 19)};
    const TensorId x =
        test.input(DType::f32, {test.pick(1, 2), test.pick(1, 4), test.pick(1, 5), test.pick(1, 16), filter[4]});
    test.add(ops::TransposeConv3D{window, {-1, 6}},
             {x, test.constant(DType::f32, filter), test.constant(DType::f32, {filter[3]})});
    EXPECT_EQ(
        expect_matches_reference(test, {0x1p-24 * 8 * static_cast<double>(elements(filter, 0, 3) * filter[4] + 1)}),
        "transposed conv 3-d f32\n");
  }
}

TEST(Convolution, FilterOrBiasAtRunTime) {
  for (unsigned seed = 0; seed < 150; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[0]);
    const bool depthwise = seed % 3 == 1, transposed = seed % 3 == 2;
    const Index groups = seed % 9 == 0 ? 3 : 1, inputs = net.pick(1, 40),
                outputs = depthwise ? inputs : groups * net.pick(1, 70);
    const Index height = net.pick(1, 12), width = net.pick(1, 20);
    const ops::Window window = net.any_window(height, width, !transposed);
    const Dims shape = {depthwise ? 1 : outputs, window.size[0], window.size[1], inputs};
    const bool is_constant = seed % 5 == 0;
    const std::vector<TensorId> operands = {net.image({net.pick(1, 2), height, width, groups * inputs}),
                                            is_constant ? net.constant(DType::f32, shape) : net.image(shape),
                                            is_constant || seed % 2 == 0 ? net.image({outputs}) : kNoTensor};
    const ops::Clamp activation = net.activation();
    net.add(depthwise    ? Op{ops::DepthwiseConv2D{window, activation}}
            : transposed ? Op{ops::TransposeConv2D{window, activation}}
                         : Op{ops::Conv2D{window, activation}},
            operands);
    const std::string kernels = expect_matches_reference(
        net, {0x1p-24 * 8 * static_cast<double>(shape[1] * shape[2] * (depthwise ? 1 : inputs) + 1)});
    EXPECT_EQ(mentions(kernels, "run-time filter"), !is_constant) << kernels;
  }
}

TEST(Convolution, ByteFilterAtRunTime) {
  for (unsigned seed = 0; seed < 150; seed += case_stride()) {
    SCOPED_TRACE(seed);
    const DType type = seed % 2 == 0 ? DType::i8 : DType::u8;
    Net net(seed, {type, type});
    const bool depthwise = seed % 3 == 1, transposed = seed % 3 == 2;
    const Index height = net.pick(1, 12), width = net.pick(1, 20), groups = seed % 9 == 0 ? 3 : 1;
    const ops::Window window = net.any_window(height, width, !transposed);
    const Index taps = window.size[0] * window.size[1], inputs = net.pick(1, depthwise ? 70 : 250 / taps);
    const Index outputs = depthwise ? inputs : groups * net.pick(1, 70);
    const TensorId x = net.image({net.pick(1, 2), height, width, groups * inputs});
    const TensorId filter = net.image({depthwise ? 1 : outputs, window.size[0], window.size[1], inputs});
    const ops::Clamp activation = net.activation();
    net.layer(depthwise    ? Op{ops::DepthwiseConv2D{window, activation}}
              : transposed ? Op{ops::TransposeConv2D{window, activation}}
                           : Op{ops::Conv2D{window, activation}},
              {x, filter, seed % 5 == 0 ? kNoTensor : net.constant(DType::i32, {outputs}, {}, {-3000, 3000})});
    const std::string kernels =
        expect_matches_reference(net, {}, {}, seed % 7 < 2 ? Rounding::fixed_point : Rounding::float32);
    EXPECT_TRUE(mentions(kernels, "run-time filter")) << kernels;
  }
}

TEST(Convolution, ByteFiltersAtRunTimeAreRefusedWhereSumsMayNotFitFloats) {
  const auto is_taken = [](Index depth, int32_t bias) {
    TestGraph test(1);
    const TensorId x = test.input(DType::i8, {1, 2, 2, depth}, {0.1F, 0});
    const TensorId filter = test.input(DType::i8, {1, 1, 1, depth}, {0.1F, 0});
    test.add(ops::Conv2D{Net::same(1)}, {x, filter, test.integers({bias})});
    return !make_cpu_backend({})->refusal(test.graph, test.graph.nodes.back());
  };
  EXPECT_TRUE(is_taken(1024, 0));
  EXPECT_FALSE(is_taken(1025, 0));
  EXPECT_TRUE(is_taken(512, -(1 << 23)));
  EXPECT_FALSE(is_taken(512, -(1 << 23) - 1));
}

}  // namespace
}  // namespace slipstream::testing
