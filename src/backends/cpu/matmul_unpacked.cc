// Runs small float products straight from their operands, many matrices to a kernel's call.
#include <algorithm>

#include "backends/cpu/matmul_product.h"
#include "kernels/movement.h"
#include "kernels/small_products.h"

namespace slipstream::cpu {
namespace {

// All matrices along the batch's last axis.
kernels::SmallProducts small_products_of(const MatMulProduct& product) {
  const MatMulOperand &left = product.left, &right = product.right;
  const bool is_batch = !product.batch.empty();
  return {.count = is_batch ? product.batch.back() : 1,
          .rows = left.lines,
          .depth = left.depth,
          .columns = right.lines,
          .left_matrix_step = is_batch ? left.batch_steps.back() / 4 : 0,
          .left_row_step = left.depth_is_last ? left.depth : 1,
          .left_depth_step = left.depth_is_last ? 1 : left.lines,
          .right_matrix_step = is_batch ? right.batch_steps.back() / 4 : 0,
          .right_depth_step = right.lines};
}

// Right sides that have their depth last are one tall matrix. Transposed, they stand side by side.
void turn_right_sides(const kernels::Table& kernels, kernels::SmallProducts& products, const std::byte* from,
                      std::byte* to) {
  if (products.right_matrix_step != 0) {
    products.right_matrix_step = products.columns;
    products.right_depth_step = products.count * products.columns;
  }
  const Index columns = products.right_depth_step;
  kernels.movement->transpose({products.depth, columns, 4, 4, 4 * products.depth, 4 * columns, 4}, from, to);
}

}  // namespace

void run_unpacked(const Builder& builder, MatMulProduct product, Step& step) {
  constexpr Index kTurnedBytes = 8 << 10;
  const kernels::SmallProducts all = small_products_of(product);
  const bool turns = product.right.depth_is_last && all.columns > 1;
  const Index matrices = elements(product.batch), right_bytes = product.right.matrix_bytes();
  const Index at_once = turns ? std::max<Index>(1, kTurnedBytes / right_bytes) : all.count;
  const Index cycles = matrices * (20 + all.rows * all.depth * ceil_div(all.columns, builder.kernels.lanes) / 2);
  const Index tasks = task_count(builder.threads, matrices, cycles);
  const auto multiply = builder.kernels_for(all.columns).small_products->multiply;
  step.kernel = "matmul small";
  step.thread_scratch_bytes = turns ? at_once * right_bytes : 0;
  step.run = [=, product = std::move(product)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range part = part_of(matrices, task, tasks);
      for (Index matrix = part.begin; matrix < part.end;) {
        kernels::SmallProducts some = all;
        some.count = std::min({part.end - matrix, all.count - matrix % all.count, at_once});
        const std::byte* right = frame.in(1) + offset_in(product, product.right, matrix);
        if (turns) turn_right_sides(*product.kernels, some, right, frame.scratch(thread));
        multiply(some, frame.in<float>(0) + offset_in(product, product.left, matrix) / 4,
                 turns ? frame.scratch<float>(thread) : reinterpret_cast<const float*>(right),
                 frame.out<float>() + matrix * all.rows * all.columns);
        matrix += some.count;
      }
    });
  };
}

}  // namespace slipstream::cpu
