#include "nnapi/import.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/half.h"
#include "graph/limits.h"
#include "graph/shapes.h"

namespace slipstream::nnapi {
namespace {

bool contains(const nn::OperandIds& ids, nn::OperandId id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

// A bool is stored as a byte that may have any value.
Tensor stored_tensor(const nn::Operand& operand, const nn::Extents& extents) {
  using enum DType;
  constexpr DType kByCode[] = {f32, i32, u32, f32, i32, u8, u8, i16, f16, u8, f16, i8, u16, i8, i8};
  Tensor tensor{kByCode[static_cast<size_t>(operand.type)]};
  for (const uint32_t extent : extents) tensor.shape.push_back(extent);
  check_shape(tensor.shape);
  if (tensor.type != i32) tensor.quantization = {operand.scale, operand.zero_point};
  if (!operand.channel_scales.empty()) {
    const VaryingScales scales{operand.channel_scales, {}, static_cast<int>(operand.channel_axis)};
    tensor.quantization = {operand.channel_scales[0], 0, std::make_shared<const VaryingScales>(scales)};
  }
  return tensor;
}

const Rule& rule_for(Code code) {
  for (const auto family : {arithmetic_rules(), window_rules(), movement_rules(), recurrent_rules()}) {
    for (const Rule& rule : family) {
      if (rule.code == code) return rule;
    }
  }
  fail("operation ", static_cast<int>(code), " is not supported");
}

bool is_within_limits(const nn::Operand& operand) {
  return operand.dims.size() <= kMaxRank && operand.bytes() / nn::element_bytes(operand.type) <= kMaxElements;
}

void check_limits(const nn::Model& model, const nn::Operation& operation) {
  for (const nn::OperandIds* ids : {&operation.inputs, &operation.outputs}) {
    for (const nn::OperandId id : *ids) {
      require(is_within_limits(model.operands[id]), "operand ", id, " is past the limit of ", kMaxRank, " axes or of ",
              kMaxElements, " elements");
    }
  }
}

void check_parameters_are_constant(const nn::Model& model, const nn::Operation& operation) {
  if (operation.code == Code::fill) return;  // Its scalar is data.
  for (const nn::OperandId id : operation.inputs) {
    require(nn::is_tensor(model.operands[id].type) || model.operands[id].value != nullptr, "operand ", id,
            " is a parameter, and must be constant");
  }
}

}  // namespace

bool agrees(const nn::Extents& known, const Dims& shape) {
  const auto fits = [](uint32_t extent, Index actual) { return extent == 0 || extent == actual; };
  return known.empty() || std::equal(known.begin(), known.end(), shape.begin(), shape.end(), fits);
}

Imported import_model(const nn::Model& model, std::span<const size_t> order, const InputShapes& shapes) {
  Import import(model);
  for (size_t position = 0; position < shapes.size(); ++position) {
    if (const std::optional<nn::Extents>& shape = shapes[position]) {
      import.add_input(model.inputs[position], *shape);
    } else {
      import.omit_input(model.inputs[position]);
    }
  }
  for (const size_t index : order) {
    try {
      import.add(model.operations[index]);
    } catch (const Error& error) {
      fail("operation ", index, " (", nn::name_of(model.operations[index].code), "): ", error.what());
    }
  }
  return std::move(import).finish();
}

std::vector<std::string> find_obstacles(const nn::Model& model, std::span<const size_t> order) {
  std::vector<std::string> obstacles(model.operations.size());
  Import import(model);
  const auto assume = [&](const nn::OperandIds& ids) {
    for (const nn::OperandId id : ids) {
      const nn::Operand& operand = model.operands[id];
      if (!import.knows(id) && operand.has_known_size() && is_within_limits(operand))
        import.add_input(id, operand.dims);
    }
  };
  assume(model.inputs);
  for (const size_t index : order) {
    const nn::Operation& operation = model.operations[index];
    try {
      nn::check_operation(model, operation);
      check_limits(model, operation);
      check_parameters_are_constant(model, operation);
      check_states(model, operation);
      const auto is_known = [&](nn::OperandId id) { return import.knows(id); };
      if (std::all_of(operation.inputs.begin(), operation.inputs.end(), is_known)) import.add(operation);
    } catch (const Error& error) {
      obstacles[index] = error.what();
    }
    assume(operation.outputs);
  }
  return obstacles;
}

void Import::add_input(nn::OperandId id, const nn::Extents& extents) {
  tensors_[id] = result_.graph.add(stored_tensor(model_.operands[id], extents));
  result_.graph.inputs.push_back(tensors_[id]);
  tensors_[id] = as_computed(tensors_[id]);
  if (model_.operands[id].type == nn::Type::tensor_bool8) {
    tensors_[id] = apply(ops::Cast{}, {tensors_[id]}, {DType::boolean});
  }
}

void Import::omit_input(nn::OperandId id) { omitted_.push_back(id); }

TensorId Import::as_computed(TensorId stored) {
  if ((*this)[stored].type != DType::f16) return stored;
  return (*this)[stored].constant ? widened(stored) : apply(ops::Convert{}, {stored}, {DType::f32});
}

bool Import::knows(nn::OperandId id) const {
  return tensors_[id] != kNoTensor || model_.operands[id].value != nullptr || model_.operands[id].is_omitted;
}

void Import::add(const nn::Operation& operation) {
  form_ = nn::check_operation(model_, operation).index;
  operation_ = &operation;
  rule_for(operation.code).import(*this);
}

Imported Import::finish() && {
  Graph& graph = result_.graph;
  graph.inputs.insert(graph.inputs.end(), state_tensors_.begin(), state_tensors_.end());
  for (const nn::OperandId id : model_.outputs) {
    const bool is_half = model_.operands[id].type == nn::Type::tensor_float16;
    const TensorId output = is_half ? apply(ops::Cast{}, {tensors_[id]}, {DType::f16}) : tensors_[id];
    graph.outputs.push_back(output);
  }
  return std::move(result_);
}

TensorId Import::optional_in(size_t position) {
  if (position >= input_count()) return kNoTensor;
  const nn::OperandId id = operation_->inputs[position];
  const nn::Operand& operand = model_.operands[id];
  if (operand.is_omitted || contains(omitted_, id)) return kNoTensor;
  if (tensors_[id] == kNoTensor) {
    Tensor tensor = stored_tensor(operand, operand.dims);
    tensor.constant = Constant::borrowing(operand.value, tensor.type, tensor.shape);
    tensors_[id] = as_computed(result_.graph.add(std::move(tensor)));
    if (operand.type == nn::Type::tensor_bool8) tensors_[id] = apply(ops::Cast{}, {tensors_[id]}, {DType::boolean});
  }
  require(!(*this)[tensors_[id]].is_state, "input ", position, " is the new state of a recurrent operation");
  return tensors_[id];
}

TensorId Import::in(size_t position) {
  const TensorId id = optional_in(position);
  require(id != kNoTensor, "input ", position, " cannot be omitted");
  return id;
}

TensorId Import::state(size_t position) {
  const Dims extents = shape(in(position));
  result_.states.push_back(operation_->inputs[position]);
  return state_tensors_.emplace_back(result_.graph.add({.shape = extents, .is_state = true}));
}

const void* Import::parameter(size_t position) const {
  require(declared(position).value != nullptr, "input ", position, " is a parameter, and must be constant");
  return declared(position).value;
}

int32_t Import::integer(size_t position, int32_t fallback) const {
  if (position < input_count()) std::memcpy(&fallback, parameter(position), sizeof fallback);
  return fallback;
}

int32_t Import::positive(size_t position, int32_t fallback) const {
  const int32_t value = integer(position, fallback);
  require(value > 0, "input ", position, " must be positive, not ", value);
  return value;
}

bool Import::flag(size_t position) const {
  return position < input_count() && *static_cast<const uint8_t*>(parameter(position)) != 0;
}

float Import::real(size_t position) const {
  if (declared(position).type == nn::Type::float16) {
    Half half{};
    std::memcpy(&half, parameter(position), sizeof half);
    return to_float(half);
  }
  float value = 0;
  std::memcpy(&value, parameter(position), sizeof value);
  return value;
}

ops::Clamp Import::activation(size_t position) const {
  constexpr ops::Clamp kByCode[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  const int32_t code = integer(position);
  require(code >= nn::fused_none && code <= nn::fused_relu6, "activation ", code, " is unknown");
  return kByCode[code];
}

TensorId Import::integers(const Dims& values) { return constant(DType::i64, {values.size()}, values.begin()); }

TensorId Import::constant(DType type, const Dims& shape, const void* values, const Quantization& quantization) {
  return result_.graph.add_constant(type, shape, values, quantization);
}

TensorId Import::zeros(const Dims& shape) {
  const Index bytes = byte_size(DType::f32, elements(shape));
  return result_.graph.add({DType::f32, shape, {}, Constant::owning(Buffer::zeroed(bytes), DType::f32, shape)});
}

TensorId Import::widened(TensorId constant) {
  const Tensor narrow = (*this)[constant];
  return result_.graph.add(
      {DType::f32, narrow.shape, {}, Constant::widening(narrow.constant, narrow.shape, narrow.quantization)});
}

Tensor Import::result(size_t position) const {
  const nn::Operand& operand = model_.operands[operation_->outputs[position]];
  if (operand.type == nn::Type::tensor_bool8) return {DType::boolean};
  return operand.type == nn::Type::tensor_float16 ? Tensor{DType::f32} : stored_tensor(operand, {});
}

std::vector<TensorId> Import::apply_many(const Op& op, std::vector<TensorId> inputs, std::vector<Tensor> like) {
  Graph& graph = result_.graph;
  Node node{op, std::move(inputs), {}};
  if (operation_ != nullptr) node.origins = {static_cast<int>(operation_ - model_.operations.data())};
  for (Tensor& tensor : like) node.outputs.push_back(graph.add({tensor.type, {}, std::move(tensor.quantization)}));
  Node specialized = node;
  specialize(graph, specialized);
  if (!graph.output(node).constant) graph.nodes.push_back(std::move(node));
  return specialized.outputs;
}

TensorId Import::apply(const Op& op, std::vector<TensorId> inputs, const Tensor& like) {
  return apply_many(op, std::move(inputs), {like})[0];
}

TensorId Import::apply(const Op& op, std::vector<TensorId> inputs) {
  const Tensor like = (*this)[inputs[0]];
  return apply(op, std::move(inputs), like);
}

TensorId Import::converted(TensorId x, const Tensor& like) {
  const bool is_same = (*this)[x].type == like.type && (*this)[x].quantization == like.quantization;
  return is_same ? x : apply(ops::Convert{}, {x}, like);
}

void Import::give(TensorId y, size_t position) {
  if (shape(y).empty()) y = apply(ops::Reshape{{1}}, {y});
  const nn::OperandId id = operation_->outputs[position];
  require(agrees(model_.operands[id].dims, shape(y)), "output ", position, " has the shape ", shape(y),
          ", not the one that was declared");
  tensors_[id] = y;
}

TensorId Import::image(size_t position) { return flag(position) ? apply(ops::Transpose{{0, 2, 3, 1}}, {in()}) : in(); }

void Import::give_image(TensorId y, size_t position) {
  give(flag(position) ? apply(ops::Transpose{{0, 3, 1, 2}}, {y}) : y);
}

}  // namespace slipstream::nnapi
