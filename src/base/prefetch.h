// Brings memory into the cache. The hints never fault.
#pragma once

#include <cstddef>

#include "base/buffer.h"

namespace slipstream {

inline void fetch_for_reading(const std::byte* from, Index bytes) {
  for (Index i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(from + i, 0, 2);
}

// For small pieces on many pages, which must be readable. After a pause, Zen 3 gains from loading them, not from hints.
inline void fetch_scattered(const std::byte* from, Index bytes) {
#ifdef __x86_64__
  const volatile std::byte* lines = from;
  for (Index i = 0; i < bytes - 1; i += kCacheLine) static_cast<void>(std::byte{lines[i]});
  static_cast<void>(std::byte{lines[bytes - 1]});
#else
  fetch_for_reading(from, bytes);
#endif
}

// Also takes the lines from other cores.
inline void fetch_for_writing(const std::byte* from, Index bytes) {
  for (Index i = 0; i < bytes; i += kCacheLine) {
#ifdef __x86_64__
    asm volatile("prefetchw (%0)" : : "r"(from + i));  // The builtin needs a flag. Processors without it pass over it.
#else
    __builtin_prefetch(from + i, 1);
#endif
  }
}

}  // namespace slipstream
