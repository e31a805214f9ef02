// Elementwise nodes that follow no other kernel.
#include "backends/opencl/epilogue.h"
#include "backends/opencl/families.h"

namespace slipstream::opencl {
namespace {

Refusal refuse_elementwise(const Graph& graph, const Node& node) {
  if (stage_of(graph, node, Rounding::float32)) return std::nullopt;
  for (const TensorId id : {node.inputs.back(), node.outputs[0]}) {
    if (!is_real(graph[id])) return no_kernel_for(graph[id]);
  }
  return "it has no kernel for this form of the operator";
}

void lower_elementwise(Builder& builder, const Node& node) {
  const Index channels = Epilogue::channels_for(builder.graph, node),
              rows = builder.graph.output(node).count() / channels;
  Epilogue epilogue(builder, channels);
  epilogue.start_with(node);
  epilogue.produce(node.outputs[0]);
  Launch launch = builder.launch("elementwise");
  launch.parameters.value("ROWS", rows);
  launch.variants = linear_variants(rows * ceil_div(channels, 4));
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

}  // namespace

const Family kElementwiseFamily = {
    is_one_of<ops::Clamp, ops::Unary, ops::Binary, ops::Compare, ops::Select, ops::Cast, ops::Convert>,
    refuse_elementwise, lower_elementwise};

}  // namespace slipstream::opencl
