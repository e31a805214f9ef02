#pragma once

#include <cstdint>

namespace slipstream {

// While it lives, this thread rounds to nearest and traps nothing. The caller's mode is then restored.
template <bool kFlushesSubnormals>
class FloatMode {
 public:
  FloatMode() : saved_(read()) { write(kMode); }
  ~FloatMode() { write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  // MXCSR. The sticky flags are set in advance, because raising one for the first time is slow.
  static constexpr uint64_t kMode = kFlushesSubnormals ? 0x9FFF : 0x1FBF;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kMode = kFlushesSubnormals ? uint64_t{1} << 24 : 0;  // FPCR.FZ
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  uint64_t saved_;
};

// Subnormal numbers count as zero, since they cost over a hundred cycles each on many processors. XNNPACK does the
// same.
using KernelFloatMode = FloatMode<true>;
// For all other work, such as deriving multipliers from scales.
using PlainFloatMode = FloatMode<false>;

}  // namespace slipstream
