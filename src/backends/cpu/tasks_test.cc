#include "backends/cpu/tasks.h"

#include <gtest/gtest.h>

#include <vector>

namespace slipstream::cpu {
namespace {

TEST(Tasks, CellsCoverAProductOnce) {
  for (const Index rows : {1, 5, 49}) {
    for (const Index columns : {1, 16, 40, 130}) {
      for (Index parts = 1; parts <= 20; ++parts) {
        std::vector<int> visits(rows * columns);
        for (Index part = 0; part < parts; ++part) {
          const Cell cell = cell_of({rows, 2, columns, 16, 24}, part, parts);
          EXPECT_TRUE(cell.columns.size() == 0 || cell.columns.begin % 16 == 0);
          for (Index row = cell.rows.begin; row < cell.rows.end; ++row) {
            for (Index column = cell.columns.begin; column < cell.columns.end; ++column)
              ++visits[row * columns + column];
          }
        }
        EXPECT_EQ(visits, std::vector<int>(rows * columns, 1)) << rows << " by " << columns << " in " << parts;
      }
    }
  }
}

TEST(Tasks, ThreadsShareTheWeightsBeforeTheRows) {
  const SharedProduct product = {48, 2, 256, 64, 24};
  const auto size_in = [&](Index parts) {
    const Cell cell = cell_of(product, 0, parts);
    return std::pair(cell.rows.size(), cell.columns.size());
  };
  EXPECT_EQ(size_in(2), (std::pair<Index, Index>(48, 128)));
  EXPECT_EQ(size_in(4), (std::pair<Index, Index>(48, 64)));
  EXPECT_EQ(size_in(16), (std::pair<Index, Index>(12, 64)));
}

}  // namespace
}  // namespace slipstream::cpu
