#include "backends/cpu/matmul_operand.h"

#include <algorithm>
#include <cstring>

#include "kernels/gemm.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

// A part of a matrix, by the axes that it is stored in. The one that is the depth counts steps.
struct Patch {
  Range outer, inner;
};

Patch patch_of(const MatMulOperand& operand, Range lines) {
  const Range steps = {0, operand.steps()};
  return operand.depth_is_last ? Patch{lines, steps} : Patch{steps, lines};
}

// A last step that the depth does not fill is completed with zero points.
void stage_as_stored(const kernels::ConvertKernels& convert, const MatMulOperand& operand, const std::byte* matrix,
                     Patch patch, std::byte* to, Index to_step) {
  const Storage storage = operand.format.storage;
  const Format& staged = operand.staged;
  const int32_t offset = staged.zero - operand.format.zero;
  const Index per_step = operand.depth_of_step();
  Range& depths = operand.depth_is_last ? patch.inner : patch.outer;
  depths = {per_step * depths.begin, std::min(per_step * depths.end, operand.depth)};
  const Index step = (operand.depth_is_last ? operand.depth : operand.lines) * size_of(storage);
  const std::byte* from = matrix + patch.outer.begin * step + patch.inner.begin * size_of(storage);
  const Index rows = patch.outer.size(), columns = patch.inner.size();
  if (!operand.depth_is_last && per_step == 2)
    return convert.pair_rows(from, step, storage, offset, rows, columns, to, to_step);
  if (!operand.depth_is_last && per_step == 4)
    return convert.quad_rows(from, step, offset, staged.zero, rows, columns, to, to_step);
  for (Index row = 0; row < rows && columns % per_step != 0; ++row)
    std::memset(to + row * to_step + 4 * (columns / per_step), staged.zero, 4);
  convert.restore(from, step, storage, offset, rows, columns, staged.storage, to, to_step);
}

void stage_turned(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Patch patch,
                  std::byte* to, Index to_step) {
  const auto turn = [&](const std::byte* from, Index step, Patch part) {
    kernels.movement->transpose(
        {part.inner.size(), part.outer.size(), 4, 4, step, to_step, 4}, from,
        to + (part.inner.begin - patch.inner.begin) * to_step + 4 * (part.outer.begin - patch.outer.begin));
  };
  if (operand.is_stored_in_steps()) {
    const Index step = 4 * (operand.depth_is_last ? operand.steps() : operand.lines);
    return turn(matrix + patch.outer.begin * step + 4 * patch.inner.begin, step, patch);
  }
  constexpr Index kOuter = 16, kInner = 128;
  alignas(kCacheLine) std::byte block[4 * kOuter * kInner];
  for (Index outer = patch.outer.begin; outer < patch.outer.end; outer += kOuter) {
    for (Index inner = patch.inner.begin; inner < patch.inner.end; inner += kInner) {
      const Patch part = {{outer, std::min(patch.outer.end, outer + kOuter)},
                          {inner, std::min(patch.inner.end, inner + kInner)}};
      stage_as_stored(*kernels.convert, operand, matrix, part, block, 4 * part.inner.size());
      turn(block, 4 * part.inner.size(), part);
    }
  }
}

}  // namespace

void stage_lines(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                 std::byte* to) {
  const Patch patch = patch_of(operand, lines);
  if (operand.depth_is_last) return stage_as_stored(*kernels.convert, operand, matrix, patch, to, 4 * operand.steps());
  stage_turned(kernels, operand, matrix, patch, to, 4 * operand.steps());
}

void stage_panels(const kernels::Table& kernels, const MatMulOperand& operand, const std::byte* matrix, Range lines,
                  std::byte* to) {
  for (Index first = lines.begin; first < lines.end; first += kernels.gemm->panel_columns) {
    const Range panel = {first, std::min(first + kernels.gemm->panel_columns, lines.end)};
    const Index step = 4 * round_up(panel.size(), kernels.lanes);
    if (operand.depth_is_last) {
      stage_turned(kernels, operand, matrix, patch_of(operand, panel), to, step);
    } else {
      stage_as_stored(*kernels.convert, operand, matrix, patch_of(operand, panel), to, step);
    }
    to += step * operand.steps();
  }
}

}  // namespace slipstream::cpu
