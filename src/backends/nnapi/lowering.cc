#include "backends/nnapi/lowering.h"

#include <algorithm>
#include <utility>

#include "base/half.h"
#include "graph/quantized.h"

namespace slipstream::nnapi_backend {
namespace {

// NNAPI has no scale of 0, which converters give to a channel of zeros.
constexpr float kNegligibleScale = 1e-20F;

nn::Extents extents_of(const Dims& shape) {
  require(elements(shape) > 0, "one of its tensors is empty");
  return shape.empty() ? nn::Extents{1} : nn::Extents(shape.begin(), shape.end());
}

nn::Type type_of(const Tensor& tensor) {
  switch (tensor.type) {
    case DType::f32:
      return nn::Type::tensor_float32;
    case DType::f16:
      return nn::Type::tensor_float16;
    case DType::i32:
      return nn::Type::tensor_int32;
    case DType::boolean:
      return nn::Type::tensor_bool8;
    case DType::u8:
      return nn::Type::tensor_quant8_asymm;
    case DType::i8:
      return tensor.quantization.varying ? nn::Type::tensor_quant8_symm_per_channel
                                         : nn::Type::tensor_quant8_asymm_signed;
    default:
      fail("NNAPI does not compute with ", tensor.type);
  }
}

// These act on real numbers, so they can be computed in float where NNAPI lacks their quantised form.
bool has_float_form(const Node& node) {
  return node.is<ops::Clamp>() || node.is<ops::Unary>() || node.is<ops::Binary>() || node.is<ops::Reduce>() ||
         node.is<ops::Softmax>() || node.is<ops::Normalize>();
}

}  // namespace

Lowered lower(Graph graph, const Abilities& abilities) {
  Lowering lowering(graph, abilities);
  for (const Node& node : graph.nodes) lowering.add(node);
  return std::move(lowering).finish();
}

void Lowering::add(const Node& node) {
  const size_t operands = result_.model.operands.size(), operations = result_.model.operations.size();
  try {
    add_directly(node);
  } catch (const Error&) {
    if (!has_float_form(node) || !is_quantized(graph_.output(node))) throw;
    result_.model.operands.resize(operands);
    result_.model.operations.resize(operations);
    std::erase_if(operands_, [&](const auto& entry) { return entry.second >= operands; });
    add_through_float(node);
  }
}

void Lowering::add_directly(const Node& node) {
  static const OpTable<Rule> table = {arithmetic_rules(), window_rules(), movement_rules(), recurrent_rules()};
  const Rule* found = table.find(node.op);
  require(found != nullptr, "NNAPI has no such operation");
  node_ = &node;
  found->lower(*this);
}

void Lowering::add_through_float(const Node& node) {
  Node inner = node;
  for (TensorId& id : inner.inputs) {
    if (id == kNoTensor) continue;
    const Tensor stored = graph_[id];
    const TensorId narrow = std::exchange(id, graph_.add({DType::f32, stored.shape}));
    if (stored.constant) {
      graph_[id].constant = Constant::widening(stored.constant, stored.shape, stored.quantization);
    } else {
      add_directly({ops::Convert{}, {narrow}, {id}});
    }
  }
  inner.outputs = {graph_.add({DType::f32, graph_.output(node).shape})};
  add_directly(inner);
  add_directly({ops::Convert{}, inner.outputs, node.outputs});
}

Lowered Lowering::finish() && {
  nn::Model& model = result_.model;
  for (const TensorId id : graph_.inputs) {
    if (!operands_.contains(id)) continue;
    result_.inputs.push_back(id);
    model.inputs.push_back(operands_.at(id));
  }
  for (const TensorId id : graph_.outputs) model.outputs.push_back(operands_.at(id));
  model.outputs.insert(model.outputs.end(), new_states_.begin(), new_states_.end());
  return std::move(result_);
}

Dims Lowering::shape(OperandId id) const {
  Dims dims;
  for (const uint32_t extent : result_.model.operands[id].dims) dims.push_back(extent);
  return dims;
}

OperandId Lowering::append(nn::Operand operand) {
  nn::check_operand(operand);
  result_.model.operands.push_back(std::move(operand));
  return static_cast<OperandId>(result_.model.operands.size() - 1);
}

OperandId Lowering::operand(TensorId id) {
  const auto found = operands_.find(id);
  return found != operands_.end() ? found->second : operands_.emplace(id, describe(graph_[id])).first->second;
}

OperandId Lowering::describe(const Tensor& tensor) {
  if (is_packed(tensor.type) && tensor.constant) {
    const std::vector<Index> values = tensor.constant->integers();
    const std::vector<int8_t> bytes(values.begin(), values.end());
    const ConstantPtr wide = Constant::copying(bytes.data(), DType::i8, tensor.shape);
    return describe({DType::i8, tensor.shape, tensor.quantization, wide});
  }
  nn::Operand operand{type_of(tensor), extents_of(tensor.shape)};
  if (const VaryingScales* varying = tensor.quantization.varying.get(); varying && bit_width(tensor.type) == 8) {
    const auto is_zero = [](int32_t zero_point) { return zero_point == 0; };
    require(tensor.type == DType::i8 && varying->block_size == 0 &&
                std::all_of(varying->zero_points.begin(), varying->zero_points.end(), is_zero),
            "NNAPI's per-channel quantisation is signed and symmetric");
    for (const float scale : varying->scales) operand.channel_scales.push_back(std::max(scale, kNegligibleScale));
    operand.channel_axis = varying->axis;
  } else if (nn::is_asymmetric_8_bit(operand.type)) {
    operand.scale = is_quantized(tensor) ? tensor.quantization.scale : 1;
    operand.zero_point = is_quantized(tensor) ? tensor.quantization.zero_point : 0;
  }
  if (tensor.constant) {
    operand.value = tensor.constant->data();
    operand.owner = tensor.constant;
  }
  return append(std::move(operand));
}

OperandId Lowering::real_in(size_t position) {
  if (!node_->has_input(position)) return omitted();
  const Tensor& stored = input(position);
  if (is_floating(stored.type)) return in(position);
  if (!stored.constant) {
    const OperandId result = float_temporary(stored.shape);
    emit(Code::dequantize, {in(position)}, {result});
    return result;
  }
  Tensor wide;
  wide.shape = stored.shape;
  wide.constant = Constant::widening(stored.constant, stored.shape, stored.quantization);
  return describe(wide);
}

std::pair<OperandId, OperandId> Lowering::state(size_t position, const Dims& shape) {
  const OperandId old_value = in(position);
  (*this)[old_value].dims = extents_of(shape);
  result_.states.push_back(node_->inputs[position]);
  return {old_value, new_states_.emplace_back(temporary(old_value, shape))};
}

OperandId Lowering::copied(nn::Type type, const Dims& shape, const void* data) {
  nn::Operand operand{type, nn::is_tensor(type) ? extents_of(shape) : nn::Extents{}};
  operand.copy_value(data, operand.bytes());
  return append(std::move(operand));
}

OperandId Lowering::integer(Index value) {
  const auto narrow = static_cast<int32_t>(value);
  require(narrow == value, "a parameter exceeds 32 bits");
  return copied(nn::Type::int32, {}, &narrow);
}

OperandId Lowering::flag(bool value) { return copied(nn::Type::boolean, {}, &value); }

OperandId Lowering::real(float value, OperandId like) {
  const Half half = to_half(value);
  if ((*this)[like].type == nn::Type::tensor_float16) return copied(nn::Type::float16, {}, &half);
  return copied(nn::Type::float32, {}, &value);
}

OperandId Lowering::one_real(float value, OperandId like) {
  const nn::Type type = (*this)[like].type;
  require(nn::is_float(type), "NNAPI has this operation only for floats");
  const Half half = to_half(value);
  return type == nn::Type::tensor_float16 ? copied(type, {1}, &half) : copied(type, {1}, &value);
}

OperandId Lowering::integers(std::span<const Index> values, const Dims& shape) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return copied(nn::Type::tensor_int32, shape, narrow.data());
}

OperandId Lowering::zeros(nn::Type type, Index count) {
  return copied(type, {count}, std::vector<int32_t>(count).data());
}

OperandId Lowering::activation(const ops::Clamp& clamp) {
  constexpr ops::Clamp kByCode[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  const ops::Clamp* found = std::find(std::begin(kByCode), std::end(kByCode), clamp);
  require(found != std::end(kByCode), "NNAPI has no such activation");
  return integer(found - kByCode);
}

OperandId Lowering::omitted() { return append({.dims = {0}, .is_omitted = true}); }

OperandId Lowering::temporary(OperandId like, const Dims& shape) {
  const nn::Operand& model = (*this)[like];
  require(model.channel_scales.empty(), "NNAPI cannot rearrange a tensor that has several scales");
  return append({model.type, extents_of(shape), model.scale, model.zero_point});
}

OperandId Lowering::float_temporary(const Dims& shape) { return append({nn::Type::tensor_float32, extents_of(shape)}); }

void Lowering::emit(Code code, OperandIds inputs, OperandIds outputs) {
  nn::Operation operation{code, std::move(inputs), std::move(outputs)};
  const int level = nn::check_operation(result_.model, operation).level;
  require(level <= abilities_.level, "this form of ", nn::name_of(code), " needs feature level ", level,
          ", and the device has ", abilities_.level);
  result_.model.operations.push_back(std::move(operation));
}

OperandId Lowering::apply(Code code, OperandIds inputs, const Dims& shape) {
  const OperandId y = temporary(inputs[0], shape);
  emit(code, std::move(inputs), {y});
  return y;
}

void Lowering::emit_reshaped(Code code, OperandIds inputs, const Dims& shape, OperandId y) {
  if (extents_of(shape) == (*this)[y].dims) return emit(code, std::move(inputs), {y});
  const OperandId result = temporary(y, shape);
  emit(code, std::move(inputs), {result});
  emit(Code::reshape, {result, integers(this->shape(y))}, {y});
}

OperandId Lowering::reshaped(OperandId x, const Dims& shape) {
  nn::Operand changed = (*this)[x];
  if (std::exchange(changed.dims, extents_of(shape)) == extents_of(shape)) return x;
  return changed.value != nullptr ? append(std::move(changed)) : apply(Code::reshape, {x, integers(shape)}, shape);
}

}  // namespace slipstream::nnapi_backend
