// Which tensors hold real numbers as integers.
#pragma once

#include "graph/graph.h"

namespace slipstream {

inline bool is_narrow_integer(DType type) {
  return is_packed(type) || type == DType::i8 || type == DType::u8 || type == DType::i16;
}

// Arithmetic ignores a scale on any other type, as LiteRT does. Only Convert reads one on int32.
inline bool is_quantized(const Tensor& tensor) { return is_narrow_integer(tensor.type) && tensor.quantization; }

}  // namespace slipstream
