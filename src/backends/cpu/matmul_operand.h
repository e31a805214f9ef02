// The two sides of a matrix product, brought at run time into the form that the GEMM kernels read.
#pragma once

#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/table.h"

namespace slipstream::cpu {

// A batch of matrices. A line is a row of the left side or a column of the right one. The kernels take it in steps of
// four bytes: a centred float, two centred shorts, or four bytes.
struct MatMulOperand {
  Format format;
  Format staged;
  Index lines, depth;
  bool depth_is_last;
  Dims batch_steps = {};  // In bytes, per axis of the result's batch.

  Index depth_of_step() const { return 4 / size_of(staged.storage); }
  Index steps() const { return ceil_div(depth, depth_of_step()); }
  Index matrix_bytes() const { return lines * depth * size_of(format.storage); }
  bool is_stored_in_steps() const { return format == staged && (depth_of_step() == 1 || has_ready_lines()); }
  bool has_ready_lines() const { return format == staged && depth_is_last && depth % depth_of_step() == 0; }
};

// Writes [line][step].
void stage_lines(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                 std::byte* to);
// Writes panels of weights, from the start of one.
void stage_panels(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                  std::byte* to);

}  // namespace slipstream::cpu
