// What the operator families share: a kernel's operands, and the table row that names it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backends/reference/array.h"
#include "base/error.h"
#include "graph/op_index.h"
#include "graph/rounding.h"

namespace slipstream::reference {

// A state tensor is among the inputs, and may be written.
struct Operands {
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  Rounding rounding = Rounding::float32;

  bool has(size_t input) const { return input < inputs.size() && inputs[input].present; }
  const Array& in(size_t position = 0) const { return inputs[position]; }
  const Array& out(size_t position = 0) const { return outputs[position]; }
};

struct Kernel {
  size_t op_index;
  std::string_view name;
  void (*run)(const Op&, const Operands&);
};

template <class T, void (*kRun)(const T&, const Operands&)>
constexpr Kernel kernel(std::string_view name) {
  return {kOpIndex<T>, name, [](const Op& op, const Operands& operands) { kRun(*std::get_if<T>(&op), operands); }};
}

// Runs an elementwise operator with Rounding::fixed_point, unless that changes nothing for it.
bool run_in_fixed_point(const Op& op, const Operands& o);

// One file each; reference_backend.cc lists them.
std::span<const Kernel> elementwise_kernels();
std::span<const Kernel> convolution_kernels();
std::span<const Kernel> pooling_kernels();
std::span<const Kernel> movement_kernels();
std::span<const Kernel> gather_kernels();
std::span<const Kernel> reduction_kernels();
std::span<const Kernel> recurrent_kernels();
std::span<const Kernel> signal_kernels();
std::span<const Kernel> detection_kernels();
std::span<const Kernel> scatter_kernels();

}  // namespace slipstream::reference
