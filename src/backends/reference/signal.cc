#include <algorithm>
#include <complex>
#include <numbers>

#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

using Signal = std::vector<std::complex<double>>;

// The transform of a power of two of values, from those of its even and its odd ones.
Signal transform(const Signal& values) {
  const size_t half = values.size() / 2;
  if (half == 0) return values;
  Signal even(half), odd(half), result(values.size());
  for (size_t i = 0; i < half; ++i) {
    even[i] = values[2 * i];
    odd[i] = values[2 * i + 1];
  }
  even = transform(even);
  odd = transform(odd);
  for (size_t k = 0; k < half; ++k) {
    const auto turned =
        odd[k] * std::polar(1.0, -std::numbers::pi * static_cast<double>(k) / static_cast<double>(half));
    result[k] = even[k] + turned;
    result[k + half] = even[k] - turned;
  }
  return result;
}

void run(const ops::RealFft& op, const Operands& o) {
  const Dims& shape = o.in().shape;
  const Index rows = shape[shape.size() - 2], columns = shape.back(), bins = o.out().shape.back();
  for (Index plane = 0; plane < elements(shape, 0, shape.size() - 2); ++plane) {
    std::vector<Signal> by_row(op.height, Signal(op.width));
    for (Index row = 0; row < std::min(rows, op.height); ++row) {
      std::copy_n(o.in().as<float>() + (plane * rows + row) * columns, std::min(columns, op.width),
                  by_row[row].begin());
      by_row[row] = transform(by_row[row]);
    }
    for (Index bin = 0; bin < bins; ++bin) {
      Signal column(op.height);
      for (Index row = 0; row < op.height; ++row) column[row] = by_row[row][bin];
      column = transform(column);
      for (Index row = 0; row < op.height; ++row) {
        o.out().as<std::complex<float>>()[(plane * op.height + row) * bins + bin] = std::complex<float>(column[row]);
      }
    }
  }
}

void run(const ops::Hadamard& op, const Operands& o) {
  Reals values = read_reals(o.in());
  for (Index bit = 1; bit < op.size; bit *= 2) {
    for (Index i = 0; i < std::ssize(values); ++i) {
      if ((i & bit) != 0) continue;
      const double difference = values[i] - values[i + bit];
      values[i] += values[i + bit];
      values[i + bit] = difference;
    }
  }
  for (double& value : values) value *= op.scale;
  write_stored(o.out(), values);
}

constexpr Kernel kSignalKernels[] = {kernel<ops::RealFft, run>("real_fft"), kernel<ops::Hadamard, run>("hadamard")};

}  // namespace

std::span<const Kernel> signal_kernels() { return kSignalKernels; }

}  // namespace slipstream::reference
