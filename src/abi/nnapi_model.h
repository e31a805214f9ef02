// An NNAPI model as plain data, and what the specification demands of it. The checks throw an Error.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "abi/nnapi.h"
#include "base/index.h"

namespace slipstream::nn {

using OperandId = uint32_t;
using OperandIds = std::vector<OperandId>;
using Extents = std::vector<uint32_t>;

bool is_tensor(Type type);
bool is_float(Type type);
bool is_asymmetric_8_bit(Type type);
Index element_bytes(Type type);

struct Operand {
  Type type = Type::tensor_float32;
  Extents dims = {};  // An extent of 0 is unknown, and so is the rank of a tensor that has none.
  float scale = 0;
  int32_t zero_point = 0;
  std::vector<float> channel_scales = {};
  uint32_t channel_axis = 0;

  bool is_omitted = false;
  const void* value = nullptr;                  // Of a constant.
  std::shared_ptr<const void> owner = nullptr;  // Of the value, unless the application keeps it.

  bool has_known_size() const;
  Index bytes() const;
  void copy_value(const void* data, size_t length);
};

struct Operation {
  Code code;
  OperandIds inputs, outputs;
};

struct Model {
  std::vector<Operand> operands;
  std::vector<Operation> operations;
  OperandIds inputs, outputs;
};

// Checks the type, extents and quantisation.
void check_operand(const Operand& operand);

// Empty for an operation that we have no rules for.
std::string_view name_of(Code code);

// An operation's main types and its operands, in the letters that nnapi_rules.cc explains.
struct Signature {
  Code code;
  std::string_view types, inputs, outputs;
};
std::vector<Signature> signatures();

struct Form {
  int index;  // Among the operation's lists of inputs; for a window, 0 has implicit padding and 1 explicit.
  int level;  // The lowest feature level that has it.
};

// Checks the number and types of the operands.
Form check_signature(const Model& model, const Operation& operation);

// Also checks ranks, where known, and quantisation, which an application may set later.
Form check_operation(const Model& model, const Operation& operation);

}  // namespace slipstream::nn
