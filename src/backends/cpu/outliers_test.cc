#include "kernels/gemm.h"
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

// Gives the last node's weights this zero point, and that many outliers.
void set_outliers(Net& net, int32_t zero, Index count) {
  const TensorId filter = net.graph.nodes.back().inputs[1];
  net.graph[filter].quantization.zero_point = zero;
  net.leave_outliers(filter, count);
}

// Of the instruction sets that multiply quads outside AMX.
void expect_outliers(Net& net, bool expected) {
  for (const kernels::Table* table : tested_tables()) {
    if (table->gemm->multiply[kernels::WeightKind::i8_quads] == nullptr || table->tiles != nullptr) continue;
    const std::string kernel = first_kernel(net, *table);
    EXPECT_EQ(mentions(kernel, "with outliers"), expected) << kernel;
  }
}

TEST(Outliers, AddTheirExcessInEveryKindOfTile) {
  for (unsigned seed = 0; seed < 90; seed += case_stride()) {
    SCOPED_TRACE(seed);
    Net net(seed, {DType::u8, DType::u8});
    const Index outputs = net.one_of<Index>({16, 24, 32, 48, net.pick(50, 200)}), size = net.one_of<Index>({1, 1, 3});
    const Index inputs = size == 1 ? net.pick(8, 150) : net.pick(3, 12);
    const ops::Window window{
        .stride = {net.pick(1, 2), net.pick(1, 2), 1}, .dilation = {1, net.pick(1, 2), 1}, .padding = Padding::same};
    const Index least = 2 * size - 1;  // Taps that never meet the image are left out.
    const Index width = net.one_of({net.pick(least, 9), net.pick(10, 70)});
    const TensorId x = net.image({net.pick(1, 2), net.pick(least, 6), width, inputs});
    net.convolve(x, ops::Conv2D{window, net.activation()}, {outputs, size, size, inputs});
    set_outliers(net, net.one_of({70, 127, 129, 190}), net.pick(1, 2));
    expect_matches_reference(net, net.tolerance());
    expect_outliers(net, true);
  }
}

TEST(Outliers, FollowTheirColumnsThroughBlocksAndThreads) {
  for (const Index rows : {1, 20}) {
    Net net(1, {DType::u8, DType::u8});
    net.convolve(net.image({rows, 1030}), ops::FullyConnected{}, {1100, 1030});
    set_outliers(net, 100, 30);
    expect_matches_reference(net, net.tolerance());
    expect_outliers(net, true);
  }
}

TEST(Outliers, GiveWayToSumsOfRowsIfTheyAreManyOrTooLarge) {
  for (const auto& [zero, count] : {std::pair(100, 500), std::pair(0, 1)}) {
    Net net(1, {DType::u8, DType::u8});
    net.convolve(net.image({1, 4, 30, 100}), ops::Conv2D{}, {80, 1, 1, 100});
    set_outliers(net, zero, count);
    expect_matches_reference(net, net.tolerance());
    expect_outliers(net, false);
  }
}

}  // namespace
}  // namespace slipstream::testing
