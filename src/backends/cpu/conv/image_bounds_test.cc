#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

TensorId any_writer(Net& net, TensorId x) {
  const Index outputs = net.one_of<Index>({4, 8, 45, 136, 300});
  const TensorId wide = net.conv(x, outputs, net.one_of<Index>({1, 1, 3}), net.pick(1, 2));
  switch (net.pick(0, 4)) {
    case 0:
      return net.depthwise(wide, net.one_of<Index>({3, 5}));
    case 1:
      return net.add(ops::Unary{ops::Unary::tanh}, {wide});
    case 2:
      return net.add(ops::Concat{3}, {wide, net.conv(wide, 24, 1)});
    default:
      return wide;
  }
}

// The last node by itself, which has to find the bounds of its input.
Graph last_node_alone(Graph graph) {
  graph.nodes.erase(graph.nodes.begin(), graph.nodes.end() - 1);
  graph.inputs = {graph.nodes[0].inputs[0]};
  graph.outputs = graph.nodes[0].outputs;
  return graph;
}

TEST(ImageBounds, AReaderGetsFromItsWriterWhatItWouldFind) {
  for_each_case(40, [](Net& net) {
    if (!is_dynamic(net)) return;
    const Index height = net.one_of<Index>({1, 3, 7, 14, 45});
    const TensorId x = net.image({net.pick(1, 3), height, net.pick(4, 16), net.one_of<Index>({20, 64, 250})});
    const TensorId image = any_writer(net, x);
    net.conv(image, 32, 1);
    Graph graph = net.finished();
    graph.outputs.push_back(image);
    for (const kernels::Table* table : tested_tables()) {
      const auto backend = make_cpu_backend({.isa_cap = table->isa});
      for (const int threads : {1, 2, 5, 12}) {
        const Outcome both = run_guarded(*backend, graph, net.input_values, threads);
        const Outcome alone = run_guarded(*backend, last_node_alone(graph), {{image, both.outputs[1]}}, 1);
        ASSERT_TRUE(both.outputs[0] == alone.outputs[0]) << text(table->isa, " on ", threads, " threads");
      }
    }
  });
}

}  // namespace
}  // namespace slipstream::testing
