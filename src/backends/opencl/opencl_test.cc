// What needs no device. tests/gpu has the rest.
#include <gtest/gtest.h>

#include <random>

#include "backends/opencl/buffer_pool.h"
#include "backends/opencl/records.h"
#include "base/error.h"

namespace slipstream::opencl {
namespace {

TEST(Records, SurviveOnlyUnchangedAndForTheirOwnKindAndIdentity) {
  const Records records = {{"", "no key"}, {"binary", std::string("\0\xFF", 2)}, {"no value", ""}};
  const std::string bytes = serialize_records(RecordKind::programs, "device", records);
  EXPECT_EQ(parse_records(RecordKind::programs, "device", bytes), records);
  EXPECT_THROW(parse_records(RecordKind::tuning, "device", bytes), Error);
  EXPECT_THROW(parse_records(RecordKind::programs, "other", bytes), Error);
  for (size_t position = 0; position < bytes.size(); ++position) {
    std::string damaged = bytes;
    damaged[position] ^= 4;
    EXPECT_THROW(parse_records(RecordKind::programs, "device", damaged), Error) << position;
    EXPECT_THROW(parse_records(RecordKind::programs, "device", bytes.substr(0, position)), Error) << position;
  }
}

TEST(BufferPool, AChainNeedsTwoSlots) {
  const Block chain[] = {{10, 0, 1}, {40, 1, 2}, {20, 2, 3}, {30, 3, 4}};
  EXPECT_EQ(assign_slots(chain).bytes, (std::vector<Index>{40, 20}));
}

TEST(BufferPool, BlocksInUseTogetherHaveDifferentSlots) {
  std::mt19937 random(1);
  std::vector<Block> blocks(200);
  for (Block& block : blocks) {
    const int first = static_cast<int>(random() % 100);
    block = {static_cast<Index>(random() % 1000), first, first + static_cast<int>(random() % 8)};
  }
  const Slots slots = assign_slots(blocks);
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_GE(slots.bytes[slots.of_block[a]], blocks[a].bytes);
    for (size_t b = 0; b < a; ++b) {
      const bool meet = blocks[a].first_step <= blocks[b].last_step && blocks[b].first_step <= blocks[a].last_step;
      ASSERT_FALSE(meet && slots.of_block[a] == slots.of_block[b]);
    }
  }
}

}  // namespace
}  // namespace slipstream::opencl
