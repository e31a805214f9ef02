#include "base/sharing_trials.h"

#include <gtest/gtest.h>

#include <string>

namespace slipstream {
namespace {

using std::chrono::microseconds;

// Makes calls that take these microseconds, and gives each an "a" if it ran alone, or else an "s".
std::string course(SharingTrials& trials, int calls, int alone, int shared, int threads = 2) {
  std::string letters;
  for (int call = 0; call < calls; ++call) {
    const bool is_alone = trials.prefers_alone();
    letters += is_alone ? 'a' : 's';
    trials.note(is_alone ? 1 : threads, microseconds(is_alone ? alone : shared));
  }
  return letters;
}

TEST(SharingTrials, TriesTheCallerAloneOnlyOnceIfThatIsSlower) {
  SharingTrials trials(2, {});
  EXPECT_EQ(course(trials, 16, 30, 20), "ssaassssssssssss");
}

TEST(SharingTrials, GivesSlowerWorkersRoundsAtGrowingIntervals) {
  SharingTrials trials(2, {});
  std::string expected;
  for (const int rounds_alone : {1, 2, 4, 8, 16, 16}) expected += "ss" + std::string(2 * rounds_alone, 'a');
  EXPECT_EQ(course(trials, static_cast<int>(expected.size()), 20, 30), expected);
}

TEST(SharingTrials, FollowsCoresThatMoveApartAndTogether) {
  SharingTrials trials(2, {});
  EXPECT_EQ(course(trials, 6, 20, 15), "ssaass");
  EXPECT_EQ(course(trials, 6, 20, 30), "ssaaaa");
  EXPECT_EQ(course(trials, 8, 20, 15), "ssssssss");
}

TEST(SharingTrials, PassesOverOneSlowCall) {
  SharingTrials trials(2, {});
  course(trials, 6, 20, 15);
  EXPECT_EQ(course(trials, 1, 20, 400), "s");
  EXPECT_EQ(course(trials, 5, 20, 15), "sssss");
}

TEST(SharingTrials, NeverTriesWhatCouldTakeLongAlone) {
  SharingTrials two(2, {}), many(2, {});
  EXPECT_EQ(course(two, 6, 1, 600), "ssssss");
  EXPECT_EQ(course(many, 6, 1, 80, 16), "ssssss");
}

TEST(SharingTrials, ARoundLastsItsLeastTime) {
  SharingTrials trials(2, microseconds(100));
  EXPECT_EQ(course(trials, 11, 30, 20), "sssssaaaass");
}

TEST(SharingTrials, LearnsFromCallsThatHadToRunAlone) {
  SharingTrials trials(2, {});
  for (int call = 0; call < 2; ++call) trials.note(1, microseconds(30));
  EXPECT_EQ(course(trials, 6, 30, 20), "ssssss");
}

}  // namespace
}  // namespace slipstream
