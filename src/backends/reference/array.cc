#include "backends/reference/array.h"

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace slipstream::reference {
namespace {

// Which of the tensor's scales each element has.
class ScalePlaces {
 public:
  explicit ScalePlaces(const Array& array) {
    const VaryingScales* varying = array.quantization.varying.get();
    if (varying == nullptr) return;
    count_ = varying->count();
    run_ = varying->block_size > 0 ? varying->block_size : elements(array.shape, varying->axis + 1, array.shape.size());
  }
  Index operator()(Index element) const { return count_ == 1 ? 0 : element / run_ % count_; }

 private:
  Index run_ = 1, count_ = 1;
};

Index saturate(double value, const IntegerRange& range) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(range.min)) return range.min;
  return value >= static_cast<double>(range.max) ? range.max : static_cast<Index>(value);
}

template <class T>
void narrow(const Integers& values, const Array& array) {
  std::transform(values.begin(), values.end(), array.as<T>(), [](Index value) { return static_cast<T>(value); });
}

void pack(const Integers& values, const Array& array) {
  const int bits = bit_width(array.type);
  std::fill_n(array.as<uint8_t>(), byte_size(array.type, std::ssize(values)), 0);
  for (Index i = 0; i < std::ssize(values); ++i)
    array.as<uint8_t>()[i * bits / 8] |= static_cast<uint8_t>((values[i] & ((1 << bits) - 1)) << (i * bits % 8));
}

}  // namespace

Integers read_integers(const Array& array) {
  Integers values(array.count());
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = integer_at(array.data, array.type, i);
  return values;
}

Reals read_stored(const Array& array) {
  const Index count = array.count();
  if (array.type == DType::f32) return {array.as<float>(), array.as<float>() + count};
  if (array.type == DType::f64) return {array.as<double>(), array.as<double>() + count};
  Reals values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = array.type == DType::f16         ? to_float(array.as<Half>()[i])
                : array.type == DType::complex64 ? array.as<float>()[2 * i]
                                                 : static_cast<double>(integer_at(array.data, array.type, i));
  }
  return values;
}

Reals dequantize(const Array& array) {
  Reals values = read_stored(array);
  if (is_floating(array.type) || !array.quantization) return values;
  const ScalePlaces place(array);
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = (values[i] - array.quantization.zero_point_at(place(i))) * array.quantization.scale_at(place(i));
  }
  return values;
}

Reals read_reals(const Array& array) { return is_quantized(array) ? dequantize(array) : read_stored(array); }

void write_integers(const Array& array, const Integers& values) {
  if (is_floating(array.type) || array.type == DType::complex64) {
    return write_stored(array, Reals(values.begin(), values.end()));
  }
  if (array.type == DType::boolean) return narrow<bool>(values, array);
  switch (bit_width(array.type)) {
    case 2:
    case 4:
      return pack(values, array);
    case 8:
      return narrow<uint8_t>(values, array);
    case 16:
      return narrow<uint16_t>(values, array);
    case 32:
      return narrow<uint32_t>(values, array);
    default:
      return narrow<Index>(values, array);
  }
}

void write_stored(const Array& array, const Reals& values) {
  const Index count = std::ssize(values);
  switch (array.type) {
    case DType::f32:
      std::copy(values.begin(), values.end(), array.as<float>());
      return;
    case DType::f64:
      std::copy(values.begin(), values.end(), array.as<double>());
      return;
    case DType::f16:
      for (Index i = 0; i < count; ++i) array.as<Half>()[i] = to_half(static_cast<float>(values[i]));
      return;
    case DType::complex64:
      for (Index i = 0; i < 2 * count; ++i) array.as<float>()[i] = i % 2 == 0 ? static_cast<float>(values[i / 2]) : 0;
      return;
    case DType::boolean:
      for (Index i = 0; i < count; ++i) array.as<bool>()[i] = values[i] != 0;
      return;
    default:
      const IntegerRange range = integer_range(array.type);
      Integers integers(count);
      for (Index i = 0; i < count; ++i) integers[i] = saturate(values[i], range);
      write_integers(array, integers);
  }
}

void quantize(const Array& array, const Reals& values) {
  if (is_floating(array.type) || !array.quantization) return write_stored(array, values);
  const ScalePlaces place(array);
  Reals stored(values.size());
  for (Index i = 0; i < std::ssize(values); ++i) {
    const double steps = std::nearbyint(values[i] / array.quantization.scale_at(place(i)));
    stored[i] = (std::isnan(steps) ? 0 : steps) + array.quantization.zero_point_at(place(i));
  }
  write_stored(array, stored);
}

void write_reals(const Array& array, const Reals& values) {
  if (is_quantized(array)) return quantize(array, values);
  write_stored(array, values);
}

double clamp(double value, const ops::Clamp& bounds) {
  if (value < bounds.min) return bounds.min;
  return value > bounds.max ? bounds.max : value;
}

Integers strided_offsets(const Dims& shape, const Dims& strides, Index first) {
  Integers offsets(elements(shape));
  if (offsets.empty()) return offsets;
  // Each axis, from the last, repeats what the later ones made.
  offsets[0] = first;
  Index done = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const Index end = done * shape[axis];
    const Index stride = strides[axis];
    for (Index i = done; i < end; ++i) offsets[i] = offsets[i - done] + stride;
    done = end;
  }
  return offsets;
}

void copy_runs(const Array& from, const Integers& offsets, Index run, const Array& to) {
  if (is_packed(from.type)) {
    const Integers source = read_integers(from);
    Integers result = read_integers(to);
    for (Index i = 0; i < std::ssize(offsets); ++i) {
      if (offsets[i] >= 0) std::copy_n(source.begin() + offsets[i], run, result.begin() + i * run);
    }
    return write_integers(to, result);
  }
  const Index width = from.width();
  if (run == 0) return;
  for (Index i = 0; i < std::ssize(offsets); ++i) {
    if (offsets[i] >= 0) std::memcpy(to.data + i * run * width, from.data + offsets[i] * width, run * width);
  }
}

}  // namespace slipstream::reference
