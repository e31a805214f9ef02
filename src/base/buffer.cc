#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/error.h"

namespace slipstream {
namespace {

constexpr Index kHugePage = Index{2} << 20;
constexpr std::align_val_t kAlignment{kCacheLine};

// Not an Error, which would blame the model: with more memory, the same call works.
class MappingRefused : public std::bad_alloc {
 public:
  explicit MappingRefused(Index bytes) {
    std::snprintf(message_, sizeof message_, "out of memory: cannot allocate %lld bytes",
                  static_cast<long long>(bytes));
  }
  const char* what() const noexcept override { return message_; }

 private:
  char message_[64];
};

Index whole_pages(Index bytes) { return round_up(bytes, sysconf(_SC_PAGESIZE)); }

// Maps more than is needed and trims it, so that the start falls on a huge page.
std::byte* map_huge(Index bytes) {
  const Index kept = whole_pages(bytes);
  void* mapped = mmap(nullptr, kept + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw MappingRefused(bytes);
  const auto address = static_cast<Index>(reinterpret_cast<uintptr_t>(mapped));
  const Index head = round_up(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(start + kept, kHugePage - head);
  madvise(start, kept, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Buffer::Buffer(Index bytes) {
  require(bytes >= 0 && bytes < (Index{1} << 47), "cannot allocate ", bytes, " bytes");
  std::byte* memory = bytes >= kHugePage ? map_huge(bytes) : static_cast<std::byte*>(operator new(bytes, kAlignment));
  memory_ = {memory, Release{bytes}};
}

Buffer Buffer::zeroed(Index bytes) {
  Buffer buffer(bytes);
  if (bytes < kHugePage) std::memset(buffer.data(), 0, bytes);  // Fresh mappings are zero already.
  return buffer;
}

void Buffer::Release::operator()(std::byte* memory) const {
  if (bytes >= kHugePage) {
    munmap(memory, whole_pages(bytes));
  } else {
    operator delete(memory, kAlignment);
  }
}

}  // namespace slipstream
