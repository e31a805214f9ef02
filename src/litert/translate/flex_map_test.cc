#include "litert/translate/flex_map.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace slipstream::litert {
namespace {

// {"flag": true, "ksize": [1, -2, 300], "padding": "SAME", "scale": 0.25, "size": -70000}
const std::vector<uint8_t> kMap = {102, 108, 97,  103, 0,   107, 115, 105, 122, 101, 0,   0,   3,   0,   1,   0,
                                   254, 255, 44,  1,   5,   5,   5,   112, 97,  100, 100, 105, 110, 103, 0,   4,
                                   83,  65,  77,  69,  0,   115, 99,  97,  108, 101, 0,   115, 105, 122, 101, 0,
                                   5,   49,  45,  28,  15,  10,  0,   0,   7,   0,   0,   0,   1,   0,   0,   0,
                                   5,   0,   0,   0,   1,   0,   0,   0,   58,  0,   0,   0,   44,  0,   0,   0,
                                   0,   0,   128, 62,  144, 238, 254, 255, 106, 41,  20,  14,  6,   25,  38,  1};

void read_everything(const std::vector<uint8_t>& bytes) {
  const FlexMap map(bytes);
  map.integer("flag");
  map.integers("ksize");
  map.string("padding");
  map.real("scale");
}

TEST(FlexMap, ReadsEachKindOfValue) {
  const FlexMap map(kMap);
  EXPECT_EQ(map.integer("flag"), 1);
  EXPECT_EQ(map.integer("size"), -70000);
  EXPECT_EQ(map.real("size"), -70000.0);
  EXPECT_EQ(map.real("scale"), 0.25);
  EXPECT_EQ(map.string("padding"), "SAME");
  EXPECT_EQ(map.integers("ksize"), (std::vector<Index>{1, -2, 300}));
  EXPECT_THROW(map.integer("padding"), Error);
}

TEST(FlexMap, AKeyMustMatchWhole) {
  EXPECT_FALSE(FlexMap(kMap).integer("siz"));
  EXPECT_FALSE(FlexMap(kMap).integer("sizes"));
  EXPECT_FALSE(FlexMap({}).integer("size"));
}

// The sanitizers see to it that nothing is read out of range.
TEST(FlexMap, DamageIsAnErrorAtWorst) {
  int errors = 0;
  for (size_t place = 0; place < kMap.size(); ++place) {
    for (const uint8_t value : {0, 1, 3, 8, 40, 127, 255}) {
      std::vector<uint8_t> damaged = kMap;
      damaged[place] = value;
      try {
        read_everything(damaged);
      } catch (const Error&) {
        ++errors;
      }
    }
  }
  EXPECT_GT(errors, 0);
  EXPECT_THROW(read_everything({kMap.end() - 10, kMap.end()}), Error);
}

}  // namespace
}  // namespace slipstream::litert
