#include "graph/constant.h"

#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace slipstream {

ConstantPtr Constant::borrowing(const void* data, DType type, const Dims& shape) {
  if (reinterpret_cast<uintptr_t>(data) % byte_size(type) != 0) return copying(data, type, shape);
  return ConstantPtr(new Constant({data, type, shape}, type));
}

ConstantPtr Constant::owning(Buffer data, DType type, const Dims& shape) {
  std::shared_ptr<Constant> constant(new Constant({data.data(), type, shape}, type));
  constant->memory_ = std::move(data);
  return constant;
}

ConstantPtr Constant::copying(const void* data, DType type, const Dims& shape) {
  Buffer copy(byte_size(type, elements(shape)));
  if (copy.size() > 0) std::memcpy(copy.data(), data, copy.size());
  return owning(std::move(copy), type, shape);
}

ConstantPtr Constant::widening(ConstantPtr narrow, const Dims& shape, const Quantization& quantization) {
  if (narrow->type() == DType::f32) return narrow;
  std::shared_ptr<Constant> constant(new Constant({narrow->data(), narrow->type(), shape, quantization}, DType::f32));
  constant->narrow_ = std::move(narrow);
  return constant;
}

const void* Constant::data() const {
  if (!narrow_) return stored_.data;
  if (memory_.data() == nullptr) {
    Buffer wide(byte_size(DType::f32, count()));
    widen_to_float(stored_, 0, count(), wide.as<float>());
    memory_ = std::move(wide);
  }
  return memory_.data();
}

std::vector<Index> Constant::integers() const {
  std::vector<Index> values(count());
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = integer_at(stored_.data, type_, i);
  return values;
}

Index integer_at(const void* data, DType type, Index position) {
  switch (type) {
    case DType::i4:
      return ((static_cast<const uint8_t*>(data)[position / 2] >> (position % 2 * 4) & 15) ^ 8) - 8;
    case DType::i2:
      return ((static_cast<const uint8_t*>(data)[position / 4] >> (position % 4 * 2) & 3) ^ 2) - 2;
    case DType::i8:
      return static_cast<const int8_t*>(data)[position];
    case DType::u8:
    case DType::boolean:
      return static_cast<const uint8_t*>(data)[position];
    case DType::i16:
      return static_cast<const int16_t*>(data)[position];
    case DType::u16:
      return static_cast<const uint16_t*>(data)[position];
    case DType::i32:
      return static_cast<const int32_t*>(data)[position];
    case DType::u32:
      return static_cast<const uint32_t*>(data)[position];
    case DType::i64:
    case DType::u64:
      return static_cast<const int64_t*>(data)[position];
    default:
      fail("expected integers, not ", type);
  }
}

void widen_to_float(const Constant::Stored& stored, Index first, Index count, float* out) {
  if (stored.type == DType::f32) {
    std::copy_n(static_cast<const float*>(stored.data) + first, count, out);
    return;
  }
  if (stored.type == DType::f16) {
    std::transform(static_cast<const Half*>(stored.data) + first, static_cast<const Half*>(stored.data) + first + count,
                   out, to_float);
    return;
  }
  // Elements share a scale in runs, and the scales repeat after `groups` runs.
  const VaryingScales* varying = stored.quantization.varying.get();
  const Index groups = stored.quantization.scale_count();
  Index run = first + count;
  if (varying != nullptr) {
    run =
        varying->block_size > 0 ? varying->block_size : elements(stored.shape, varying->axis + 1, stored.shape.size());
  }
  for (Index position = first; position < first + count;) {
    const Index group = position / run % groups;
    const Index end = std::min(first + count, (position / run + 1) * run);
    const float scale = stored.quantization.scale_at(group);
    const int32_t zero_point = stored.quantization.zero_point_at(group);
    for (; position < end; ++position) {
      *out++ = scale * static_cast<float>(integer_at(stored.data, stored.type, position) - zero_point);
    }
  }
}

}  // namespace slipstream
