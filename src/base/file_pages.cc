#include "base/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace slipstream {
namespace {

// Linux maps a file's pages in aligned groups of this size, so reading a range also brings back its neighbours.
constexpr uintptr_t kGroupBytes = 64 << 10;

void drop_pages(uintptr_t begin, uintptr_t end) {
  begin -= begin % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
}

}  // namespace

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
    if (std::strncmp(rest, " r--s ", 6) == 0) mappings_.push_back({{begin, listed_until_}});
  }
}

void FilePages::release(const void* data, Index bytes) {
  constexpr Index kWorthTheLookUp = 192 << 10, kWorthTheCall = 16 << 10;
  packed_bytes_ += bytes;
  if (packed_bytes_ < kWorthTheLookUp) return;
  const auto begin = reinterpret_cast<uintptr_t>(data), end = begin + bytes;
  if (bytes >= kWorthTheCall || listed_until_ == 0) read_mappings_past(begin);
  for (auto& [all, weights] : mappings_) {
    if (begin < all.begin || end > all.end) continue;
    weights = {std::min(weights.begin, begin), std::max(weights.end, end)};
    if (bytes >= kWorthTheCall)
      drop_pages(std::max(begin - begin % kGroupBytes, weights.begin), std::min(end | (kGroupBytes - 1), weights.end));
  }
}

void FilePages::release_rest() const {
  // The file may hold much else, as an application's archive does.
  constexpr uintptr_t kMostTableBytes = 2 << 20;
  for (const auto& [all, weights] : mappings_) {
    if (weights.begin >= weights.end) continue;
    drop_pages(weights.begin - std::min(weights.begin - all.begin, kMostTableBytes),
               weights.end + std::min(all.end - weights.end, kMostTableBytes));
  }
}

}  // namespace slipstream
