// Tensors as CpuRef's kernels see them. A kernel reads whole operands as doubles or 64-bit integers, computes and
// writes the result back, so that one piece of code serves every type.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/quantized.h"

namespace slipstream::reference {

using Reals = std::vector<double>;
using Integers = std::vector<Index>;

// A tensor with its memory, during one call.
struct Array : Tensor {
  std::byte* data = nullptr;
  bool present = false;  // False for an absent optional operand.

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  Index width() const { return byte_size(type); }
  // Integers or bools that stand for themselves.
  bool is_exact() const { return !is_floating(type) && type != DType::complex64 && !is_quantized(*this); }
};

// The stored numbers, whatever the quantisation. Of complex numbers, the real parts.
Reals read_stored(const Array& array);
Integers read_integers(const Array& array);

// The numbers that the elements stand for. `dequantize` also applies an int32 tensor's scale.
Reals read_reals(const Array& array);
Reals dequantize(const Array& array);

// Floats are rounded; integers are cut towards zero and saturate.
void write_stored(const Array& array, const Reals& values);
// Wraps around, as C does.
void write_integers(const Array& array, const Integers& values);
// Quantised values are rounded to nearest, ties to even, and saturate. NaN becomes the zero point.
void write_reals(const Array& array, const Reals& values);
void quantize(const Array& array, const Reals& values);

// Lets NaN through.
double clamp(double value, const ops::Clamp& bounds);

// For each element of a row-major array of `shape`: first + the sum of its coordinates times `strides`.
Integers strided_offsets(const Dims& shape, const Dims& strides, Index first = 0);

template <class T>
std::vector<T> pick(const std::vector<T>& values, const Integers& offsets) {
  std::vector<T> result(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) result[i] = values[offsets[i]];
  return result;
}

template <class T>
std::vector<T> broadcast_to(std::vector<T> values, const Dims& shape, const Dims& to) {
  if (shape == to) return values;
  return pick(values, strided_offsets(to, broadcast_strides(shape, to)));
}

// Fills `to` with runs of `run` elements, which start at the given element offsets of `from`. A negative offset leaves
// its run as it is.
void copy_runs(const Array& from, const Integers& offsets, Index run, const Array& to);

}  // namespace slipstream::reference
