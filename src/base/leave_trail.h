// How a function gets into a CodeTrail (code_trail.h). Kernels include this, so all of it is always inlined.
#pragma once

#include <cstddef>
#include <cstdint>

namespace slipstream {

namespace detail {
constexpr size_t kTrailSlots = 1024;
[[gnu::visibility("hidden")]] extern bool trail_is_recorded;
[[gnu::visibility("hidden")]] extern const std::byte* trail_slots[2][kTrailSlots];  // Each address picks one.

[[gnu::always_inline]] inline void note_in_trail(int depth, const std::byte* code) {
  __atomic_store_n(&trail_slots[depth][reinterpret_cast<uintptr_t>(code) / 16 % kTrailSlots], code, __ATOMIC_RELAXED);
}
}  // namespace detail

// Call it at the start of a long function that many inferences run, to add that and its caller. Between recordings it
// costs one test.
[[gnu::always_inline]] inline void leave_trail() {
  if (__builtin_expect(!__atomic_load_n(&detail::trail_is_recorded, __ATOMIC_RELAXED), true)) return;
  const std::byte* here = nullptr;
#if defined(__x86_64__)
  asm volatile("lea 0(%%rip), %0" : "=r"(here));
#elif defined(__aarch64__)
  asm volatile("adr %0, ." : "=r"(here));
#endif
  detail::note_in_trail(0, here);
  detail::note_in_trail(1, static_cast<const std::byte*>(__builtin_return_address(0)));
}

}  // namespace slipstream
