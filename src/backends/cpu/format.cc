#include "backends/cpu/format.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/half.h"

namespace slipstream::cpu {

bool is_affine(const Tensor& tensor) {
  const Quantization& quantization = tensor.quantization;
  if (!quantization || quantization.varying) return false;
  if (tensor.type == DType::i16) return quantization.zero_point == 0;
  if (tensor.type != DType::i8 && tensor.type != DType::u8) return false;
  const IntegerRange range = integer_range(tensor.type);
  return quantization.zero_point >= range.min && quantization.zero_point <= range.max;
}

Storage storage_of(DType type) {
  switch (type) {
    case DType::f32:
      return Storage::f32;
    case DType::f16:
      return Storage::f16;
    case DType::i32:
      return Storage::i32;
    case DType::i16:
      return Storage::i16;
    case DType::i8:
      return Storage::i8;
    case DType::u8:
    case DType::boolean:
      return Storage::u8;
    default:
      fail("it has no kernel for ", type);
  }
}

Format format_of(const Tensor& tensor) {
  return {storage_of(tensor.type), is_affine(tensor) ? tensor.quantization.zero_point : 0};
}

kernels::Encoding encoding_of(const Tensor& tensor) {
  const Format format = format_of(tensor);
  return {format.storage, is_affine(tensor) ? tensor.quantization.scale : 1, format.zero};
}

void read_reals(const kernels::ConvertKernels& convert, const Constant::Stored& stored, Index first, Index count,
                float* to) {
  if (stored.type != DType::f16) return widen_to_float(stored, first, count, to);
  convert.decode(static_cast<const Half*>(stored.data) + first, 0, {Storage::f16}, 1, count, to);
}

uint64_t fingerprint(const Quantization& quantization) {
  uint64_t hash = 0;
  for (Index i = 0, count = quantization.scale_count(); i < count; ++i) {
    hash = (hash ^ std::bit_cast<uint32_t>(quantization.scale_at(i))) * 0x100000001B3 + quantization.zero_point_at(i);
  }
  return hash;
}

kernels::Bounds bounds_of(const Tensor& tensor, ops::Clamp activation) {
  if (is_floating(tensor.type)) return {activation.min, activation.max};
  const kernels::Encoding encoding = encoding_of(tensor);
  const IntegerRange range = integer_range(tensor.type);
  const auto centred = [&](float real) {
    return std::clamp(std::round(real / encoding.scale), static_cast<float>(range.min - encoding.zero),
                      static_cast<float>(range.max - encoding.zero));
  };
  return {centred(activation.min), centred(activation.max)};
}

}  // namespace slipstream::cpu
