#include "runtime/centred_layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace slipstream {
namespace {

TEST(CentredLayout, BlocksThatShareMemoryShareTheirMiddleAndNeverAStep) {
  std::mt19937 random(1);
  const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
  std::vector<Block> blocks(200);
  for (Block& block : blocks) {
    const int step = below(150);
    block = {below(100'000), step, step + below(below(8) == 0 ? 30 : 3)};
  }
  const Layout layout = lay_out_centred(blocks, INT64_MAX).value_or(Layout{});
  ASSERT_EQ(layout.offsets.size(), blocks.size());
  for (size_t a = 0; a < blocks.size(); ++a) {
    const Index end = layout.offsets[a] + blocks[a].bytes;
    ASSERT_EQ(layout.offsets[a] % kCacheLine, 0);
    ASSERT_LE(end, layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      const Index other_end = layout.offsets[b] + blocks[b].bytes;
      if (std::min(end, other_end) <= std::max(layout.offsets[a], layout.offsets[b])) continue;
      ASSERT_TRUE(blocks[a].last_step < blocks[b].first_step || blocks[b].last_step < blocks[a].first_step);
      ASSERT_LT(std::abs(layout.offsets[a] + end - layout.offsets[b] - other_end), 2 * kCacheLine);
    }
  }
  EXPECT_FALSE(lay_out_centred(blocks, layout.bytes - 1).has_value());
}

}  // namespace
}  // namespace slipstream
