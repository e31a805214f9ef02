#include "runtime/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace slipstream {
namespace {

// One block starts at each step, and one in `lasting` lives for up to `longest` steps.
void expect_tight_without_overlap(unsigned seed, int steps, int lasting, int longest) {
  SCOPED_TRACE(seed);
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
  std::vector<Block> blocks;
  std::vector<Index> load(steps + longest);
  for (int step = 0; step < steps; ++step) {
    blocks.push_back({below(100'000), step, step + below(below(lasting) == 0 ? longest : 3)});
    for (int at = step; at <= blocks.back().last_step; ++at) load[at] += blocks.back().bytes;
  }
  const Layout layout = lay_out(blocks);
  for (size_t a = 0; a < blocks.size(); ++a) {
    const Index end = layout.offsets[a] + blocks[a].bytes;
    ASSERT_EQ(layout.offsets[a] % kCacheLine, 0);
    ASSERT_LE(end, layout.bytes);
    for (size_t b = a + 1; b < blocks.size() && blocks[b].first_step <= blocks[a].last_step; ++b) {
      ASSERT_LE(std::min(end, layout.offsets[b] + blocks[b].bytes), std::max(layout.offsets[a], layout.offsets[b]));
    }
  }
  EXPECT_LE(layout.bytes, *std::max_element(load.begin(), load.end()) * 5 / 4);
}

TEST(Arena, BlocksInUseAtOnceNeverOverlapAndLittleIsWasted) {
  for (unsigned seed = 0; seed < 20; ++seed) expect_tight_without_overlap(seed, 150, 8, 100);
}

TEST(Arena, ThatAlsoHoldsForHundredsOfBlocksAtOnce) { expect_tight_without_overlap(0, 2000, 1, 1000); }

TEST(Arena, AChainNeedsOnlyItsFullestStep) {
  const std::vector<Block> chain = {{640, 0, 1}, {320, 1, 2}, {256, 2, 3}, {640, 3, 4}};
  EXPECT_EQ(lay_out(chain).bytes, 640 + 320);
}

TEST(Arena, NothingNeedsNoMemory) {
  EXPECT_EQ(lay_out({}).bytes, 0);
  EXPECT_EQ(lay_out(std::vector<Block>{{0, 0, 5}}).bytes, 0);
}

}  // namespace
}  // namespace slipstream
