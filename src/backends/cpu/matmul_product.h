// A batch of matrix products, as the ways of running one see it.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/matmul_operand.h"

namespace slipstream::cpu {

struct MatMulProduct {
  const kernels::Table* kernels;
  kernels::WeightKind kind;
  Dims batch;
  MatMulOperand left, right;
  bool has_bias = false;
  std::vector<float> scale = {};
  kernels::Epilogue epilogue = {};
  std::shared_ptr<const Buffer> packed = nullptr;  // The right side, if it is constant.
  Index block_columns = 0;                         // As many as stay in the cache.

  Index line_bytes() const { return 4 * left.steps(); }
  Index packed_bytes() const { return round_up(right.lines, kernels->lanes) * line_bytes(); }
};

bool is_matmul_product(const Graph& graph, const Node& node);
MatMulProduct matmul_product_of(const Builder& builder, const Node& node);

// What follows a kernel's name in reports.
const char* name_of_products(const MatMulProduct& product);

inline Arithmetic arithmetic_of(const MatMulProduct& product) {
  if (product.kind == kernels::WeightKind::f32) return Arithmetic::f32;
  return product.kind == kernels::WeightKind::i8_quads ? Arithmetic::int8 : Arithmetic::int16;
}

inline Index offset_in(const MatMulProduct& product, const MatMulOperand& side, Index matrix) {
  Index offset = 0;
  for (int axis = product.batch.size() - 1; matrix > 0; matrix /= product.batch[axis--]) {
    offset += matrix % product.batch[axis] * side.batch_steps[axis];
  }
  return offset;
}

// Some columns of one right matrix, as the kernels read them.
struct Panels {
  Range columns;
  const std::byte* weights;
  const std::byte* addends = nullptr;  // Four bytes for each column.
};

// The scratch holds `panels_bytes`, and stays in use by the result.
Index panels_bytes(const MatMulProduct& product, Index columns);
Panels stage_right_side(const MatMulProduct& product, const std::byte* right, const float* bias, Index matrix,
                        Range columns, std::byte* scratch);

// Multiplies some rows of one left matrix. `out` is the start of the first one's result. The scratch holds `line_bytes`
// for each row.
void multiply_rows(const MatMulProduct& product, const Panels& panels, const std::byte* left, Range rows,
                   std::byte* out, std::byte* scratch);

// For floats without a bias or bounds. In matmul_unpacked.cc.
void run_unpacked(const Builder& builder, MatMulProduct product, Step& step);

}  // namespace slipstream::cpu
