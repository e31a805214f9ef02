#include "base/cadence.h"

#include <gtest/gtest.h>

#include <vector>

namespace slipstream {
namespace {

// The span after calls at these times, all in microseconds, or nothing.
std::vector<int64_t> span_after(const std::vector<int64_t>& calls) {
  using std::chrono::microseconds;
  Cadence cadence;
  std::optional<Cadence::Span> span;
  for (const int64_t call : calls) span = cadence.next_after(Cadence::Clock::time_point(microseconds(call)));
  if (!span) return {};
  return {span->from.time_since_epoch() / microseconds(1), span->until.time_since_epoch() / microseconds(1)};
}

TEST(Cadence, NeedsTwoPeriodsThatAgree) {
  EXPECT_TRUE(span_after({0}).empty());
  EXPECT_TRUE(span_after({0, 32'000}).empty());
  EXPECT_TRUE(span_after({0, 32'000, 70'000, 90'000}).empty());
  EXPECT_EQ(span_after({0, 32'000, 64'500}), (std::vector<int64_t>{95'500, 97'500}));
}

TEST(Cadence, OutlastsADroppedFrame) {
  EXPECT_EQ(span_after({0, 32'000, 64'000, 128'000}), (std::vector<int64_t>{159'000, 161'000}));
}

TEST(Cadence, FollowsANewPace) {
  EXPECT_EQ(span_after({0, 32'000, 64'000, 80'000, 96'000}), (std::vector<int64_t>{111'500, 112'500}));
}

TEST(Cadence, ALongPeriodHasAShortSpan) {
  EXPECT_EQ(span_after({0, 1'000'000, 2'000'000}), (std::vector<int64_t>{2'998'000, 3'002'000}));
  EXPECT_TRUE(span_after({0, 1'000'000, 2'003'000}).empty());
}

}  // namespace
}  // namespace slipstream
