#include "backends/cpu/unsigned_bytes.h"

#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

// With kernels that multiply unsigned bytes.
Graph with_unsigned_bytes(const Net& net) {
  kernels::GemmKernels gemm = *kernels::available_tables().front()->gemm;
  gemm.byte_storage = kernels::Storage::u8;
  gemm.multiply = {{kernels::WeightKind::i8_quads, [](const kernels::GemmCall& /*call*/) {}}};
  Graph graph = net.finished();
  cpu::store_bytes_unsigned(graph, gemm);
  return graph;
}

TensorId pool(Net& net, ops::Pool::Kind kind, TensorId x) {
  const ops::Window window{.size = {2, 2, 1}, .padding = Padding::same};
  return net.add(ops::Pool{kind, window}, {x}, DType::i8, Quantization(net.graph[x].quantization));
}

TEST(UnsignedBytes, ReachProductsThroughSumsAndMaxima) {
  Net net(1, {DType::i8, DType::i8});
  const TensorId x = net.image({1, 9, 11, 24}), first = net.conv(x, 24, 3);
  const TensorId sum = net.layer(ops::Binary{ops::Binary::add}, {first, x});
  const TensorId largest = pool(net, ops::Pool::max, sum), last = net.conv(largest, 20, 1);
  const Graph graph = with_unsigned_bytes(net);
  for (const TensorId id : {sum, largest}) {
    EXPECT_EQ(graph[id].type, DType::u8);
    EXPECT_EQ(graph[id].quantization.zero_point, net.graph[id].quantization.zero_point + 128);
  }
  for (const TensorId id : {x, first, last}) EXPECT_EQ(graph[id].type, DType::i8);
  expect_matches_reference(net, {.steps = 1});
}

TEST(UnsignedBytes, StaySignedBesideAnAverageOrAnInput) {
  Net net(2, {DType::i8, DType::i8});
  const TensorId largest = pool(net, ops::Pool::max, net.image({1, 9, 11, 24})), first = net.conv(largest, 16, 1);
  const TensorId average = pool(net, ops::Pool::average, first);
  net.conv(first, 8, 1);
  net.conv(average, 8, 1);
  const Graph graph = with_unsigned_bytes(net);
  for (const TensorId id : {largest, first, average}) EXPECT_EQ(graph[id].type, DType::i8);
}

}  // namespace
}  // namespace slipstream::testing
