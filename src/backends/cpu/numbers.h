// Tensors' types as the movement, reduction and normalisation kernels know them.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "graph/quantized.h"
#include "kernels/movement.h"

namespace slipstream::cpu {

// Nothing if those kernels have no arithmetic for the type.
inline std::optional<kernels::Number> number_of(DType type) {
  if (type == DType::f32) return kernels::Number::f32;
  if (type == DType::i8) return kernels::Number::i8;
  if (type == DType::u8 || type == DType::boolean) return kernels::Number::u8;
  if (type == DType::i16) return kernels::Number::i16;
  return std::nullopt;
}

// real = (stored - zero_point) x scale
struct Encoding {
  kernels::Number number;
  Index bytes;
  float scale = 1;
  float zero_point = 0;
};

// Whether the tensor is float, or quantised with one scale.
inline bool has_real_encoding(const Tensor& tensor) {
  return tensor.type == DType::f32 || (number_of(tensor.type) && is_quantized(tensor) && !tensor.quantization.varying);
}

inline Encoding number_encoding(const Tensor& tensor) {
  Encoding encoding{number_of(tensor.type).value(), byte_size(tensor.type)};
  if (is_quantized(tensor)) {
    encoding.scale = tensor.quantization.scale;
    encoding.zero_point = static_cast<float>(tensor.quantization.zero_point);
  }
  return encoding;
}

}  // namespace slipstream::cpu
