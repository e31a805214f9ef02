// A moment of each fuzzer, on fixed inputs, so that none of them rots.
#include "fuzz/targets.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "fuzz/memory_cap.h"

namespace slipstream::fuzz {
namespace {

class FuzzTarget : public ::testing::TestWithParam<Target> {};

TEST_P(FuzzTarget, FindsNothingAndGetsPastTheChecks) {
  const char* factor = std::getenv("SLIPSTREAM_LONG");
  const int inputs = 300 * std::max(factor != nullptr ? std::atoi(factor) : 1, 1);
  Choices source({});
  int accepted = 0;
  for (int turn = 0; turn < inputs; ++turn) {
    std::vector<uint8_t> input(turn % 200);
    for (uint8_t& byte : input) byte = static_cast<uint8_t>(source.pick(0, 255));
    SCOPED_TRACE(turn);
    const MemoryCap cap;
    EXPECT_NO_THROW(accepted += GetParam().run(input) ? 1 : 0);
  }
  RecordProperty("accepted", accepted);
  EXPECT_GE(accepted, GetParam().least_accepted * inputs);
  EXPECT_LT(accepted, inputs);
}

INSTANTIATE_TEST_SUITE_P(All, FuzzTarget, ::testing::ValuesIn(kTargets),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace slipstream::fuzz
