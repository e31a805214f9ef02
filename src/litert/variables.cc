#include "litert/variables.h"

#include <set>

#include "abi/litert_ops.h"
#include "base/log.h"
#include "litert/translate.h"

namespace slipstream::litert {
namespace {

struct VarHandleParams {
  const char* container;  // Either may be null.
  const char* shared_name;
};

// Throws unless each variable is only read and assigned, straight through a handle made in the same subgraph.
void check_uses(Host& host, ConstantPool& pool) {
  std::set<int> handles;
  for (const int index : host.execution_plan()) {
    const HostNode node = host.node(index);
    if (node.code == abi::builtin_code("VAR_HANDLE")) {
      require(node.params != nullptr && node.outputs.size() == 1 && handles.insert(node.outputs[0]).second,
              "a VAR_HANDLE is malformed");
      continue;
    }
    const bool reads = node.code == abi::builtin_code("READ_VARIABLE");
    if (!reads && node.code != abi::builtin_code("ASSIGN_VARIABLE")) {
      for (const int input : node.inputs) {
        if (handles.contains(input)) fail("a variable's handle is passed to ", operator_name(node));
      }
      continue;
    }
    require(node.inputs.size() == (reads ? 1 : 2) && node.outputs.size() == (reads ? 1 : 0),
            "a read or an assignment is malformed");
    require(handles.contains(node.inputs[0]), "a variable's handle is computed, or comes from another subgraph");
    const int value = reads ? node.outputs[0] : node.inputs[1];
    require(value >= 0 && value < host.tensor_count(), "a variable's value is missing");
    const Tensor tensor = import_tensor(host, value, pool);
    require(!tensor.is_state && !(reads && tensor.constant), "a variable's value is also a state or a constant");
  }
}

}  // namespace

const Variable::Value& Variable::current() const {
  require(values_[current_].data != nullptr, "variable '", name_, "' is read before it is assigned");
  return values_[current_];
}

const Dims& Variable::shape() const { return current().shape; }

void* Variable::read(DType type, Index bytes) const {
  const Value& value = current();
  require(value.type == type && value.bytes >= bytes, "variable '", name_, "' holds ", value.type, value.shape,
          ", but is read as ", bytes, " bytes of ", type);
  return value.data;
}

void* Variable::stage(DType type, const Dims& shape) {
  Value& next = values_[1 - current_];
  if (next.data == nullptr || next.type != type || next.shape != shape) {
    next.data = nullptr;
    next.type = type;
    next.shape = shape;
    next.bytes = byte_size(type, elements(shape));
    next.data = next.storage.reserve(next.bytes);
  }
  return next.data;
}

const Refusal& Variables::refusal(Host& host, ConstantPool& pool) {
  if (surveyed_) return refusal_;
  try {
    for (int index = 0; host.visit_subgraph(index, [&](Host& subgraph) { check_uses(subgraph, pool); });) ++index;
  } catch (const Error& error) {
    refusal_ = text("all variables stay with the host, because ", error.what());
  }
  surveyed_ = true;
  return refusal_;
}

Variable& Variables::named_by(const HostNode& var_handle) {
  const auto& params = *static_cast<const VarHandleParams*>(var_handle.params);
  const std::string container(or_empty(params.container));
  const std::string name(or_empty(params.shared_name));
  return by_name_.try_emplace({container, name}, printable(name)).first->second;
}

}  // namespace slipstream::litert
