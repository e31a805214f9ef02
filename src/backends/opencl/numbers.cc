#include "backends/opencl/numbers.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/half.h"
#include "graph/quantized.h"

namespace slipstream::opencl {

Storage storage_of(DType type) {
  switch (type) {
    case DType::f32:
      return F32;
    case DType::i2:
    case DType::i4:
    case DType::i8:
      return I8;
    case DType::u8:
    case DType::boolean:
      return U8;
    default:
      fail("it has no kernel for ", type);
  }
}

float scale_of(const Tensor& tensor) { return is_quantized(tensor) ? tensor.quantization.scale : 1; }
int32_t zero_of(const Tensor& tensor) { return is_quantized(tensor) ? tensor.quantization.zero_point_at(0) : 0; }

ops::Clamp bounds_of(const Tensor& tensor, ops::Clamp activation) {
  if (!is_quantized(tensor)) return activation;
  const IntegerRange range = integer_range(tensor.type);
  const auto steps = [&](float real) {
    return std::clamp(std::round(real / scale_of(tensor)), static_cast<float>(range.min - zero_of(tensor)),
                      static_cast<float>(range.max - zero_of(tensor)));
  };
  return {steps(activation.min), steps(activation.max)};
}

const void* elements_as(const Tensor& constant, Storage storage, Buffer& spare) {
  Constant::Stored stored = constant.constant->stored();
  if (constant.type != DType::f32) stored = {stored.data, constant.type, constant.shape, constant.quantization};
  const Index count = constant.count();
  const bool is_ready = storage == F32   ? stored.type == DType::f32
                        : storage == F16 ? stored.type == DType::f16
                                         : !is_packed(stored.type);
  if (is_ready || count == 0) return stored.data;

  spare = Buffer(count * width_of(storage));
  if (storage == F32) {
    widen_to_float(stored, 0, count, spare.as<float>());
  } else if (storage == F16) {
    constexpr Index kRun = 1024;
    float wide[kRun];
    for (Index first = 0; first < count; first += kRun) {
      const Index run = std::min(kRun, count - first);
      widen_to_float(stored, first, run, wide);
      std::transform(wide, wide + run, spare.as<Half>() + first, to_half);
    }
  } else {
    for (Index i = 0; i < count; ++i)
      spare.as<int8_t>()[i] = static_cast<int8_t>(integer_at(stored.data, stored.type, i));
  }
  return spare.data();
}

Multiplier multiplier_of(double factor) {
  int exponent = 0;
  Index mantissa = std::llround(std::ldexp(std::frexp(std::min(factor, 0x1p29), &exponent), 31));
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<int32_t>(mantissa), exponent};
}

}  // namespace slipstream::opencl
