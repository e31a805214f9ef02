#include "graph/graph.h"

#include <utility>

namespace slipstream {

TensorId Graph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

TensorId Graph::add_constant(DType type, const Dims& shape, const void* values, const Quantization& quantization) {
  return add({type, shape, quantization, Constant::copying(values, type, shape)});
}

Uses::Uses(const Graph& graph)
    : producer(graph.tensors.size(), kNoNode), readers(graph.tensors.size()), is_output(graph.tensors.size()) {
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const TensorId id : graph.nodes[node].inputs) {
      if (id != kNoTensor && (readers[id].empty() || readers[id].back() != node)) readers[id].push_back(node);
    }
    for (const TensorId id : graph.nodes[node].outputs) producer[id] = node;
  }
  for (const TensorId id : graph.outputs) is_output[id] = true;
}

}  // namespace slipstream
