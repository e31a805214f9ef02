#include "base/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace slipstream {

// Lines read "begin-end permissions ...". One that does not fit the buffer ends in a path, which must not be taken
// for the start of another. A whole Python process takes a millisecond to list, but the order is by address, and a
// model that has just been mapped comes early.
void FilePages::read_mappings_past(uintptr_t address) {
  if (listed_until_ == 0) listing_.reset(std::fopen("/proc/self/maps", "re"));
  while (listed_until_ <= address) {
    char line[256], more[256];
    if (!listing_ || std::fgets(line, sizeof line, listing_.get()) == nullptr) {
      listed_until_ = UINTPTR_MAX;
      return;
    }
    for (const char* part = line; part != nullptr && std::strchr(part, '\n') == nullptr;) {
      part = std::fgets(more, sizeof more, listing_.get());
    }
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(line, &rest, 16);
    if (*rest != '-') continue;
    listed_until_ = std::strtoull(rest + 1, &rest, 16);
    if (std::strncmp(rest, " r--s ", 6) == 0) mappings_.push_back({begin, listed_until_});
  }
}

void FilePages::release(const void* data, Index bytes) {
  constexpr Index kWorthTheLookUp = 128 << 10, kWorthTheCall = 16 << 10;
  if (bytes < (listed_until_ != 0 ? kWorthTheCall : kWorthTheLookUp)) return;
  const auto begin = reinterpret_cast<uintptr_t>(data);
  read_mappings_past(begin);
  for (const Mapping& mapping : mappings_) {
    if (begin < mapping.begin || begin + bytes > mapping.end) continue;
    const uintptr_t into_page = begin % sysconf(_SC_PAGESIZE);
    madvise(const_cast<char*>(static_cast<const char*>(data)) - into_page, into_page + bytes, MADV_DONTNEED);
  }
}

}  // namespace slipstream
