// Hints that bring memory into the cache. They never fault.
#pragma once

#include <cstddef>

#include "base/buffer.h"

namespace slipstream {

inline void fetch_for_reading(const std::byte* from, Index bytes) {
  for (Index i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(from + i, 0, 2);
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
