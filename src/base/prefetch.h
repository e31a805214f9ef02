// Brings memory into the cache. The hints never fault.
#pragma once

#include <cstddef>
#include <span>

#include "base/buffer.h"

namespace slipstream {

inline void fetch_for_reading(const std::byte* from, Index bytes) {
  for (Index i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(from + i, 0, 2);
}

using ByteSpan = std::span<const std::byte>;

// For small regions on many pages, which must be readable and not empty. After a pause, a Zen 3 gains from loads and
// not from hints, so each region gets a load first.
inline void fetch_scattered(std::span<const ByteSpan> regions) {
  for (const ByteSpan region : regions)
    static_cast<void>(std::byte{*static_cast<const volatile std::byte*>(region.data())});
  for (const ByteSpan region : regions) {
    fetch_for_reading(region.data(), std::ssize(region));
    __builtin_prefetch(&region.back(), 0, 2);
  }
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
