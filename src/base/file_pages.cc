#include "base/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace slipstream {

// Lines read "begin-end permissions ...". One that does not fit the buffer ends in a path, which must not be taken
// for the start of another.
std::vector<FilePages::Mapping> FilePages::read_mappings() {
  std::vector<Mapping> mappings;
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> maps(std::fopen("/proc/self/maps", "re"), close);
  char line[256];
  for (bool at_start = true; maps && std::fgets(line, sizeof line, maps.get()) != nullptr;
       at_start = std::strchr(line, '\n') != nullptr) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoull(line, &rest, 16);
    if (!at_start || *rest != '-') continue;
    const uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (std::strncmp(rest, " r--s ", 6) == 0) mappings.push_back({begin, end});
  }
  return mappings;
}

void FilePages::release(const void* data, Index bytes) {
  constexpr Index kWorthTheLookUp = 128 << 10, kWorthTheCall = 16 << 10;
  if (bytes < (mappings_ ? kWorthTheCall : kWorthTheLookUp)) return;
  if (!mappings_) mappings_ = read_mappings();
  const auto begin = reinterpret_cast<uintptr_t>(data);
  for (const Mapping& mapping : *mappings_) {
    if (begin < mapping.begin || begin + bytes > mapping.end) continue;
    const uintptr_t into_page = begin % sysconf(_SC_PAGESIZE);
    madvise(const_cast<char*>(static_cast<const char*>(data)) - into_page, into_page + bytes, MADV_DONTNEED);
  }
}

}  // namespace slipstream
