#include <gtest/gtest.h>

#include <array>

#include "kernels/gemm.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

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

// A few tiles of the square kind would not pay for transforming so many weights at each call.
TEST(Convolution, WinogradAlongLinesOfSmallImages) {
  for (unsigned seed = 0; seed < 6; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    net.conv(net.image({net.pick(1, 2), 7, net.pick(7, 8), net.pick(90, 100)}), net.pick(90, 100), seed < 4 ? 3 : 5);
    const std::string kernels =
        expect_matches_reference(net, net.tolerance(kWinogradGrowth), {.crosses_products = false});
    EXPECT_TRUE(mentions(kernels, "by lines")) << kernels;
  }
}

TEST(Convolution, WinogradAlongLinesWithAStride) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const bool is_image = seed % 4 != 0;
    const Index stride = net.pick(2, 3), taps = stride * net.one_of<Index>({3, 4, 7}) - net.pick(0, 1);
    const ops::Window window{.stride = {is_image ? net.pick(1, 3) : 1, stride, 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const Dims image = {net.pick(1, 2), is_image ? net.pick(28, 33) : 1,
                        is_image ? net.pick(190, 200) : net.pick(900, 910), is_image ? net.pick(3, 5) : 31};
    const TensorId y = net.convolve(net.image(image), ops::Conv2D{window, net.activation()},
                                    {net.pick(50, 64), is_image ? net.pick(5, 7) : 1, taps, image[3]});
    if (seed % 3 == 0) net.depthwise(y, 3);
    const std::string kernels = expect_matches_reference(net, net.tolerance(2));
    EXPECT_TRUE(mentions(kernels, "by lines")) << kernels;
  }
}

TEST(Convolution, WinogradAlongLinesMergesFewOutputs) {
  int cases = 0, merged = 0;
  for (unsigned seed = 0; seed < 24; seed += case_stride(), ++cases) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const bool is_image = seed % 3 == 0;
    const Index stride = seed % 4 == 0 ? 2 : 1, taps = stride * net.pick(36, 44);
    const ops::Window window{.stride = {1, stride, 1}, .padding = net.one_of({Padding::same, Padding::valid})};
    const Index width =
        stride * (48 * (is_image ? net.pick(2, 3) : net.pick(20, 24)) + (seed % 10 == 0 ? 0 : net.pick(0, 20)));
    const Index reach = window.padding == Padding::valid ? taps - stride : 0;
    const TensorId x = net.image({net.pick(1, 2), is_image ? net.pick(9, 12) : 1, width + reach, net.pick(7, 9)});
    const TensorId y = net.convolve(x, ops::Conv2D{window, net.activation()},
                                    {net.one_of<Index>({2, 3, 6}), is_image ? 3 : 1, taps, net.graph[x].shape[3]});
    if (seed % 5 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    if (seed % 5 == 1) net.add(ops::Concat{3}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(2));
    merged += mentions(kernels, "by lines") && mentions(kernels, "pixels") ? 1 : 0;
  }
  EXPECT_GT(2 * merged, cases);  // The choice depends on the lanes, and on what divides the width.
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

TEST(Convolution, WinogradInGroups) {
  for_each_case(6, [](Net& net) {
    if (net.types.activations == DType::i16) return;
    const bool many_weights = net.pick(0, 1) == 1;
    const Index groups = net.pick(2, 4), side = many_weights ? 16 : net.pick(19, 24);
    const Index inputs = many_weights ? net.pick(70, 80) : net.pick(33, 40),
                outputs = many_weights ? net.pick(60, 80) : net.pick(40, 48);
    const TensorId y = net.convolve(net.image({1, side, side - net.pick(0, 1), groups * inputs}),
                                    ops::Conv2D{Net::same(1), net.activation()}, {groups * outputs, 3, 3, inputs});
    if (net.types.is_float() && net.pick(0, 1) == 1)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(kWinogradGrowth));
    if (is_floating(net.types.weights)) {
      EXPECT_TRUE(mentions(kernels, "winograd")) << kernels;
    }
  });
}

TEST(Convolution, WinogradInGroupsWithPhasesOrDilation) {
  int tiled = 0;
  for_each_case(3, [&](Net& net) {
    if (net.types.activations == DType::i16) return;
    const auto [size, stride, dilation] = net.one_of<std::array<Index, 3>>({{5, 1, 1}, {5, 2, 1}, {3, 1, 2}});
    const ops::Window window{
        .stride = {stride, stride, 1}, .dilation = {dilation, dilation, 1}, .padding = Padding::same};
    const Index groups = net.pick(2, 3), inputs = net.pick(30, 34);
    net.convolve(net.image({1, 24 * stride, 24 * stride - net.pick(0, 1), groups * inputs}),
                 ops::Conv2D{window, net.activation()}, {groups * net.pick(44, 48), size, size, inputs});
    if (mentions(expect_matches_reference(net, net.tolerance(kWinogradGrowth)), "winograd")) ++tiled;
  });
  EXPECT_GT(tiled, 0);
}

TEST(Convolution, WinogradWithDilation) {
  for_each_case(4, [](Net& net) {
    if (net.types.activations == DType::i16) return;
    const ops::Window window{.dilation = {net.pick(1, 5), net.pick(2, 5), 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const Dims image = {net.pick(1, 2), net.pick(28, 45), net.pick(28, 33), net.pick(48, 56)};
    const TensorId y =
        net.convolve(net.image(image), ops::Conv2D{window, net.activation()}, {net.pick(40, 50), 3, 3, image[3]});
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(kWinogradGrowth));
    EXPECT_TRUE(mentions(kernels, "winograd") || !is_floating(net.types.weights)) << kernels;
  });
}

TEST(Convolution, WinogradByPhases) {
  int taken = 0, floats = 0;
  for_each_case(8, [&](Net& net) {
    if (net.types.activations == DType::i16) return;
    const bool transposed = net.pick(0, 1) == 0;
    const Index taps = net.pick(2, 3), inputs = net.one_of<Index>({33, 48, 71}), outputs = net.pick(33, 50);
    ops::Window window{.padding = net.one_of({Padding::same, Padding::valid})};
    Dims image = {1, 0, 0, inputs}, filter = {outputs, 0, 0, inputs};
    for (const int axis : {0, 1}) {
      const Index stride = window.stride[axis] = net.one_of<Index>({1, 2, 2, 2, 3});
      filter[axis + 1] = taps * stride - (stride > 1 && net.pick(0, 2) == 0 ? 1 : 0);
      image[axis + 1] = transposed ? net.pick(12, 14)
                                   : net.pick(14, 15) * stride - net.pick(0, stride - 1) +
                                         (window.padding == Padding::valid ? filter[axis + 1] - stride : 0);
    }
    const TensorId x = net.image(image);
    const TensorId y = transposed ? net.convolve(x, ops::TransposeConv2D{window, net.activation()}, filter)
                                  : net.convolve(x, ops::Conv2D{window, net.activation()}, filter);
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(kWinogradGrowth));
    floats += is_floating(net.types.weights);
    taken += is_floating(net.types.weights) && mentions(kernels, "winograd") && !mentions(kernels, "by lines");
  });
  EXPECT_GT(2 * taken, floats);
}

TEST(Convolution, WinogradInIntegerPieces) {
  for (unsigned seed = 0; seed < 12; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[2 + seed % 3]);
    const Index inputs = net.pick(61, 64), height = net.pick(4, 7), width = height == 4 ? 4 : net.pick(5, 6);
    net.convolve(net.image({1, net.pick(19, 20), net.pick(19, 20), inputs}),
                 ops::Conv2D{Net::same(1), net.activation()}, {net.pick(30, 40), height, width, inputs});
    expect_matches_reference(net, {});
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->isa != Isa::portable && table->isa != Isa::avx2) continue;  // Byte products may beat it.
      EXPECT_TRUE(mentions(first_kernel(net, *table), "winograd"));
    }
  }
}

TEST(Convolution, WinogradAlongOneAxis) {
  int taken = 0, cases = 0;
  for_each_case(12, [&](Net& net) {
    if (net.types.activations == DType::i16) return;
    const bool transposed = net.pick(0, 2) == 0;
    const int axis = static_cast<int>(net.pick(0, 1));
    const Index stride = transposed ? net.pick(1, 4) : net.one_of<Index>({1, 1, 2}), across = net.one_of<Index>({1, 5});
    ops::Window window{.padding = net.one_of({Padding::same, Padding::valid})};
    Dims image = {net.pick(1, 2), across, across, net.pick(63, 80)}, filter = {net.pick(40, 64), 1, 1, image[3]};
    window.stride[axis] = stride;
    filter[axis + 1] =
        stride > 1 || transposed ? 3 * stride - net.pick(0, stride) : net.one_of<Index>({3, 3, 4, 5, 6, 9, 11});
    if (!transposed && stride == 1 && filter[axis + 1] == 3) window.dilation[axis] = net.pick(1, 5);
    image[axis + 1] = net.pick(150, 160) / across + 10;
    const TensorId x = net.image(image);
    const TensorId y = transposed ? net.convolve(x, ops::TransposeConv2D{window, net.activation()}, filter)
                                  : net.convolve(x, ops::Conv2D{window, net.activation()}, filter);
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, net.tolerance(3));
    const kernels::Table& plainest = *kernels::available_tables().front();
    if (plainest.isa > Isa::avx2) return;  // Byte products may beat it.
    ++cases;
    taken += mentions(first_kernel(net, plainest), "winograd");
  });
  EXPECT_GE(2 * taken, cases);
}

// On a core with spare adders. Returns whether the layer runs in this way, if the tested kernels can multiply
// crosswise.
bool expect_right_with_spare_adders(const TestGraph& test, Tolerance tolerance, const std::string& way) {
  expect_matches_reference(test, tolerance, {.crosses_products = true});
  for (const kernels::Table* table : tested_tables()) {
    if (table->gemm->short_crossing == nullptr || table->tiles != nullptr) continue;
    const auto backend = make_cpu_backend({.isa_cap = table->isa, .crosses_products = true});
    return mentions(run_guarded(*backend, test.finished(), test.input_values, 1).kernels.front(), way);
  }
  return true;
}

TEST(Convolution, WinogradInRegistersForFewTiles) {
  constexpr std::array<Index, 2> kTiles[] = {{1, 3}, {2, 2}, {5, 1}, {2, 3}, {1, 7}, {4, 2}, {3, 3}, {2, 5}, {3, 4}};
  for (unsigned seed = 0; seed < 2 * std::size(kTiles); seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const auto [down, across] = kTiles[seed / 2];
    const Index groups = seed % 5 == 0 ? 2 : 1, inputs = net.pick(105, 130);
    const TensorId y =
        net.convolve(net.image({net.pick(1, 2), 4 * down, 4 * across, groups * inputs}),
                     ops::Conv2D{Net::same(1), net.activation()}, {groups * net.pick(60, 100), 3, 3, inputs});
    if (seed % 3 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(expect_right_with_spare_adders(net, net.tolerance(kWinogradGrowth), "in registers"));
  }
}

TEST(Convolution, CrossedIntegerWinograd) {
  for_each_case(4, [](Net& net) {
    if (is_floating(net.types.weights) || net.types.activations == DType::i16) return;
    const Index size = net.one_of<Index>({3, 3, 6}), inputs = 2 * net.pick(24, size == 3 ? 70 : 32);
    net.conv(net.image({1, 4 * net.pick(4, 6), 4 * net.pick(5, 6), inputs}), net.pick(33, 150), size);
    EXPECT_TRUE(expect_right_with_spare_adders(net, net.tolerance(), "crossed"));
  });
}

TEST(Convolution, CrossedIntegerWinogradHasRoomForTheLargestNumbers) {
  constexpr Index kSide = 24, kInputs = 48;
  for (const int32_t zero : {0, 255}) {
    TestGraph test(1);
    const TensorId x = test.input(DType::u8, {1, kSide, kSide, kInputs}, {0.01F, 0});
    // Squares of two by two pixels meet the signs of the transform's largest row.
    for (Index i = 0; i < kSide * kSide * kInputs; ++i) {
      const Index shift = i % kInputs, across = i / kInputs % kSide + shift, down = i / kInputs / kSide + shift / 4;
      test.input_values[x][i] = static_cast<std::byte>((across / 2 + down / 2) % 2 * 255);
    }
    const Spread furthest = zero == 0 ? Spread{254, 255} : Spread{0, 1};
    const TensorId filter = test.constant(DType::u8, {64, 3, 3, kInputs}, {0.001F, zero}, furthest);
    test.add(ops::Conv2D{Net::same(1)}, {x, filter, kNoTensor}, DType::u8, {0.7F, zero});
    EXPECT_TRUE(expect_right_with_spare_adders(test, {}, "crossed"));
  }
}

TEST(Convolution, IntegerWinogradIsNotUsedWhereSumsCouldOverflowIt) {
  TestGraph test(1);
  const TensorId x = test.input(DType::i8, {1, 12, 12, 128}, {0.01F, -128}, {126, 127});
  const TensorId filter = test.constant(DType::i8, {64, 3, 3, 128}, {0.001F, 0}, {126, 127});
  test.add(ops::Conv2D{Net::same(1)}, {x, filter, kNoTensor}, DType::i8, {4, 0});
  EXPECT_FALSE(mentions(expect_matches_reference(test, {}), "winograd"));
}

}  // namespace
}  // namespace slipstream::testing
