// A batch of matrix products, as the ways of running one see it.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/matmul_operand.h"

namespace slipstream::cpu {

struct MatMulProduct {
  const kernels::Table* kernels;
  Dims batch;
  MatMulOperand left, right;
  bool has_bias = false;
  std::vector<float> scale = {};
  kernels::Epilogue epilogue = {};
  std::shared_ptr<const Buffer> packed = nullptr;  // The right side, if it is constant.
  Index block_columns = 0, row_parts = 1;

  Index packed_bytes() const { return 4 * round_up(right.lines, kernels->lanes) * right.steps(); }
};

inline Index offset_in(const MatMulProduct& product, const MatMulOperand& side, Index matrix) {
  Index offset = 0;
  for (int axis = product.batch.size() - 1; matrix > 0; matrix /= product.batch[axis--]) {
    offset += matrix % product.batch[axis] * side.batch_steps[axis];
  }
  return offset;
}

// For floats without a bias or bounds. In matmul_unpacked.cc.
void run_unpacked(const Builder& builder, MatMulProduct product, Step& step);

}  // namespace slipstream::cpu
