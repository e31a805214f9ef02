// The two sides of a matrix product, brought at run time into the form that the GEMM kernels read.
#pragma once

#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "kernels/table.h"

namespace slipstream::cpu {

// A batch of matrices. A line is a row of the left side or a column of the right one. The kernels take it in steps of
// four bytes: a centred float, or with `in_pairs` two centred shorts.
struct MatMulOperand {
  Format format;
  Index lines, depth;
  bool depth_is_last;
  bool in_pairs;
  Dims batch_steps = {};  // In bytes, per axis of the result's batch.

  Index steps() const { return in_pairs ? ceil_div(depth, 2) : depth; }
  Index matrix_bytes() const { return lines * depth * size_of(format.storage); }
  bool has_float_lines() const { return format.storage == Storage::f32 && depth_is_last; }
};

// Writes [line][step].
void stage_lines(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                 std::byte* to);
// Writes panels of weights, from the start of one.
void stage_panels(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                  std::byte* to);

}  // namespace slipstream::cpu
