#include "abi/nnapi_model.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace slipstream::nn {

bool is_tensor(Type type) { return type >= Type::tensor_float32 && type != Type::boolean && type != Type::float16; }

bool is_float(Type type) { return type == Type::tensor_float32 || type == Type::tensor_float16; }

bool is_asymmetric_8_bit(Type type) {
  return type == Type::tensor_quant8_asymm || type == Type::tensor_quant8_asymm_signed;
}

Index element_bytes(Type type) {
  constexpr Index kBytes[] = {4, 4, 4, 4, 4, 1, 1, 2, 2, 1, 2, 1, 2, 1, 1};
  return kBytes[static_cast<size_t>(type)];
}

bool Operand::has_known_size() const {
  return !is_tensor(type) || (!dims.empty() && std::find(dims.begin(), dims.end(), 0) == dims.end());
}

Index Operand::bytes() const {
  Index total = element_bytes(type);
  for (const uint32_t extent : dims) total = checked_multiply(total, extent);
  return total;
}

void Operand::copy_value(const void* data, size_t length) {
  const auto* first = static_cast<const std::byte*>(data);
  const auto copy = std::make_shared<const std::vector<std::byte>>(first, first + length);
  value = copy->data();
  owner = copy;
}

void check_operand(const Operand& operand) {
  const Type type = operand.type;
  require(type >= Type::float32 && type <= Type::tensor_quant8_asymm_signed, "operand type ", static_cast<int>(type),
          " is not supported");
  require(is_tensor(type) || operand.dims.empty(), "a scalar has no dimensions");
  require(operand.bytes() <= UINT32_MAX, "an operand cannot exceed 4 GiB");
  const auto quantized = [&](int32_t min, int32_t max) {
    require(std::isnormal(operand.scale) && operand.scale > 0, "a scale must be positive, not ", operand.scale);
    require(operand.zero_point >= min && operand.zero_point <= max, "the zero point ", operand.zero_point,
            " is out of range");
  };
  switch (type) {
    case Type::tensor_quant8_asymm:
      return quantized(0, UINT8_MAX);
    case Type::tensor_quant8_asymm_signed:
      return quantized(INT8_MIN, INT8_MAX);
    case Type::tensor_quant16_asymm:
      return quantized(0, UINT16_MAX);
    case Type::tensor_quant8_symm:
    case Type::tensor_quant16_symm:
      return quantized(0, 0);
    case Type::tensor_int32:
      return require(operand.scale >= 0, "a scale cannot be negative");
    default:
      return require(operand.scale == 0 && operand.zero_point == 0, "this type has no scale or zero point");
  }
}

}  // namespace slipstream::nn
