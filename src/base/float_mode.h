#pragma once

#include <cstdint>

namespace slipstream {

// While it lives, this thread rounds to nearest, traps nothing and treats subnormal numbers as zero, since these cost
// over a hundred cycles each on many processors. XNNPACK does the same. The caller's mode is then restored.
class KernelFloatMode {
 public:
  KernelFloatMode() : saved_(read()) { write(kMode); }
  ~KernelFloatMode() { write(saved_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  // MXCSR. The sticky flags are set in advance, because raising one for the first time is slow.
  static constexpr uint64_t kMode = 0x9FFF;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kMode = uint64_t{1} << 24;  // FPCR.FZ
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  uint64_t saved_;
};

}  // namespace slipstream
