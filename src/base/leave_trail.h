// How a function gets into a CodeTrail (code_trail.h). Kernels include this, so it calls no inline function.
#pragma once

#include <cstddef>
#include <cstdint>

namespace slipstream {

namespace detail {
constexpr size_t kTrailSlots = 1024;
[[gnu::visibility("hidden")]] extern bool trail_is_recorded;
[[gnu::visibility("hidden")]] extern const std::byte* trail_slots[kTrailSlots];  // Each address picks one.
}  // namespace detail

// Call it at the start of a long function that many inferences run. Between recordings it costs one test.
[[gnu::always_inline]] inline void leave_trail() {
  if (__builtin_expect(!__atomic_load_n(&detail::trail_is_recorded, __ATOMIC_RELAXED), true)) return;
  const std::byte* here = nullptr;
#if defined(__x86_64__)
  asm volatile("lea 0(%%rip), %0" : "=r"(here));
#elif defined(__aarch64__)
  asm volatile("adr %0, ." : "=r"(here));
#endif
  const size_t slot = reinterpret_cast<uintptr_t>(here) / 16 % detail::kTrailSlots;
  __atomic_store_n(&detail::trail_slots[slot], here, __ATOMIC_RELAXED);
}

}  // namespace slipstream
