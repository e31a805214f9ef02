#include "base/file_pages.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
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

bool is_mapped(const char* address) {
  uint64_t entry = 0;
  const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const auto page = static_cast<Index>(reinterpret_cast<uintptr_t>(address)) / sysconf(_SC_PAGESIZE);
  const bool is_known = pread(pagemap, &entry, sizeof entry, page * 8) == sizeof entry;
  close(pagemap);
  return is_known && entry >> 63 != 0;
}

TEST(FilePages, MappingsAreFoundInAnyOrder) {
  constexpr Index kBytes = 1 << 18;
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(ftruncate(fileno(file), kBytes), 0);
  char* mappings[3];
  for (char*& mapping : mappings) {
    mapping = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fileno(file), 0));
  }
  const bool can_tell = is_mapped(mappings[0]);
  FilePages pages;
  for (char* mapping : {mappings[1], mappings[0], mappings[2]}) {
    pages.release(mapping, kBytes);
    EXPECT_FALSE(is_mapped(mapping));
  }
  for (char* mapping : mappings) munmap(mapping, kBytes);
  std::fclose(file);
  if (!can_tell) GTEST_SKIP() << "this system does not show which pages are mapped";
}

TEST(FilePages, WhatLiesBetweenAndBesideWeightsGoesLast) {
  constexpr Index kPart = 2 << 20, kBytes = 7 * kPart;
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(ftruncate(fileno(file), kBytes), 0);
  auto* model = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fileno(file), 0));
  const auto mapped_parts = [&] {
    std::string parts;
    for (Index offset = 0; offset < kBytes; offset += kPart) parts += is_mapped(model + offset) ? '#' : '.';
    return parts;
  };
  const std::string at_first = mapped_parts();
  FilePages pages;
  pages.release(model + 2 * kPart, kPart);
  pages.release(model + 5 * kPart - 100, 100);
  const std::string after_each = mapped_parts();
  pages.release_rest();
  const std::string at_last = mapped_parts();
  munmap(model, kBytes);
  std::fclose(file);
  if (at_first != "#######") GTEST_SKIP() << "this system does not show which pages are mapped";
  EXPECT_EQ(after_each, "##.####");
  EXPECT_EQ(at_last, "#.....#");
}

TEST(FilePages, ManySmallWeightsCountTogether) {
  constexpr Index kPiece = 8 << 10, kBytes = 64 * kPiece;
  std::FILE* file = std::tmpfile();
  ASSERT_EQ(ftruncate(fileno(file), kBytes), 0);
  auto* model = static_cast<char*>(mmap(nullptr, kBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fileno(file), 0));
  const auto stays_mapped = [&](Index pieces) {
    FilePages pages;
    for (Index piece = 0; piece < pieces; ++piece) pages.release(model + piece * kPiece, kPiece);
    pages.release_rest();
    return is_mapped(model);
  };
  const bool can_tell = is_mapped(model), after_few = stays_mapped(4), after_many = stays_mapped(64);
  munmap(model, kBytes);
  std::fclose(file);
  if (!can_tell) GTEST_SKIP() << "this system does not show which pages are mapped";
  EXPECT_TRUE(after_few);
  EXPECT_FALSE(after_many);
}

}  // namespace
}  // namespace slipstream
