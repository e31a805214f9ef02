// From an NNAPI model to a graph. Whatever cannot be run throws an Error that says why.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "abi/nnapi_model.h"
#include "base/error.h"
#include "graph/graph.h"

namespace slipstream::nnapi {

using nn::Code;

// The extents of each of a model's inputs; nothing for one that is omitted.
using InputShapes = std::vector<std::optional<nn::Extents>>;

// The graph's inputs are the model's that are not omitted, then the states. Each state is updated in place, so it is
// a copy of the operand that `states` names.
struct Imported {
  Graph graph;
  nn::OperandIds states;
};

// `order` lists the operations so that each follows those that it reads from.
Imported import_model(const nn::Model& model, std::span<const size_t> order, const InputShapes& shapes);

// For each operation, why it cannot be run; empty if it can. Operations whose shapes are still open get fewer checks.
std::vector<std::string> find_obstacles(const nn::Model& model, std::span<const size_t> order);

// Whether a shape has the rank and the extents that are known.
bool agrees(const nn::Extents& known, const Dims& shape);

// What a rule builds the nodes of one operation with. Shapes are always known, and float16 is computed as float32.
class Import {
 public:
  explicit Import(const nn::Model& model) : model_(model), tensors_(model.operands.size(), kNoTensor) {}

  void add_input(nn::OperandId id, const nn::Extents& extents);
  void omit_input(nn::OperandId id);
  void add(const nn::Operation& operation);
  bool knows(nn::OperandId id) const;
  Imported finish() &&;

  Code code() const { return operation_->code; }
  int form() const { return form_; }
  size_t input_count() const { return operation_->inputs.size(); }
  size_t output_count() const { return operation_->outputs.size(); }
  const nn::Operand& declared(size_t position) const { return model_.operands[operation_->inputs[position]]; }
  const nn::Operand& declared_output() const { return model_.operands[operation_->outputs[0]]; }

  // The reference lasts until the next tensor is added.
  const Tensor& operator[](TensorId id) const { return result_.graph[id]; }
  Dims shape(TensorId id) const { return result_.graph[id].shape; }

  TensorId in(size_t position = 0);
  TensorId optional_in(size_t position);
  TensorId state(size_t position);

  // Parameters must be constant. The fallback serves if the list ends before it.
  int32_t integer(size_t position, int32_t fallback = 0) const;
  int32_t positive(size_t position, int32_t fallback = 1) const;
  bool flag(size_t position) const;
  float real(size_t position) const;
  ops::Clamp activation(size_t position) const;

  TensorId integers(const Dims& values);
  TensorId constant(DType type, const Dims& shape, const void* values, const Quantization& quantization = {});
  TensorId zeros(const Dims& shape);
  TensorId widened(TensorId constant);

  // The type and quantisation of an output.
  Tensor result(size_t position = 0) const;

  // These add a node. Only the type and quantisation of `like` matter; without it they are the first input's.
  std::vector<TensorId> apply_many(const Op& op, std::vector<TensorId> inputs, std::vector<Tensor> like);
  TensorId apply(const Op& op, std::vector<TensorId> inputs, const Tensor& like);
  TensorId apply(const Op& op, std::vector<TensorId> inputs);
  TensorId converted(TensorId x, const Tensor& like);

  // Makes the tensor an output of the operation.
  void give(TensorId y, size_t position = 0);
  void give(const Op& op, std::vector<TensorId> inputs) { give(apply(op, std::move(inputs), result())); }

  // For an input and the result of an operation whose flag at `position` may say that channels come first.
  TensorId image(size_t position);
  void give_image(TensorId y, size_t position);

 private:
  const void* parameter(size_t position) const;
  TensorId as_computed(TensorId stored);

  const nn::Model& model_;
  Imported result_;
  std::vector<TensorId> tensors_;  // By operand.
  std::vector<TensorId> state_tensors_;
  nn::OperandIds omitted_;
  const nn::Operation* operation_ = nullptr;
  int form_ = 0;
};

struct Rule {
  Code code;
  void (*import)(Import&);
};

std::span<const Rule> arithmetic_rules();
std::span<const Rule> window_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> recurrent_rules();

// Throws if the operation has a state that cannot be updated in place. It needs no shapes.
void check_states(const nn::Model& model, const nn::Operation& operation);

}  // namespace slipstream::nnapi
