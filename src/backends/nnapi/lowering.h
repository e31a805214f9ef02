// From specialised nodes to an NNAPI model. Whatever cannot be expressed throws an Error that says why.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "backends/nnapi/library.h"
#include "base/error.h"
#include "graph/graph.h"
#include "graph/op_index.h"

namespace slipstream::nnapi_backend {

using nn::Code;
using nn::OperandId;
using nn::OperandIds;

struct Lowered {
  nn::Model model;
  std::vector<TensorId> inputs;  // What the model's inputs stand for.
  std::vector<TensorId> states;  // The new values of these follow the graph's outputs among the model's.
};

Lowered lower(Graph graph, const Abilities& abilities);

// What a rule builds the operations of one node with. A tensor of rank 0 becomes an operand of shape [1].
class Lowering {
 public:
  Lowering(Graph& graph, const Abilities& abilities) : graph_(graph), abilities_(abilities) {}

  void add(const Node& node);
  Lowered finish() &&;

  const Node& node() const { return *node_; }
  bool has_extensions() const { return abilities_.has_extensions; }
  const Tensor& input(size_t position = 0) const { return graph_.input(*node_, position); }
  const Tensor& output(size_t position = 0) const { return graph_.output(*node_, position); }
  nn::Operand& operator[](OperandId id) { return result_.model.operands[id]; }
  Dims shape(OperandId id) const;

  OperandId in(size_t position = 0) { return operand(node_->inputs[position]); }
  OperandId out(size_t position = 0) { return operand(node_->outputs[position]); }
  // An input of a float operation: integer weights are dequantised, and an absent one is omitted.
  OperandId real_in(size_t position);
  // The operands for the old and the new value of a state.
  std::pair<OperandId, OperandId> state(size_t position, const Dims& shape);

  OperandId integer(Index value);
  OperandId flag(bool value);
  OperandId real(float value, OperandId like);  // A scalar of that tensor's precision.
  OperandId integers(std::span<const Index> values, const Dims& shape);
  OperandId integers(std::span<const Index> values) { return integers(values, {std::ssize(values)}); }
  OperandId one_real(float value, OperandId like);  // A float tensor of shape [1].
  OperandId zeros(nn::Type type, Index count);
  OperandId activation(const ops::Clamp& clamp);
  OperandId omitted();
  OperandId temporary(OperandId like, const Dims& shape);  // With the type and quantisation of `like`.
  OperandId float_temporary(const Dims& shape);

  void emit(Code code, OperandIds inputs, OperandIds outputs);
  // Returns the result, which is like the first input but for its shape.
  OperandId apply(Code code, OperandIds inputs, const Dims& shape);
  // For an operation whose own result has this shape, which may not be that of `y`.
  void emit_reshaped(Code code, OperandIds inputs, const Dims& shape, OperandId y);
  OperandId reshaped(OperandId x, const Dims& shape);

 private:
  OperandId append(nn::Operand operand);
  OperandId operand(TensorId id);
  OperandId describe(const Tensor& tensor);
  OperandId copied(nn::Type type, const Dims& shape, const void* data);
  void add_directly(const Node& node);
  void add_through_float(const Node& node);

  Graph& graph_;
  const Abilities& abilities_;
  const Node* node_ = nullptr;
  Lowered result_;
  std::map<TensorId, OperandId> operands_;
  OperandIds new_states_;
};

struct Rule {
  size_t op_index;
  void (*lower)(Lowering&);
};

template <class T, void (*kLower)(Lowering&, const T&)>
constexpr Rule rule() {
  return {kOpIndex<T>, [](Lowering& l) { kLower(l, *l.node().as<T>()); }};
}

std::span<const Rule> arithmetic_rules();
std::span<const Rule> window_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> recurrent_rules();

// Takes `extent` elements `step` apart from `begin` on each axis.
void emit_slice(Lowering& l, OperandId x, const ops::Slice& slice, OperandId y);

// The slice that takes all of a shape.
ops::Slice whole(const Dims& shape);

}  // namespace slipstream::nnapi_backend
