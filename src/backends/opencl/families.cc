#include "backends/opencl/families.h"

#include <utility>

#include "backends/opencl/copy.h"
#include "base/error.h"
#include "graph/macs.h"
#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

void lower_node(Builder& builder, NodeId id) {
  if (builder.is_taken(id)) return;
  const Graph& graph = builder.graph;
  const Node& node = graph.nodes[id];
  const Family* family = family_of(node);
  require(family != nullptr, "it has no kernel for operator ", node.op.index());
  require(graph.output(node).count() <= kMostElements, "a tensor of shape ", graph.output(node).shape,
          " is too large for its kernels");
  builder.take(id);
  builder.count_macs(macs_of(graph, node), is_quantized(graph.output(node)) ? Arithmetic::int8 : Arithmetic::f32);
  if (graph.output(node).count() > 0) {
    family->lower(builder, node);
  } else {
    for (const TensorId output : node.outputs) builder.write(output);
  }
  builder.end_task();
}

}  // namespace

std::string no_kernel_for(const Tensor& tensor) {
  const char* detail = tensor.quantization.varying                              ? " with several scales"
                       : is_narrow_integer(tensor.type) && !tensor.quantization ? " without a scale"
                                                                                : "";
  return text("it has no kernel for this operator on ", tensor.type, detail);
}

const Family* family_of(const Node& node) {
  for (const Family* family :
       {&kProductFamily, &kAttentionFamily, &kWindowFamily, &kReductionFamily, &kMovementFamily, &kElementwiseFamily}) {
    if (family->has(node)) return family;
  }
  return nullptr;
}

Schedule lower(const Graph& graph, const Target& target, WeightCache& weights) {
  Builder builder(graph, target, weights);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    lower_node(builder, id);
    // A shortcut with padded channels is then ready in time to join the epilogue of the other branch.
    for (const TensorId output : graph.nodes[id].outputs) {
      for (const NodeId reader : builder.uses.readers[output]) {
        if (graph.nodes[reader].is<ops::Pad>()) lower_node(builder, reader);
      }
    }
  }

  // An output that is a view of a constant or of halves needs a buffer of its own.
  std::vector<Operand> outputs;
  for (const TensorId id : graph.outputs) {
    Operand& output = outputs.emplace_back(builder.read(id));
    if (output.storage != F16 && !builder.is_constant(output)) continue;
    const Operand own = builder.temporary(storage_of(graph[id].type), graph[id].count());
    add_copy(builder, {output, own, {{graph[id].count(), 1}}});
    builder.name("copy");
    builder.end_task();
    output = own;
  }
  return std::move(builder).finish(outputs);
}

}  // namespace slipstream::opencl
