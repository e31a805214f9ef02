// A model as plain data, which knows nothing of the host that it came from.
#pragma once

#include <string>
#include <vector>

#include "graph/constant.h"
#include "graph/dims.h"
#include "graph/ops.h"
#include "graph/types.h"

namespace slipstream {

using TensorId = int32_t;
using NodeId = int32_t;
constexpr TensorId kNoTensor = -1;
constexpr NodeId kNoNode = -1;

struct Tensor {
  DType type = DType::f32;
  Dims shape = {};  // Before specialisation this is only a hint, except for constants.
  Quantization quantization = {};
  ConstantPtr constant = nullptr;
  bool is_state = false;  // A graph input that its one reader updates in place, such as an LSTM's cell.

  Index count() const { return elements(shape); }
  Index bytes() const { return byte_size(type, count()); }
};

struct Node {
  Op op;
  std::vector<TensorId> inputs;  // kNoTensor for an absent optional one.
  std::vector<TensorId> outputs;
  std::vector<int> origins = {};  // The front end's numbers for the operators that this node stands for.

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(op);
  }
  // Null if the operator is of another kind.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <class T>
  T* as() {
    return std::get_if<T>(&op);
  }
  bool has_input(size_t position) const { return position < inputs.size() && inputs[position] != kNoTensor; }
};

// Nodes are in an order in which they can run. Each tensor is a constant, an input or the result of one node.
// Outputs are distinct results of nodes, which other nodes may read too. Rewrites keep the ids of inputs and outputs.
struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;

  Tensor& operator[](TensorId id) { return tensors[id]; }
  const Tensor& operator[](TensorId id) const { return tensors[id]; }
  const Tensor& input(const Node& node, size_t position = 0) const { return tensors[node.inputs[position]]; }
  const Tensor& output(const Node& node, size_t position = 0) const { return tensors[node.outputs[position]]; }

  // These invalidate references to tensors.
  TensorId add(Tensor tensor);
  TensorId add_constant(DType type, const Dims& shape, const void* values, const Quantization& quantization = {});
};

// Who writes and who reads each tensor, as the graph stood when this was made.
struct Uses {
  explicit Uses(const Graph& graph);

  // The one node that reads the tensor, if it is no graph output; else kNoNode.
  NodeId only_reader(TensorId id) const { return readers[id].size() == 1 && !is_output[id] ? readers[id][0] : kNoNode; }

  std::vector<NodeId> producer;              // kNoNode for inputs and constants.
  std::vector<std::vector<NodeId>> readers;  // In order, each node once.
  std::vector<bool> is_output;
};

}  // namespace slipstream
