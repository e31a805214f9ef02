// How the kernels see a tensor's numbers.
#pragma once

#include "graph/graph.h"
#include "kernels/convert.h"
#include "kernels/multiplier.h"

namespace slipstream::cpu {

using kernels::multiplier_for;
using kernels::Storage;

// A quantised value is "centred" once its zero point is taken off. A format stores centred + zero; between fused
// layers that may be in a wider type than the tensor's own, with `zero` 0.
struct Format {
  Storage storage = Storage::f32;
  int32_t zero = 0;

  friend bool operator==(const Format&, const Format&) = default;
};

// Whether it has one scale, and is int8, uint8, or int16 around 0.
bool is_affine(const Tensor& tensor);
inline bool is_byte_affine(const Tensor& tensor) { return is_affine(tensor) && byte_size(tensor.type) == 1; }
inline bool is_float_or_affine(const Tensor& tensor) { return tensor.type == DType::f32 || is_affine(tensor); }

// Whether a float holds each stored value of the type, and the resizing and reducing kernels read it.
inline bool fits_float(DType type) {
  return type == DType::f32 || type == DType::i8 || type == DType::u8 || type == DType::i16 || type == DType::boolean;
}

// Throws for a type that no kernel reads. Bool counts as u8.
Storage storage_of(DType type);
Format format_of(const Tensor& tensor);
kernels::Encoding encoding_of(const Tensor& tensor);
// The zero point that an 8-bit tensor has when it is stored as uint8.
inline int32_t unsigned_zero_of(const Tensor& tensor) {
  return tensor.quantization.zero_point + (tensor.type == DType::i8 ? 128 : 0);
}

// As widen_to_float, with vectors for float16.
void read_reals(const kernels::ConvertKernels& convert, const Constant::Stored& stored, Index first, Index count,
                float* to);

// Tensors that share a constant may differ in quantisation, so the layout of packed weights includes this.
uint64_t fingerprint(const Quantization& quantization);

// What the tensor can hold under an activation: real numbers if it is float, else centred ones.
kernels::Bounds bounds_of(const Tensor& tensor, ops::Clamp activation = {});

}  // namespace slipstream::cpu
