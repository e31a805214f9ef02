#include <algorithm>
#include <cstring>
#include <span>

#include "base/half.h"
#include "kernels/gemm.h"
#include "kernels/table.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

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

// Lines end in the middle of a vector of pixels, and with many channels they go in several pieces.
TEST(Convolution, OneOrTwoOutputsSlideOverWholeVectorsOfChannels) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const Index inputs = net.one_of<Index>({8, 12, 16, 31, 33, 200});
    const Index outputs = tested_tables().back()->lanes > 4 ? net.pick(1, 2) : 1;  // Two fill half of four lanes.
    const ops::Window window{.stride = {net.pick(1, 2), 1, 1}, .padding = net.one_of({Padding::same, Padding::valid})};
    net.convolve(net.image({net.pick(1, 2), net.pick(3, 5), net.pick(40, 90), inputs}),
                 ops::Conv2D{window, net.activation()}, {outputs, net.pick(1, 3), net.pick(3, 8), inputs});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "narrow"));
  }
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

TEST(Convolution, GroupsThatShareAVector) {
  int grouped = 0;
  for_each_case(12, [&](Net& net) {
    const Index size = net.one_of<Index>({2, 4, 4, 8, 8, 16}), channels = size * net.pick(2, 80 / size);
    const Index height = net.pick(1, 20), width = net.pick(1, 30);
    const ops::Window window = net.any_window(height, width, true);
    const TensorId y =
        net.convolve(net.image({net.pick(1, 2), height, width, channels}), ops::Conv2D{window, net.activation()},
                     {channels, window.size[0], window.size[1], size});
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    grouped += mentions(expect_matches_reference(net, net.tolerance()), "grouped") ? 1 : 0;
  });
  if (kernels::best_table().gemm->multiply_float_groups != nullptr) {
    EXPECT_GT(grouped, 0);
  }
}

TEST(Convolution, SmallEightBitGroupsRunInFloatWithoutVnni) {
  for (const kernels::Table* table : kernels::available_tables()) {
    if (table->isa != Isa::avx2 && table->isa != Isa::avx512bw) continue;
    SCOPED_TRACE(table->lanes);
    Net net(0, {DType::i8, DType::i8, true});
    net.convolve(net.image({1, 9, 9, 32}), ops::Conv2D{Net::same(1)}, {32, 3, 3, 4});
    const std::string kernel = first_kernel(net, *table);
    EXPECT_TRUE(mentions(kernel, "grouped conv 3x3 f32")) << kernel;
  }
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

TEST(Convolution, OneOrTwoOutputsOfFewPixelsOrOfRows) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const Index depth = net.pick(256, 400), size = net.one_of<Index>({1, 3});
    const TensorId y =
        seed % 3 == 0
            ? net.convolve(net.image({net.pick(1, 70), depth}), ops::FullyConnected{}, {1, depth})
            : net.conv(net.image({net.pick(1, 2), net.pick(1, 9), net.pick(2, 7), depth}), 1, size, net.pick(1, 2));
    if (seed % 4 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "narrow"));
  }
}

TEST(Convolution, WindowsLargerThanTheImage) {
  for_each_case(8, [](Net& net) {
    const ops::Window window{.stride = {net.pick(1, 2), net.pick(1, 2), 1},
                             .dilation = {net.pick(1, 4), net.pick(1, 4), 1},
                             .padding = Padding::same};
    const Index inputs = net.pick(1, 20);
    net.convolve(net.image({1, net.pick(1, 4), net.pick(1, 4), inputs}), ops::Conv2D{window},
                 {net.pick(1, 20), net.pick(2, 5), net.pick(2, 5), inputs});
    expect_matches_reference(net, net.tolerance());
  });
}

TEST(Convolution, SumsOfShortsDoNotOverflow) {
  TestGraph test(1);
  const TensorId x = test.input(DType::i16, {7, 2000}, {0.001F, 0}, {32000, 32767});
  const TensorId filter = test.constant(DType::i8, {9, 2000}, {0.001F, 0}, {120, 127});
  test.add(ops::FullyConnected{}, {x, filter, kNoTensor}, DType::i16, {1, 0});
  expect_matches_reference(test, {.steps = 1});
}

TEST(Convolution, DeepProductsOfMergedPixels) {
  TestGraph test(1);
  const TensorId x = test.input(DType::i8, {1, 3, 40, 896}, {0.01F, -128});
  const TensorId filter = test.constant(DType::i8, {1, 3, 3, 896}, {0.001F, 0});
  test.add(ops::Conv2D{Net::same(1)}, {x, filter, kNoTensor}, DType::i8, {0.5F, 0});
  EXPECT_TRUE(mentions(expect_matches_reference(test, {.steps = 1}), "pixels"));
}

// Three quarters of it are zeros.
TensorId rectified_image(Net& net, const Dims& shape) {
  return net.add(ops::Clamp{0}, {net.input(DType::f32, shape, {}, {-3, 1})});
}

// Of the last node, as they are stored.
std::span<std::byte> last_weights(Net& net) {
  const Constant::Stored& stored = net.graph[net.graph.nodes.back().inputs[1]].constant->stored();
  return {static_cast<std::byte*>(const_cast<void*>(stored.data)),
          static_cast<size_t>(byte_size(stored.type, elements(stored.shape)))};
}

TEST(Convolution, AfterARectifier) {
  for (unsigned seed = 0; seed < 16; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const TensorId x = rectified_image(net, {net.pick(1, 2), net.pick(5, 14), net.pick(5, 14), net.pick(20, 90)});
    const Index size = net.one_of<Index>({1, 1, 2});  // At stride 1, the larger one might go to Winograd.
    const TensorId y = net.conv(x, net.pick(60, 150), size, net.pick(size, 2));
    if (seed % 3 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "conv"));
  }
}

TEST(Convolution, ZeroTimesAnInfiniteWeightIsNotANumber) {
  for (const DType stored : {DType::f32, DType::f16}) {
    Net net(1, {DType::f32, stored});
    net.convolve(rectified_image(net, {1, 10, 10, 300}), ops::Conv2D{Net::same(1)}, {128, 1, 1, 300});
    const float infinity = INFINITY;
    const Half half = to_half(infinity);
    std::memcpy(last_weights(net).data(), stored == DType::f32 ? static_cast<const void*>(&infinity) : &half,
                stored == DType::f32 ? 4 : 2);
    expect_matches_reference(net, net.tolerance());
  }
}

// A DEQUANTIZE of integer weights, before a product in float.
TEST(Convolution, WeightsThatAloneAreQuantised) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, {DType::f32, seed % 3 == 0 ? DType::i4 : DType::i8, seed % 4 != 0});
    const Index rows = net.one_of<Index>({1, 2, 5, 13, 50}), inputs = net.pick(190, 230), outputs = net.pick(180, 200);
    TensorId y = net.convolve(net.image({rows, inputs}),
                              ops::FullyConnected{seed % 2 == 0 ? ops::Clamp{} : net.activation()}, {outputs, inputs});
    Tensor& filter = net.graph[net.graph.nodes.back().inputs[1]];
    const bool is_centred = seed % 8 != 4;
    if (!is_centred) filter.quantization.zero_point = 3;
    filter = {DType::f32, filter.shape, {}, Constant::widening(filter.constant, filter.shape, filter.quantization)};
    net.types.weights = DType::f32;
    for (const auto kind : {ops::Binary::mul, ops::Binary::add}) {
      if (net.pick(0, 1) == 0) y = net.add(ops::Binary{kind}, {y, net.constant(DType::f32, {outputs})});
    }
    if (net.pick(0, 1) == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image({rows, outputs})});
    EXPECT_EQ(mentions(expect_matches_reference(net, net.tolerance()), "gemm i8"), is_centred);
  }
}

// As a sensor's few axes or a sound's few bands over time make them.
TEST(Convolution, TallImagesWithShortLines) {
  const auto check = [](Net& net, Index least_width, Index most_width, Index most_inputs) {
    const Index height = net.pick(30, 140), width = net.pick(least_width, most_width), outputs = net.pick(3, 20);
    const ops::Window window = net.any_window(height, width, true);
    const TensorId x = net.image({net.pick(1, 2), height, width, net.pick(1, most_inputs)});
    const TensorId y = net.convolve(x, ops::Conv2D{window, net.activation()},
                                    {outputs, window.size[0], window.size[1], net.channels(x)});
    if (net.types.is_float()) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, net.tolerance());
  };
  for_each_case(4, [&](Net& net) { check(net, 2, 5, 6); });
  for_each_case(4, [&](Net& net) { check(net, 6, 15, 2); });  // More inputs would go to Winograd.
}

TEST(Convolution, PrunedWeights) {
  for (unsigned seed = 0; seed < 24; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const bool is_matrix = seed % 3 == 0;
    const Index inputs = net.pick(40, 90), outputs = net.pick(33, 70);
    const TensorId x = is_matrix
                           ? net.image({net.pick(300, 400), inputs})
                           : net.depthwise(net.image({net.pick(1, 2), net.pick(17, 22), net.pick(17, 22), inputs}), 3);
    const TensorId y =
        is_matrix ? net.convolve(x, ops::FullyConnected{net.activation()}, {outputs, inputs}) : net.conv(x, outputs, 1);
    const std::span weights = last_weights(net);
    const auto size = static_cast<Index>(weights.size()) / (inputs * outputs);
    for (Index i = 0; i < inputs * outputs; ++i) {
      if (i < inputs || net.pick(0, 6) != 0) std::fill_n(weights.begin() + i * size, size, std::byte{});
    }
    if (seed % 4 == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    const std::string kernels = expect_matches_reference(net, net.tolerance(2));
    EXPECT_TRUE(mentions(kernels, "sparse")) << kernels;
  }
}

TEST(Convolution, Transposed) {
  for_each_case(12, [](Net& net) {
    const Index inputs = net.pick(1, 24), height = net.pick(1, 20), width = net.pick(1, 20);
    const ops::Window window = net.any_window(100, 100, false);
    net.convolve(net.image({net.pick(1, 2), height, width, inputs}), ops::TransposeConv2D{window, net.activation()},
                 {net.one_of<Index>({1, 2, 3, 8, 19, 33}), window.size[0], window.size[1], inputs});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "transposed"));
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

// Most cores widen them, a block of columns at a time.
TEST(Convolution, HalvesThatManyRowsShare) {
  for (unsigned seed = 0; seed < 3; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[1]);
    const Index rows = net.pick(200, 210), depth = net.pick(400, 420), columns = net.pick(270, 300);
    const TensorId y = net.convolve(net.image({rows, depth}), ops::FullyConnected{}, {columns, depth});
    if (seed != 1) net.add(ops::Binary{ops::Binary::add}, {y, net.image({rows, columns})});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_TRUE(mentions(kernels, "gemm f")) << kernels;
  }
}

// At 512 bits that vector's steps are taken in pairs, in tiles of every height.
TEST(Convolution, LastPanelOfOneVector) {
  for_each_case(10, [](Net& net) {
    const Index columns = net.one_of<Index>({16, 16, net.pick(9, 15), 80, net.pick(129, 143)});
    const Index size = net.one_of<Index>({1, 1, 2}), width = net.one_of<Index>({net.pick(2, 11), net.pick(48, 60)});
    const TensorId x = net.image({1, net.pick(2, 5), width, net.pick(33, 75)});
    const TensorId y = net.conv(x, columns, size, size);
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "conv"));
  });
}

// At 512 bits a line of bytes ends with a whole tile, which repeats many rows or few, or else the product is too deep.
TEST(Convolution, FewColumnsOnLinesOfAnyLength) {
  for_each_case(10, [](Net& net) {
    const Index columns = net.one_of<Index>({16, 32, net.pick(9, 31)}), inputs = net.one_of<Index>({1, 3, 8, 20});
    const TensorId x = net.image({1, net.pick(2, 3), net.pick(8, 26), inputs});
    net.conv(x, columns, 3, net.pick(1, 3));
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "3x3"));
  });
}

// Steps that are left over from those that lie side by side are added at the end, from every segment.
TEST(Convolution, LastPanelOfUpToEightColumns) {
  for_each_case(12, [](Net& net) {
    const Index columns = net.one_of<Index>({4, 8, net.pick(5, 7), net.pick(65, 72)});
    const Index size = net.one_of<Index>({1, 1, 2, 3}), width = net.one_of<Index>({net.pick(2, 11), net.pick(48, 60)});
    const TensorId y = net.conv(net.image({1, net.pick(2, 5), width, net.pick(64, 90)}), columns, size, size);
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), "conv"));
  });
}

// As the last layer of a classifier has. Its steps go into four sums in turns, and those left over into the first.
TEST(Convolution, OneDeepRowWithFewColumns) {
  for_each_case(12, [](Net& net) {
    const Index columns = net.one_of<Index>({net.pick(4, 16), net.pick(17, 48), 32, 48});
    const Index size = net.one_of<Index>({1, 1, 3}), channels = net.pick(200, 300);
    const TensorId x = net.image({1, size, size, channels});
    const TensorId y = size == 1
                           ? net.convolve(x, ops::FullyConnected{.activation = net.activation()}, {columns, channels})
                           : net.convolve(x, ops::Conv2D{{}, net.activation()}, {columns, size, size, channels});
    if (net.types.weights == DType::u8 && net.pick(0, 1) == 0) net.leave_outliers(net.graph.nodes.back().inputs[1], 3);
    if (net.types.is_float() && net.pick(0, 1) == 0)
      net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    EXPECT_TRUE(mentions(expect_matches_reference(net, net.tolerance()), size == 1 ? "gemm" : "conv"));
  });
}

// Each call chooses between leaving out zeros and widening.
TEST(Convolution, HalvesAfterARectifierThatMayLeaveFewZeros) {
  for (const double lowest : {-0.1, -9.0}) {
    Net net(1, kAllTypes[1]);
    const TensorId x = net.add(ops::Clamp{0}, {net.input(DType::f32, {1, 10, 10, 310}, {}, {lowest, 1})});
    net.conv(x, 150, 1);
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_TRUE(mentions(kernels, "conv 1x1 f")) << kernels;
  }
}

TEST(Convolution, OneRowOfBytesAfterARectifier) {
  for_each_case(16, [](Net& net) {
    if (net.types.activations != DType::i8 || net.types.weights != DType::i8) return;
    const Index depth = net.pick(64, 300), columns = net.one_of<Index>({64, 128, net.pick(65, 400), 4000});
    const TensorId rectified = net.convolve(net.image({1, 20}), ops::FullyConnected{.activation = {0}}, {depth, 20});
    // With the largest scale, all are zero.
    net.graph[rectified].quantization = {net.one_of({0.01F, 0.01F, 0.002F, 100.0F}), -128};
    const TensorId y = net.convolve(rectified, ops::FullyConnected{.activation = net.activation()}, {columns, depth});
    if (net.pick(0, 2) == 0) net.add(ops::Convert{}, {y}, DType::f32);
    expect_matches_reference(net, net.tolerance(), {}, net.one_of({Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->byte_row == nullptr) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), "without zeros"));
    }
  });
}

TEST(Convolution, OneRowOfFloatsAfterARectifier) {
  for_each_case(16, [](Net& net) {
    if (!net.types.is_float()) return;
    const Index depth = net.one_of<Index>({128, net.pick(129, 700)}),
                columns = net.one_of<Index>({64, net.pick(65, 400), 2000});
    // Few zeros, half, most, or nothing else.
    const Spread spread = net.one_of<Spread>({{-0.1, 1}, {-1, 1}, {-9, 1}, {-2, -1}});
    const TensorId x = net.add(ops::Clamp{0}, {net.input(DType::f32, {1, depth}, {}, spread)});
    const TensorId y = net.convolve(x, ops::FullyConnected{{}, false, net.pick(0, 1) == 1}, {columns, depth});
    if (net.pick(0, 2) == 0) net.add(ops::Binary{ops::Binary::add}, {y, net.image({1, columns})});
    expect_matches_reference(net, net.tolerance());
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->byte_row == nullptr || net.types.weights != DType::i8) continue;
      const auto backend = make_cpu_backend({.isa_cap = table->isa});
      EXPECT_TRUE(mentions(run_guarded(*backend, net.finished(), net.input_values, 1).kernels.back(), "without zeros"));
    }
  });
}

TEST(Convolution, OneRowAfterARectifierKeepsDequantizedWeightsInBytes) {
  Net net(1, {DType::f32, DType::i8, true});
  net.convolve(net.add(ops::Clamp{0}, {net.image({1, 600})}), ops::FullyConnected{}, {500, 600});
  Tensor& filter = net.graph[net.graph.nodes.back().inputs[1]];
  filter = {DType::f32, filter.shape, {}, Constant::widening(filter.constant, filter.shape, filter.quantization)};
  net.types = kAllTypes[0];
  const std::string kernels = expect_matches_reference(net, net.tolerance());
  EXPECT_TRUE(mentions(kernels, "gemm i8\n")) << kernels;
}

TEST(Convolution, DeepByteProductsUseTiles) {
  for_each_case(4, [](Net& net) {
    if (is_floating(net.types.weights) || net.types.activations == DType::i16) return;
    const Index groups = net.one_of<Index>({1, 1, 2}), size = net.pick(1, 3), inputs = net.pick(70, 150) / size;
    const TensorId x = net.image({net.pick(1, 2), net.pick(11, 14), net.pick(13, 21), groups * inputs});
    const TensorId y =
        net.convolve(x, ops::Conv2D{Net::same(1), net.activation()}, {groups * net.pick(33, 90), size, size, inputs});
    // A sum of bytes may fall on a near tie, so they get a follower that is exact.
    if (!net.types.is_float()) {
      if (net.pick(0, 1) == 0) net.add(ops::Convert{}, {y}, DType::f32);
    } else if (net.pick(0, 1) == 0) {
      net.layer(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    }
    expect_matches_reference(net, net.tolerance());
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->tiles == nullptr) continue;
      EXPECT_TRUE(mentions(first_kernel(net, *table), "amx"));
    }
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
             {test.input(DType::f32, {test.pick(1, 20) + (seed % 3 == 0 ? 47 : 0), depth}), filter,
              test.constant(DType::f32, {outputs})});
    // Weights reach 1/8. Blocks of 16 run in float, without the reference's half step of error in each input.
    const double steps = block == 16 ? static_cast<double>(depth) / 2 : 2;
    EXPECT_EQ(mentions(expect_matches_reference(test, {steps / 127 / 8}), "i4"), block != 16);
  }
}

TEST(Convolution, LargeMatricesOfFewBitsStayPacked) {
  for_each_case(16, [](Net& net) {
    if (!is_packed(net.types.weights)) return;
    const Index rows = net.one_of<Index>({1, 1, 2, 3, 5, 13, 30, 61}), depth = 16 * net.pick(17, 40);
    const ops::FullyConnected op{net.activation(), false, net.pick(0, 1) == 0};
    const TensorId y =
        net.convolve(net.image({rows, depth}), op, {net.one_of<Index>({128, net.pick(129, 300)}), depth});
    if (net.pick(0, 2) == 0) net.layer(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    expect_matches_reference(net, net.tolerance(), {}, net.one_of({Rounding::float32, Rounding::fixed_point}));
    for (const kernels::Table* table : kernels::available_tables()) {
      if (table->gemm->multiply[kernels::WeightKind::i4_quads] != nullptr) {
        EXPECT_TRUE(mentions(first_kernel(net, *table), net.types.weights == DType::i4 ? "i4x4" : "i2x4"));
      } else if (depth % kernels::kNibbleBlock == 0 && table->lanes > 4) {
        EXPECT_TRUE(mentions(first_kernel(net, *table), "gemm i4"));
      }
    }
  });
}

// Packed weights are multiplied as if they were up to 64 times as large.
TEST(Convolution, TheDeepestPackedSumsDoNotOverflow) {
  constexpr Index kOutputs = 65;
  for (const DType type : {DType::i4, DType::i2}) {
    for (const Index depth : {kernels::kMostPackedDepth, kernels::kMostPackedDepth + 512}) {
      TestGraph test(1);
      const auto least = static_cast<double>(integer_range(type).min);
      const TensorId x = test.input(DType::i8, {1, depth}, {1, -128}, {127, 127});
      test.add(ops::FullyConnected{}, {x, test.constant(type, {kOutputs, depth}, {1, 0}, {least, least}), kNoTensor},
               DType::i8, {0x1p21F, 0});
      expect_matches_reference(test, {});
    }
  }
}

// Without VNNI, packed sums are floats, which a large bias must not make inexact.
TEST(Convolution, PackedSumsThatCancelALargeBiasAreExact) {
  constexpr Index kOutputs = 65, kDepth = 1 << 14;
  TestGraph test(1);
  const TensorId x = test.input(DType::i8, {1, kDepth}, {1, -128}, {126, 127});
  const TensorId filter = test.constant(DType::i4, {kOutputs, kDepth}, {1, 0}, {-7, -7});
  constexpr double kMeanSum = 254.5 * 7 * kDepth;
  test.add(ops::FullyConnected{},
           {x, filter, test.constant(DType::i32, {kOutputs}, {}, {kMeanSum - 99, kMeanSum + 99})}, DType::i8, {16, 0});
  expect_matches_reference(test, {});
}

TEST(Convolution, DeepProductsOfShortsKeepTheirWeightsInBytes) {
  for (unsigned seed = 0; seed < 6; seed += case_stride()) {
    Net net(seed, {DType::i16, DType::i8, seed % 2 == 0});
    const Index depth = net.pick(1200, 1300);
    net.convolve(net.image({net.one_of<Index>({1, 7, 50}), depth}), ops::FullyConnected{net.activation()},
                 {net.pick(30, 100), depth});
    const std::string kernels = expect_matches_reference(net, net.tolerance());
    EXPECT_TRUE(kernels.starts_with("gemm i8") && !mentions(kernels, "i8x")) << kernels;
  }
}

// Between layers, such large pixels may lie apart. A product over neighbouring pixels needs them dense.
TEST(Convolution, TransposedFromManyChannelsToFew) {
  for_each_case(6, [](Net& net) {
    const Index inputs = net.one_of<Index>({256, 512}), size = net.pick(1, 2);
    const ops::Window window{.stride = {2, 2, 1}, .padding = Padding::same};
    net.convolve(net.image({1, net.pick(1, 3), net.pick(7, 20), inputs}),
                 ops::TransposeConv2D{window, net.activation()}, {net.pick(1, 4), size, 2, inputs});
    expect_matches_reference(net, net.tolerance());
  });
}

TEST(Convolution, TransposedToFewChannels) {
  int by_taps = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed, kAllTypes[seed % 2]);
    const Index inputs = net.pick(24, 40), outputs = net.pick(1, 3);
    ops::Window window = net.any_window(100, 100, false);
    window.stride = {net.pick(1, 4), net.pick(2, 4), 1};
    const TensorId x = net.image({net.pick(1, 2), net.pick(1, 5), seed % 10 == 0 ? 150 : net.pick(32, 40), inputs});
    const TensorId y = net.convolve(x, ops::TransposeConv2D{window, net.activation()},
                                    {outputs, window.size[0], window.size[1], inputs});
    const TensorId other = seed % 3 == 0 ? net.image(Dims(net.graph[y].shape)) : net.constant(DType::f32, {outputs});
    net.add(ops::Binary{seed % 3 == 0 ? ops::Binary::add : ops::Binary::prelu}, {y, other});
    by_taps += mentions(expect_matches_reference(net, net.tolerance()), "by taps") ? 1 : 0;
  }
  EXPECT_GE(by_taps, 15);
}

}  // namespace
}  // namespace slipstream::testing
