// Products whose right side is a batch of matrices, or is known only at run time. Dynamic-range ones run in
// float.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/matmul_product.h"
#include "base/error.h"
#include "kernels/gemm.h"
#include "kernels/narrow.h"

namespace slipstream::cpu {
namespace {

constexpr Index kRowsAtOnce = 96;

void run_in_tiles(const Builder& builder, MatMulProduct product, Step& step) {
  const Index panel = product.kernels->gemm->panel_columns, matrices = elements(product.batch);
  const Index rows = product.left.lines, columns = product.right.lines, steps = product.left.steps();
  const Index wanted =
      task_count(builder.threads, INT32_MAX, matrices * (rows + 8) * columns * steps / (2 * builder.kernels.lanes));
  const Index width = std::min(product.block_columns, round_up(ceil_div(columns, ceil_div(wanted, matrices)), panel));
  const Index blocks = ceil_div(columns, width);
  const Index row_parts = std::min(ceil_div(wanted, matrices * blocks), ceil_div(rows, 12));
  const Index right_bytes = panels_bytes(product, width), row_bytes = columns * size_of(product.epilogue.storage);
  step.thread_scratch_bytes = right_bytes + std::min(kRowsAtOnce, rows) * product.line_bytes();

  const Index units = matrices * blocks * row_parts, tasks = std::min(wanted, units);
  step.run = [=, product = std::move(product)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range part = part_of(units, task, tasks);
      for (Index unit = part.begin; unit < part.end; ++unit) {
        const Index block = unit / row_parts, matrix = block / blocks, column = block % blocks * width;
        const Panels panels =
            stage_right_side(product, frame.in(1), product.has_bias ? frame.in<float>(2) : nullptr, matrix,
                             {column, std::min(columns, column + width)}, frame.scratch(thread));
        const std::byte* left = frame.in(0) + offset_in(product, product.left, matrix);
        const Range own = part_of(rows, unit % row_parts, row_parts, 6);
        for (Index row = own.begin; row < own.end; row += kRowsAtOnce) {
          multiply_rows(product, panels, left, {row, std::min(own.end, row + kRowsAtOnce)},
                        frame.out() + (matrix * rows + row) * row_bytes, frame.scratch(thread) + right_bytes);
        }
      }
    });
  };
}

bool is_plain_float(const MatMulProduct& product) {
  return product.left.format.storage == Storage::f32 && product.right.format.storage == Storage::f32 &&
         !product.has_bias && product.epilogue.min == -INFINITY && product.epilogue.max == INFINITY;
}

// A tile would leave most lanes empty, or take longer to pack than to multiply.
bool suits_dots(const MatMulProduct& product) {
  return is_plain_float(product) && product.left.depth_is_last && product.right.depth_is_last &&
         std::min(product.left.lines, product.right.lines) <= 2;
}

// Each line of the side that has few meets all lines of the other, with the lanes along the depth.
void run_as_dots(const Builder& builder, MatMulProduct product, Step& step) {
  static constexpr Index kFirstSegment = 0;
  const Index rows = product.left.lines, columns = product.right.lines, depth = product.left.depth;
  const bool has_few_rows = rows < columns;
  const Index few = std::min(rows, columns), many = std::max(rows, columns),
              padded = round_up(depth, builder.kernels.lanes);
  const Index lines = elements(product.batch) * many,
              tasks = task_count(builder.threads, lines, lines * few * padded / 8);
  step.kernel = "matmul narrow";
  step.thread_scratch_bytes = 4 * padded;
  step.run = [=, product = std::move(product)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      float* const weights = frame.scratch<float>(thread);
      std::fill(weights + depth, weights + padded, 0.0F);
      kernels::WindowDots dots{0, 4 * depth, &kFirstSegment, 1, depth, 1, weights, 0, has_few_rows ? 1 : columns};
      const Range part = part_of(lines, task, tasks);
      for (Index matrix = part.begin / many; matrix * many < part.end; ++matrix) {
        const Index first = std::max<Index>(part.begin - matrix * many, 0);
        dots.pixels = std::min(part.end - matrix * many, many) - first;
        const std::byte* left = frame.in(0) + offset_in(product, product.left, matrix);
        const std::byte* right = frame.in(1) + offset_in(product, product.right, matrix);
        float* const out = frame.out<float>() + matrix * rows * columns + first * dots.y_step;
        for (Index line = 0; line < few; ++line) {
          std::memcpy(weights, (has_few_rows ? left : right) + line * dots.step, dots.step);
          product.kernels->narrow->dots(dots, (has_few_rows ? right : left) + first * dots.step,
                                        out + line * (has_few_rows ? columns : 1));
        }
      }
    });
  };
}

// Geometry has thousands of products of 3x3 or 4x4 matrices, and windows of an image have some that are little larger.
// They end sooner than their packing would.
bool is_small(const MatMulProduct& product) {
  constexpr Index kMostProducts = 1 << 16, kLeastDotDepth = 8;
  return is_plain_float(product) && product.left.lines * product.left.depth * product.right.lines <= kMostProducts &&
         (product.left.depth < kLeastDotDepth || !suits_dots(product));
}

void build(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!is_matmul_product(builder.graph, node)) return;
  MatMulProduct product = matmul_product_of(builder, node);
  Step step{.kernel = text("matmul", name_of_products(product)), .inputs = node.inputs, .outputs = node.outputs};
  step.macs = builder.graph.output(node).count() * product.left.depth;
  step.arithmetic = arithmetic_of(product);
  if (product.packed) {
    step.inputs[1] = kNoTensor;
    step.weight_bytes = product.packed->size();
  }
  auto run = run_in_tiles;
  if (!product.packed && suits_dots(product)) run = run_as_dots;
  if (!product.packed && is_small(product)) run = run_unpacked;
  run(builder, std::move(product), step);
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kMatMulFamily = {is_matmul_product, build};

}  // namespace slipstream::cpu
