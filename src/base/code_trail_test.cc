#include "base/code_trail.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace slipstream {
namespace {

// Each differs from the others, or the compiler could merge them.
template <int kNumber>
[[gnu::noinline]] int marked() {
  leave_trail();
  return kNumber;
}

template <int kNumber>
bool has_marked(const CodeTrail& trail) {
  return trail.covers(reinterpret_cast<const void*>(&marked<kNumber>));
}

TEST(CodeTrail, HoldsWhatRanOnAnyThreadWhileItWasRecorded) {
  CodeTrail trail;
  marked<1>();
  {
    const CodeTrail::Recording recording(trail);
    marked<2>();
    std::thread(marked<3>).join();
  }
  marked<4>();
  trail.fetch();
  EXPECT_FALSE(has_marked<1>(trail));
  EXPECT_TRUE(has_marked<2>(trail));
  EXPECT_TRUE(has_marked<3>(trail));
  EXPECT_FALSE(has_marked<4>(trail));
}

TEST(CodeTrail, OnlyOneIsRecordedAtATime) {
  CodeTrail first, second;
  {
    const CodeTrail::Recording outer(first);
    { const CodeTrail::Recording inner(second); }
    marked<1>();
  }
  {
    const CodeTrail::Recording later(second);
    marked<2>();
  }
  EXPECT_TRUE(has_marked<1>(first) && !has_marked<2>(first));
  EXPECT_TRUE(has_marked<2>(second) && !has_marked<1>(second));
}

TEST(CodeTrail, IsFetchedAfterAPauseAndNotInEveryCall) {
  CodeTrail trail;
  for (Index calls = 1; trail.fetch_after_pause() == calls; ++calls) ASSERT_LT(calls, 1000);
  const Index pauses = trail.fetch_after_pause();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(trail.fetch_after_pause(), pauses + 1);
}

}  // namespace
}  // namespace slipstream
