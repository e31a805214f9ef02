// The elementwise operators whose 8-bit results depend on Rounding::fixed_point.
#include <algorithm>
#include <cmath>

#include "backends/reference/fixed_point.h"
#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

Integers centred(const Operands& o, size_t input) {
  Integers values = broadcast_to(read_integers(o.in(input)), o.in(input).shape, o.out().shape);
  for (Index& value : values) value -= o.in(input).quantization.zero_point;
  return values;
}

void write_centred(const Array& y, Integers values, ops::Clamp activation = {}) {
  const auto stored = [&](double steps) {
    const IntegerRange range = integer_range(y.type);
    return static_cast<Index>(
        std::clamp(steps + y.quantization.zero_point, static_cast<double>(range.min), static_cast<double>(range.max)));
  };
  const Index low = stored(std::round(activation.min / y.quantization.scale));
  const Index high = stored(std::round(activation.max / y.quantization.scale));
  for (Index& value : values) value = std::clamp(value + y.quantization.zero_point, low, high);
  write_integers(y, values);
}

void combine(const ops::Binary& op, const Operands& o) {
  Integers a = centred(o, 0);
  const Integers b = centred(o, 1);
  const float scale_a = o.in(0).quantization.scale, scale_b = o.in(1).quantization.scale;
  const float scale_y = o.out().quantization.scale;
  // Sums are formed in units 2^20 times finer than twice the larger scale.
  constexpr Index kFiner = 1 << 20;
  const double common = 2.0 * std::max(scale_a, scale_b);
  for (size_t i = 0; i < a.size(); ++i) {
    if (op.kind == ops::Binary::mul) {
      a[i] = fixed::rescale(a[i] * b[i], scale_a * scale_b / scale_y);
      continue;
    }
    const Index first = fixed::rescale(a[i] * kFiner, scale_a / common);
    const Index second = fixed::rescale(b[i] * kFiner, scale_b / common);
    a[i] = fixed::rescale(op.kind == ops::Binary::add ? first + second : first - second, common / kFiner / scale_y);
  }
  write_centred(o.out(), std::move(a), op.activation);
}

// A factor as a Q0 number and a power of two.
std::pair<Index, int> split(float factor) {
  int exponent = 0;
  const Index mantissa = std::llround(std::ldexp(std::frexp(factor, &exponent), 15));
  return {std::min(mantissa, fixed::kOne), std::clamp(exponent, -30, 16)};
}

// x times a gate, which goes from 0 at -3 to 1 at 3. Both are 16-bit numbers.
void hard_swish(const Operands& o) {
  const float fine_scale = o.in().quantization.scale / 128;
  const auto [to_output, output_exponent] = split(fine_scale / o.out().quantization.scale);
  const auto [to_gate, gate_exponent] = split(fine_scale / (3.0F / 32768));
  Integers values = centred(o, 0);
  for (Index& value : values) {
    const Index fine = value * 128;
    Index gate = fixed::multiply(fixed::saturate16(fine * (Index{1} << std::max(gate_exponent - 1, 0))), to_gate);
    gate = gate_exponent > 0 ? fixed::saturate16(2 * gate) : fixed::shift_right(gate, -gate_exponent);
    const Index gated = (gate + 32768) / 2 * fixed::multiply(fine, to_output) / 32768;
    value = output_exponent > 0 ? gated * (Index{1} << output_exponent) : fixed::shift_right(gated, -output_exponent);
  }
  write_centred(o.out(), std::move(values));
}

}  // namespace

bool run_in_fixed_point(const Op& op, const Operands& o) {
  if (o.inputs.empty() || !std::all_of(o.inputs.begin(), o.inputs.end(), is_quantized_byte) ||
      !is_quantized_byte(o.out()) || o.in().quantization.varying || o.out().quantization.varying) {
    return false;
  }
  const auto* binary = std::get_if<ops::Binary>(&op);
  const auto* unary = std::get_if<ops::Unary>(&op);
  if (binary != nullptr && binary->kind <= ops::Binary::mul) {
    combine(*binary, o);
  } else if (unary != nullptr && unary->kind == ops::Unary::hard_swish) {
    hard_swish(o);
  } else if (std::holds_alternative<ops::Convert>(op)) {
    Integers values = centred(o, 0);
    for (Index& value : values)
      value = fixed::rescale(value, double{o.in().quantization.scale} / o.out().quantization.scale);
    write_centred(o.out(), std::move(values));
  } else {
    return false;
  }
  return true;
}

}  // namespace slipstream::reference
