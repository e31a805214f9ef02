#include "litert/translate/translation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace slipstream::litert {

void Translation::expect_between(size_t min_inputs, size_t max_inputs, size_t outputs) const {
  const size_t count = host.inputs.size();
  require(count >= min_inputs, "it has ", count, " inputs, and needs ", min_inputs);
  require(count <= max_inputs, "it has ", count, " inputs, and takes at most ", max_inputs);
  require(host.outputs.size() == outputs, "it has ", host.outputs.size(), " outputs, not ", outputs);
}

TensorId Translation::optional_in(size_t position) const {
  return position < host.inputs.size() && host.inputs[position] >= 0 ? host.inputs[position] : kNoTensor;
}

TensorId Translation::in(size_t position) const {
  require(optional_in(position) != kNoTensor, "input ", position, " is missing");
  return host.inputs[position];
}

TensorId Translation::out(size_t position) const {
  require(position < host.outputs.size() && host.outputs[position] >= 0, "output ", position, " is missing");
  return host.outputs[position];
}

void Translation::allow(TensorId id, std::initializer_list<DType> types) const {
  if (id == kNoTensor || std::find(types.begin(), types.end(), graph[id].type) != types.end()) return;
  std::string allowed;
  for (const DType type : types) allowed += text(allowed.empty() ? "" : ", ", type);
  fail("tensor ", id, " is ", graph[id].type, ", where the operator takes ", allowed);
}

void Translation::same_type(TensorId a, TensorId b) const {
  if (a == kNoTensor || b == kNoTensor) return;
  require(graph[a].type == graph[b].type, "tensors ", a, " and ", b, " must have one type, but are ", graph[a].type,
          " and ", graph[b].type);
}

void Translation::whole_bytes(TensorId id) const {
  if (id == kNoTensor) return;
  require(!is_packed(graph[id].type), "tensor ", id, " is ", graph[id].type, ", which the operator does not take");
}

void Translation::quantized_if_narrow(TensorId id) const {
  if (id == kNoTensor || !is_narrow_integer(graph[id].type)) return;
  const Quantization& quantization = graph[id].quantization;
  require(!quantization.varying, "tensor ", id, " has several scales, where the operator takes one");
  require(std::isnormal(quantization.scale) && quantization.scale > 0, "tensor ", id, " is ", graph[id].type,
          " and needs a finite, positive scale, not ", quantization.scale);
  const IntegerRange range = integer_range(graph[id].type);
  require(quantization.zero_point >= range.min && quantization.zero_point <= range.max, "the zero point of tensor ", id,
          ", ", quantization.zero_point, ", is out of range for ", graph[id].type);
}

TensorId Translation::temporary(DType type, const Quantization& quantization) {
  return graph.add({type, {}, quantization});
}

TensorId Translation::relabeled(TensorId id, Quantization quantization) {
  if (!is_narrow_integer(graph[id].type) || graph[id].quantization == quantization) return id;
  const TensorId result = graph.add({graph[id].type, graph[id].shape, std::move(quantization)});
  emit(ops::Bitcast{}, {id}, {result});
  return result;
}

TensorId Translation::constant_integers(const std::vector<Index>& values) {
  return graph.add_constant(DType::i64, {std::ssize(values)}, values.data());
}

void Translation::emit(const Op& op, std::vector<TensorId> inputs, std::vector<TensorId> outputs) {
  nodes.push_back({op, std::move(inputs), std::move(outputs)});
}

void Translation::emit(const Op& op) {
  Node node{op, {}, {}};
  for (size_t i = 0; i < host.inputs.size(); ++i) node.inputs.push_back(in(i));
  for (size_t i = 0; i < host.outputs.size(); ++i) node.outputs.push_back(out(i));
  nodes.push_back(std::move(node));
}

ops::Clamp fused_clamp(abi::Activation activation) {
  using enum abi::Activation;
  switch (activation) {
    case relu:
      return {.min = 0};
    case relu_n1_to_1:
      return {-1, 1};
    case relu6:
      return {0, 6};
    case none:
    case tanh:
    case sign_bit:
    case sigmoid:
      return {};
  }
  fail("fused activation ", static_cast<int>(activation), " is unknown");
}

}  // namespace slipstream::litert
