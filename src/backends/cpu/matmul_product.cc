#include "backends/cpu/matmul_product.h"

#include <algorithm>
#include <cstring>

#include "base/cpu.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

using kernels::WeightKind;

constexpr Index kMostByteProduct = Index{255} * 255;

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

// Shallow products would not earn back their staging, and Arm multiplies shorts no faster than floats. The sums of
// quads have terms for both zero points, and so reach further on their way.
WeightKind kind_for_bytes(const kernels::GemmKernels& gemm, Index depth) {
  if (depth < 16 || depth > INT32_MAX / kMostByteProduct) return WeightKind::f32;
  if (gemm.multiply[WeightKind::i8_quads] != nullptr && 2 * depth <= INT32_MAX / kMostByteProduct)
    return WeightKind::i8_quads;
  return gemm.splits_pairs ? WeightKind::f32 : WeightKind::i16_pairs;
}

Format staged_format(const Tensor& tensor, WeightKind kind, Storage bytes) {
  if (kind != WeightKind::i8_quads) return {kind == WeightKind::f32 ? Storage::f32 : Storage::i16};
  return {bytes, unsigned_zero_of(tensor) - (bytes == Storage::i8 ? 128 : 0)};
}

MatMulProduct describe(const Builder& builder, const Node& node, const Tensor& right) {
  const Tensor &left = builder.graph.input(node), &output = builder.graph.output(node);
  const auto* matmul = node.as<ops::MatMul>();
  const bool right_depth_is_last = matmul == nullptr || matmul->transpose_b;
  Dims batch;
  for (int axis = 0; matmul != nullptr && axis < output.shape.size() - 2; ++axis) batch.push_back(output.shape[axis]);
  const Index columns = output.shape.back(), depth = right.shape[right.shape.size() - (right_depth_is_last ? 1 : 2)];
  require(depth > 0, "it multiplies no empty matrices");
  const bool holds_bytes = byte_size(left.type) == 1 && byte_size(right.type) == 1;
  // The dot products of a core that has matrix products too take plainer panels.
  const kernels::Table& table =
      holds_bytes && builder.kernels.gemm->joins_quads ? kernels::best_table(Isa::neondot) : builder.kernels;
  const WeightKind kind = holds_bytes ? kind_for_bytes(*table.gemm, depth) : WeightKind::f32;
  const auto operand = [&](const Tensor& tensor, Storage bytes, Index lines, bool depth_is_last) {
    return MatMulOperand{.format = format_of(tensor),
                         .staged = staged_format(tensor, kind, bytes),
                         .lines = lines,
                         .depth = depth,
                         .depth_is_last = depth_is_last || lines == 1,
                         .batch_steps = batch_steps_of(tensor, batch)};
  };
  const Index rows = output.count() / elements(batch) / columns;
  MatMulProduct product{&table,
                        kind,
                        batch,
                        operand(left, table.gemm->byte_storage, rows, matmul == nullptr || !matmul->transpose_a),
                        operand(right, Storage::i8, columns, right_depth_is_last),
                        node.has_input(2)};
  const kernels::Bounds bounds =
      bounds_of(output, matmul != nullptr ? ops::Clamp{} : node.as<ops::FullyConnected>()->activation);
  product.epilogue = {
      .min = bounds.min, .max = bounds.max, .offset = format_of(output).zero, .storage = format_of(output).storage};
  if (is_affine(output)) {
    const double scale = double{left.quantization.scale} * right.quantization.scale / output.quantization.scale;
    product.scale.assign(columns + kernels::kColumnSlack, static_cast<float>(scale));
    product.epilogue.saturates = kind != WeightKind::f32 && byte_size(output.type) == 1 &&
                                 bounds.max - bounds.min == 255 &&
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
  const std::string layout =
      text("batch ", product.kernels->isa, ' ', operand.depth, 'x', operand.lines, ' ', operand.depth_is_last, ' ',
           operand.depth_of_step(), ' ', right.type, ' ', operand.format.zero);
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
      stage_panels(*product.kernels, operand, matrix, {0, operand.lines},
                   packed.as<std::byte>() + i * product.packed_bytes());
    }
    return packed;
  });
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

kernels::GemmCall call_for(const MatMulProduct& product, const std::byte* weights, Index columns) {
  static constexpr Index kFirstSegment = 0;
  return {.columns = columns,
          .segments = &kFirstSegment,
          .segment_count = 1,
          .segment_steps = product.left.steps(),
          .weights = weights,
          .column_bytes = product.line_bytes(),
          .weight_zero = product.right.staged.zero};
}

// Quads are not centred, so each column starts from minus its product with a row of the left side's zero point.
void cancel_left_zero(const MatMulProduct& product, const Panels& panels, int32_t* sums, std::byte* row) {
  std::memset(row, 1, product.line_bytes());
  kernels::GemmCall call = call_for(product, panels.weights, panels.columns.size());
  call.rows = 1;
  call.activations = {row};
  call.out = {reinterpret_cast<std::byte*>(sums)};
  call.epilogue.storage = Storage::i32;
  product.kernels->gemm->multiply[product.kind](call);
  product.kernels->convert->multiply_ints(sums, -product.left.staged.zero, call.columns, sums);
}

}  // namespace

bool is_matmul_product(const Graph& graph, const Node& node) {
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

MatMulProduct matmul_product_of(const Builder& builder, const Node& node) {
  const Tensor right = as_multiplied(builder, builder.graph.input(node), builder.graph.input(node, 1));
  MatMulProduct product = describe(builder, node, right);
  merge_batch_axes(product);
  if (right.constant) pack_constant(builder, right, product);
  const Index panel = product.kernels->gemm->panel_columns;
  product.block_columns = std::max<Index>(1, cache_sizes().level2 / 2 / (product.line_bytes() * panel)) * panel;
  return product;
}

const char* name_of_products(const MatMulProduct& product) {
  return product.kind == WeightKind::f32 ? "" : product.kind == WeightKind::i8_quads ? " i8x4" : " i16x2";
}

Index panels_bytes(const MatMulProduct& product, Index columns) {
  const Index padded = round_up(columns, product.kernels->lanes);
  return round_up(padded * (product.line_bytes() + 4) + product.line_bytes(), kCacheLine);
}

Panels stage_right_side(const MatMulProduct& product, const std::byte* right, const float* bias, Index matrix,
                        Range columns, std::byte* scratch) {
  const Index offset = offset_in(product, product.right, matrix);
  const Index padded = round_up(columns.size(), product.kernels->lanes);
  Panels panels{columns, scratch};
  if (product.packed) {
    panels.weights = product.packed->as<std::byte>() + offset / product.right.matrix_bytes() * product.packed_bytes() +
                     columns.begin * product.line_bytes();
  } else {
    stage_panels(*product.kernels, product.right, right + offset, columns, scratch);
  }
  std::byte* const addends = scratch + padded * product.line_bytes();
  if (product.has_bias) {
    std::memcpy(addends, bias + columns.begin, 4 * columns.size());
  } else if (product.left.staged.zero != 0) {
    cancel_left_zero(product, panels, reinterpret_cast<int32_t*>(addends), addends + 4 * padded);
  } else {
    return panels;
  }
  panels.addends = addends;
  return panels;
}

void multiply_rows(const MatMulProduct& product, const Panels& panels, const std::byte* left, Range rows,
                   std::byte* out, std::byte* scratch) {
  const bool is_ready = product.left.has_ready_lines();
  if (!is_ready) stage_lines(*product.kernels, product.left, left, rows, scratch);
  const Index out_size = size_of(product.epilogue.storage);
  for (Index done = 0; done < panels.columns.size(); done += product.block_columns) {
    const Index column = panels.columns.begin + done;
    kernels::GemmCall call = call_for(product, panels.weights + done * product.line_bytes(),
                                      std::min(product.block_columns, panels.columns.end - column));
    call.rows = rows.size();
    call.activations = {is_ready ? const_cast<std::byte*>(left) + rows.begin * product.line_bytes() : scratch,
                        product.line_bytes()};
    call.out = {out + column * out_size, product.right.lines * out_size};
    call.epilogue = product.epilogue;
    if (!product.scale.empty()) call.epilogue.scale = product.scale.data() + column;
    const std::byte* addends = panels.addends != nullptr ? panels.addends + 4 * done : nullptr;
    if (product.has_bias && !product.scale.empty()) {
      call.epilogue.bias = reinterpret_cast<const float*>(addends);
    } else {
      call.initial = addends;
    }
    product.kernels->gemm->multiply[product.kind](call);
  }
}

}  // namespace slipstream::cpu
