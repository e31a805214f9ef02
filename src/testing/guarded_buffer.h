#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/index.h"

namespace slipstream::testing {

// Memory that ends at an unmapped page, so that one byte of overrun faults. It starts full of NaNs.
inline std::shared_ptr<std::byte> guarded_buffer(Index bytes) {
  const Index page = sysconf(_SC_PAGESIZE), usable = round_up(bytes, page);
  void* mapped = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapped != MAP_FAILED, "cannot map ", bytes, " bytes");
  std::byte* first = static_cast<std::byte*>(mapped) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  std::memset(first, 0xFF, usable);
  return {first + usable - bytes, [=](std::byte*) { munmap(mapped, usable + 2 * page); }};
}

}  // namespace slipstream::testing
