#include <gtest/gtest.h>

#include <vector>

#include "backends/reference/fixed_point.h"
#include "kernels/recurrent.h"
#include "kernels/table.h"

namespace slipstream::kernels {
namespace {

namespace fixed = reference::fixed;

// Random cells reach few of the sums at which a step in 16 bits could overflow.
void expect_exact_gates(const Table& table, int integer_bits) {
  constexpr Index kCells = 1 << 16;
  IntegerLstm lstm{.cells = kCells,
                   .coupled = false,
                   .cell_integer_bits = integer_bits,
                   .cell_min = INT16_MIN,
                   .cell_max = INT16_MAX,
                   .hidden = {},
                   .hidden_zero = 0};
  for (IntegerLstm::GateScales& gate : lstm.gates) gate.input = multiplier_for(1);

  // The cell keeps nearly all of its value, and the little that is admitted takes it to the ends of its range.
  std::vector<int32_t> sums(4 * kCells + kColumnSlack);
  std::vector<int16_t> cell(kCells);
  for (Index i = 0; i < kCells; ++i) {
    cell[i] = static_cast<int16_t>(i + INT16_MIN);
    sums[kForgetGate * kCells + i] = INT16_MAX;
    sums[kInputGate * kCells + i] = INT16_MIN;
    sums[kCellGate * kCells + i] = sums[kOutputGate * kCells + i] = cell[i];
  }
  const std::vector<int32_t> from_state(sums.size());
  std::vector<int8_t> hidden(kCells);
  table.recurrent->integer_lstm(lstm, sums.data(), from_state.data(), cell.data(), hidden.data());

  for (Index i = 0; i < kCells; ++i) {
    ASSERT_EQ(sums[kOutputGate * kCells + i], fixed::logistic(i + INT16_MIN)) << "logistic of " << i + INT16_MIN;
    ASSERT_EQ(sums[kCellGate * kCells + i], fixed::tanh(cell[i], integer_bits)) << "tanh of " << cell[i];
  }
}

TEST(Lstm, IntegerGatesAreExactOverTheirWholeRange) {
  for (const Table* table : available_tables()) {
    for (int integer_bits = 0; integer_bits <= 6; ++integer_bits) {
      SCOPED_TRACE(::testing::Message() << to_string(table->isa) << ", Q" << integer_bits);
      expect_exact_gates(*table, integer_bits);
    }
  }
}

}  // namespace
}  // namespace slipstream::kernels
