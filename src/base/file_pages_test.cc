#include "base/file_pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace slipstream {
namespace {

TEST(FilePages, ReleasingLosesNothing) {
  constexpr Index kBytes = 1 << 20;
  const std::vector<char> heap(kBytes, 7);
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(std::fwrite(heap.data(), 1, kBytes, file), kBytes);
  ASSERT_EQ(std::fflush(file), 0);
  auto* shared = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, fileno(file), 0));
  auto* edited = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0));
  std::fill_n(edited, kBytes, 9);
  mprotect(edited, kBytes, PROT_READ);

  FilePages pages;
  for (const char* memory : {heap.data(), static_cast<const char*>(shared), static_cast<const char*>(edited)}) {
    pages.release(memory + 5, kBytes - 5);
    EXPECT_EQ(std::count(memory, memory + kBytes, memory == edited ? 9 : 7), kBytes);
  }
  munmap(shared, kBytes);
  munmap(edited, kBytes);
  std::fclose(file);
}

}  // namespace
}  // namespace slipstream
