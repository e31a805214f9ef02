// Products whose right side is a batch of matrices, or is known only at run time. Quantised ones run on centred
// values, and dynamic-range ones in float.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/matmul_product.h"
#include "base/cpu.h"
#include "base/error.h"
#include "kernels/gemm.h"
#include "kernels/narrow.h"

namespace slipstream::cpu {
namespace {

constexpr Index kRowsAtOnce = 96;
constexpr Index kFirstSegment = 0;
constexpr Index kMostByteProduct = Index{255} * 255;

void multiply_block(const MatMulProduct& product, const Frame& frame, Index matrix, Range rows, Range columns,
                    std::byte* scratch) {
  const MatMulOperand &left = product.left, &right = product.right;
  const Index line_bytes = 4 * left.steps(), out_size = size_of(product.epilogue.storage);
  const Index right_offset = offset_in(product, right, matrix);
  std::byte *weights = scratch, *bias = weights + product.block_columns * line_bytes;
  std::byte* staged = bias + 4 * product.block_columns;
  if (product.packed) {
    weights = product.packed->as<std::byte>() + right_offset / right.matrix_bytes() * product.packed_bytes() +
              columns.begin * line_bytes;
  } else {
    stage_panels(*product.kernels, right, frame.in(1) + right_offset, columns, weights);
  }
  if (product.has_bias) std::memcpy(bias, frame.in<float>(2) + columns.begin, 4 * columns.size());

  kernels::GemmCall call{.columns = columns.size(),
                         .segments = &kFirstSegment,
                         .segment_count = 1,
                         .segment_steps = left.steps(),
                         .weights = weights,
                         .column_bytes = line_bytes,
                         .epilogue = product.epilogue};
  if (product.scale.empty()) {
    call.initial = product.has_bias ? bias : nullptr;
  } else {
    call.epilogue.scale = product.scale.data() + columns.begin;
    call.epilogue.bias = product.has_bias ? reinterpret_cast<const float*>(bias) : nullptr;
  }
  const auto kind = left.in_pairs ? kernels::WeightKind::i16_pairs : kernels::WeightKind::f32;
  std::byte* values = frame.state<std::byte>(0) + offset_in(product, left, matrix);
  for (Index row = rows.begin; row < rows.end; row += kRowsAtOnce) {
    call.rows = std::min(kRowsAtOnce, rows.end - row);
    call.activations = {left.has_float_lines() ? values + row * line_bytes : staged, line_bytes};
    if (!left.has_float_lines()) stage_lines(*product.kernels, left, values, {row, row + call.rows}, staged);
    call.out = {frame.out() + ((matrix * left.lines + row) * right.lines + columns.begin) * out_size,
                right.lines * out_size};
    product.kernels->gemm->multiply[kind](call);
  }
}

bool accepts(const Graph& graph, const Node& node) {
  if (!node.is<ops::MatMul>() && !node.is<ops::FullyConnected>()) return false;
  const Tensor &left = graph.input(node), &right = graph.input(node, 1), &output = graph.output(node);
  if (left.type == DType::f32) {
    const VaryingScales* varying = right.quantization.varying.get();
    const bool is_dynamic = right.type == DType::i8 && right.quantization &&
                            (varying == nullptr || (varying->block_size == 0 && varying->zero_points.empty()));
    return (right.type == DType::f32 || is_dynamic) && output.type == DType::f32;
  }
  return !node.has_input(2) && is_affine(left) && is_affine(right) && is_affine(output);
}

Dims batch_steps_of(const Tensor& tensor, const Dims& batch) {
  if (batch.empty()) return {};
  Dims own = tensor.shape;
  own.erase(own.size() - 1);
  own.erase(own.size() - 1);
  Dims steps = broadcast_strides(own, batch);
  for (Index& step : steps) step *= tensor.bytes() / elements(own);
  return steps;
}

Tensor as_multiplied(const Builder& builder, const Tensor& left, const Tensor& right) {
  if (left.type != DType::f32 || right.type == DType::f32 || !right.constant) return right;
  const std::string key = text("real ", right.shape, ' ', fingerprint(right.quantization));
  const auto widen = [&] { return Constant::widening(right.constant, right.shape, right.quantization); };
  return {DType::f32, right.shape, {}, *builder.weights.get<ConstantPtr>(right.constant, key, widen)};
}

MatMulProduct describe(const Builder& builder, const Node& node, const Tensor& right) {
  const Tensor &left = builder.graph.input(node), &output = builder.graph.output(node);
  const auto* matmul = node.as<ops::MatMul>();
  const bool right_depth_is_last = matmul == nullptr || matmul->transpose_b;
  Dims batch;
  for (int axis = 0; matmul != nullptr && axis < output.shape.size() - 2; ++axis) batch.push_back(output.shape[axis]);
  const Index columns = output.shape.back(), depth = right.shape[right.shape.size() - (right_depth_is_last ? 1 : 2)];
  require(depth > 0, "it multiplies no empty matrices");
  // Shallow products would not earn back their pairing, and Arm multiplies shorts no faster than floats.
  const bool in_pairs = byte_size(left.type) == 1 && byte_size(right.type) == 1 && depth >= 16 &&
                        depth <= INT32_MAX / kMostByteProduct && !builder.kernels.gemm->splits_pairs;
  const auto operand = [&](const Tensor& tensor, Index lines, bool depth_is_last) {
    return MatMulOperand{format_of(tensor),           lines,    depth,
                         depth_is_last || lines == 1, in_pairs, batch_steps_of(tensor, batch)};
  };
  MatMulProduct product{
      &builder.kernels, batch,
      operand(left, output.count() / elements(batch) / columns, matmul == nullptr || !matmul->transpose_a),
      operand(right, columns, right_depth_is_last), node.has_input(2)};
  const kernels::Bounds bounds =
      bounds_of(output, matmul != nullptr ? ops::Clamp{} : node.as<ops::FullyConnected>()->activation);
  product.epilogue = {
      .min = bounds.min, .max = bounds.max, .offset = format_of(output).zero, .storage = format_of(output).storage};
  if (is_affine(output)) {
    const double scale = double{left.quantization.scale} * right.quantization.scale / output.quantization.scale;
    product.scale.assign(columns + kernels::kColumnSlack, static_cast<float>(scale));
    product.epilogue.saturates = in_pairs && byte_size(output.type) == 1 && bounds.max - bounds.min == 255 &&
                                 scale * static_cast<double>(depth * kMostByteProduct) < 0x1p30;
  } else if (right.type != DType::f32) {
    product.scale.resize(columns + kernels::kColumnSlack);
    for (Index column = 0; column < columns; ++column) product.scale[column] = right.quantization.scale_at(column);
  }
  return product;
}

void pack_constant(const Builder& builder, const Tensor& right, MatMulProduct& product) {
  const MatMulOperand& operand = product.right;
  const Index count = operand.depth * operand.lines, matrices = right.count() / count;
  const std::string layout = text("batch ", builder.kernels.isa, ' ', operand.depth, 'x', operand.lines, ' ',
                                  operand.depth_is_last, operand.in_pairs, ' ', right.type, ' ', operand.format.zero);
  product.packed = builder.weights.get<Buffer>(right.constant, layout, [&] {
    Buffer packed = Buffer::zeroed(matrices * product.packed_bytes());
    const Constant::Stored& stored = right.constant->stored();
    std::vector<float> widened(stored.type != right.type ? count : 0);
    for (Index i = 0; i < matrices; ++i) {
      const std::byte* matrix = reinterpret_cast<const std::byte*>(widened.data());
      if (widened.empty()) {
        matrix = right.constant->as<std::byte>() + i * operand.matrix_bytes();
      } else {
        read_reals(*builder.kernels.convert, stored, i * count, count, widened.data());
      }
      stage_panels(builder.kernels, operand, matrix, {0, operand.lines},
                   packed.as<std::byte>() + i * product.packed_bytes());
    }
    return packed;
  });
}

void run_in_tiles(const Builder& builder, MatMulProduct product, Step& step) {
  const Index panel = builder.kernels.gemm->panel_columns, matrices = elements(product.batch);
  const Index rows = product.left.lines, columns = product.right.lines, steps = product.left.steps();
  const Index wanted =
      task_count(builder.threads, INT32_MAX, matrices * (rows + 8) * columns * steps / (2 * builder.kernels.lanes));
  const Index fitting = std::max<Index>(1, cache_sizes().level2 / 2 / (4 * steps * panel)) * panel;
  product.block_columns = std::min(fitting, round_up(ceil_div(columns, ceil_div(wanted, matrices)), panel));
  const Index blocks = ceil_div(columns, product.block_columns);
  product.row_parts = std::min(ceil_div(wanted, matrices * blocks), ceil_div(rows, 12));
  step.thread_scratch_bytes = 4 * (product.block_columns * (steps + 1) + std::min(kRowsAtOnce, rows) * steps);

  const Index units = matrices * blocks * product.row_parts, tasks = std::min(wanted, units);
  step.run = [=, product = std::move(product)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range part = part_of(units, task, tasks);
      for (Index unit = part.begin; unit < part.end; ++unit) {
        const Index block = unit / product.row_parts, column = block % blocks * product.block_columns;
        multiply_block(product, frame, block / blocks, part_of(rows, unit % product.row_parts, product.row_parts, 6),
                       {column, std::min(columns, column + product.block_columns)}, frame.scratch(thread));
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
  return product.left.has_float_lines() && product.right.has_float_lines() && is_plain_float(product) &&
         std::min(product.left.lines, product.right.lines) <= 2;
}

// Each line of the side that has few meets all lines of the other, with the lanes along the depth.
void run_as_dots(const Builder& builder, MatMulProduct product, Step& step) {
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

// Neighbouring axes of the batch that both sides step along evenly become one.
void merge_batch_axes(MatMulProduct& product) {
  for (int axis = product.batch.size() - 1; axis > 0; --axis) {
    const auto steps_evenly = [&](const MatMulOperand& side) {
      return side.batch_steps[axis - 1] == side.batch_steps[axis] * product.batch[axis];
    };
    const bool is_single = product.batch[axis] == 1;
    if (!is_single && !(steps_evenly(product.left) && steps_evenly(product.right))) continue;
    product.batch[axis - 1] *= product.batch[axis];
    product.batch.erase(axis);
    for (MatMulOperand* side : {&product.left, &product.right}) side->batch_steps.erase(is_single ? axis : axis - 1);
  }
}

void build(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts(builder.graph, node)) return;
  const Tensor right = as_multiplied(builder, builder.graph.input(node), builder.graph.input(node, 1));
  MatMulProduct product = describe(builder, node, right);
  merge_batch_axes(product);
  Step step{
      .kernel = product.left.in_pairs ? "matmul i16x2" : "matmul", .inputs = node.inputs, .outputs = node.outputs};
  step.macs = builder.graph.output(node).count() * product.left.depth;
  if (right.constant) {
    pack_constant(builder, right, product);
    step.inputs[1] = kNoTensor;
    step.weight_bytes = product.packed->size();
  }
  auto run = run_in_tiles;
  if (!right.constant && suits_dots(product)) run = run_as_dots;
  if (!right.constant && is_small(product)) run = run_unpacked;
  run(builder, std::move(product), step);
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kMatMulFamily = {accepts, build};

}  // namespace slipstream::cpu
