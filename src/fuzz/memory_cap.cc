// Containers allocate through operator new, and a large Buffer through mmap, which the linker sends here.
#include "fuzz/memory_cap.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace {

std::atomic<bool> is_capped = false;

bool is_past_cap(size_t bytes) { return bytes > (size_t{10} << 20) && is_capped; }

}  // namespace

slipstream::fuzz::MemoryCap::MemoryCap() { is_capped = true; }
slipstream::fuzz::MemoryCap::~MemoryCap() { is_capped = false; }

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return is_past_cap(bytes) ? nullptr : std::malloc(bytes > 0 ? bytes : 1);
}

void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

extern "C" void* __real_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset);

extern "C" void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (!is_past_cap(bytes)) return __real_mmap(address, bytes, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}
