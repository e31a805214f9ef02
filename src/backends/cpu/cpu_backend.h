#pragma once

#include <memory>
#include <optional>

#include "base/cpu.h"
#include "runtime/backend.h"

namespace slipstream {

struct CpuOptions {
  std::optional<Isa> isa_cap = {};
  bool half_weights = false;                   // Stores float32 weights as float16.
  bool fast_math = false;                      // Allows float products to run in shorts.
  bool crosses_products = has_spare_adders();  // See kernels/crossing.h.
};

// CpuAcc: fused, packed and vectorised kernels on the thread pool.
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace slipstream
