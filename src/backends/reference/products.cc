#include "backends/reference/products.h"

#include <algorithm>
#include <cmath>

#include "backends/reference/fixed_point.h"

namespace slipstream::reference {
namespace {

Reals centered(const Array& array) {
  Reals values = read_stored(array);
  const int32_t zero_point = array.quantization.zero_point_at(0);  // Only a tensor with one scale has one.
  for (double& value : values) value -= zero_point;
  return values;
}

void round_run(double* values, Index count, bool asymmetric) {
  double low = 0, high = 0;
  for (Index i = 0; i < count; ++i) {
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  if (low == high) return;
  const double range = std::max(-low, high);
  const double exact_scale = asymmetric ? (high - low) / 255 : range / 127;
  const auto scale = static_cast<float>(exact_scale);
  // In float and by the inverse, as LiteRT does it: a value on the other side of a tie moves by a whole step.
  const float inverse = asymmetric ? 1 / scale : 127 / static_cast<float>(range);
  const auto zero = static_cast<float>(asymmetric ? std::round(-128 - low / exact_scale) : 0);
  for (Index i = 0; i < count; ++i) {
    const double stored = clamp(std::round(zero + static_cast<float>(values[i]) * inverse), {-128, 127});
    values[i] = (stored - zero) * scale;
  }
}

}  // namespace

Factors read_factors(const Operands& o) {
  if (is_quantized(o.in(0))) return {centered(o.in(0)), centered(o.in(1))};
  return {read_reals(o.in(0)), read_reals(o.in(1))};
}

bool is_dynamic_range(const Operands& o) { return is_floating(o.in(0).type) && is_quantized(o.in(1)); }

void round_dynamically(Reals& values, Index run, bool asymmetric) {
  for (Index first = 0; first < std::ssize(values); first += run) round_run(&values[first], run, asymmetric);
}

void finish_product(Reals sums, const ops::Clamp& activation, const Operands& o) {
  const Array& y = o.out();
  const Index channels = y.shape.back();
  const Reals bias = o.has(2) ? read_stored(o.in(2)) : Reals(channels);
  for (Index i = 0; i < std::ssize(sums); ++i) sums[i] += bias[i % channels];
  if (!is_quantized(y)) {
    for (double& sum : sums) sum = clamp(sum, activation);
    return write_stored(y, sums);
  }
  const float scale = y.quantization.scale;
  const ops::Clamp bounds = {std::round(activation.min / scale), std::round(activation.max / scale)};
  std::vector<float> multipliers(channels);
  for (Index c = 0; c < channels; ++c) {
    const double multiplier = double{o.in(0).quantization.scale} * o.in(1).quantization.scale_at(c) / scale;
    multipliers[c] = static_cast<float>(std::min(multiplier, 0x1p64));  // Finite, so that a sum of 0 stays 0.
  }
  const bool fixed_point = o.rounding == Rounding::fixed_point && is_quantized_byte(o.in()) && is_quantized_byte(y);
  for (Index i = 0; i < std::ssize(sums); ++i) {
    const float steps = fixed_point
                            ? static_cast<float>(fixed::rescale(static_cast<Index>(sums[i]),
                                                                fixed_point_factor(o.in(0), o.in(1), y, i % channels)))
                            : static_cast<float>(sums[i]) * multipliers[i % channels];
    sums[i] = clamp(std::nearbyint(steps), bounds) + y.quantization.zero_point;
  }
  write_stored(y, sums);
}

Reals transposed(const Reals& values, const Dims& shape, const Dims& permutation) {
  return pick(values, strided_offsets(permuted(shape, permutation), permuted(dense_strides(shape), permutation)));
}

void add_vector_times_matrix(double* sums, Index columns, const double* x, Index depth, const double* matrix,
                             Index row_stride) {
  Index i = 0;
  for (; i + 4 <= depth; i += 4) {  // Four rows at a time only to be quicker.
    const double *a = matrix + i * row_stride, *b = a + row_stride, *c = b + row_stride, *d = c + row_stride;
    const double xa = x[i], xb = x[i + 1], xc = x[i + 2], xd = x[i + 3];
    for (Index j = 0; j < columns; ++j) sums[j] += xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j];
  }
  for (; i < depth; ++i) {
    const double factor = x[i];
    for (Index j = 0; j < columns; ++j) sums[j] += factor * matrix[i * row_stride + j];
  }
}

void add_products(double* sums, const double* a, const double* b, Index count) {
  for (Index i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace slipstream::reference
