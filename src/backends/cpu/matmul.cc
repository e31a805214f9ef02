// Products whose right side is a batch of matrices, or is known only at run time. Quantised ones run in float on
// centred values, and dynamic-range ones on their real weights.
#include <algorithm>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "base/cpu.h"
#include "base/error.h"
#include "kernels/gemm.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

constexpr Index kRowsAtOnce = 96;

struct Side {
  Format format;
  bool depth_is_last;
  Dims batch_steps;  // In bytes, per axis of the result's batch.
};

struct Product {
  const kernels::Table* kernels;
  Index rows, columns, depth;
  Dims batch;
  Side left, right;
  bool has_bias = false;
  std::vector<float> scale = {};
  kernels::Epilogue epilogue = {};
  std::shared_ptr<const Buffer> packed = nullptr;  // The right side, if it is constant.
  Index block_columns = 0, row_parts = 1;

  Index padded_columns() const { return round_up(columns, kernels->lanes); }
};

// Centred floats from `lines` runs of `length`, written as they lie or, with `turn`, as `length` runs of `lines`.
void stage(const Product& product, Format format, const std::byte* from, Index line_step, Index lines, Index length,
           bool turn, float* to, Index to_step) {
  if (!turn) {
    return product.kernels->convert->restore(from, line_step, format.storage, -format.zero, lines, length, Storage::f32,
                                             to, 4 * to_step);
  }
  const auto transpose = [&](const void* floats, Index step, Range some_lines, Range part) {
    product.kernels->movement->transpose({part.size(), some_lines.size(), 4, 4, step, 4 * to_step, 4},
                                         static_cast<const std::byte*>(floats),
                                         reinterpret_cast<std::byte*>(to + part.begin * to_step + some_lines.begin));
  };
  if (format.storage == Storage::f32) return transpose(from, line_step, {0, lines}, {0, length});
  constexpr Index kLines = 16, kLength = 128;
  float block[kLines * kLength];
  for (Index line = 0; line < lines; line += kLines) {
    for (Index i = 0; i < length; i += kLength) {
      const Range some_lines = {line, std::min(lines, line + kLines)}, part = {i, std::min(length, i + kLength)};
      stage(product, format, from + line * line_step + i * size_of(format.storage), line_step, some_lines.size(),
            part.size(), false, block, kLength);
      transpose(block, 4 * kLength, some_lines, part);
    }
  }
}

void pack_columns(const Product& product, const std::byte* matrix, Range columns, float* to) {
  const Index size = size_of(product.right.format.storage), depth = product.depth;
  for (Index first = columns.begin; first < columns.end; first += product.kernels->gemm->panel_columns) {
    const Index count = std::min(product.kernels->gemm->panel_columns, columns.end - first);
    const Index width = round_up(count, product.kernels->lanes);
    if (product.right.depth_is_last) {
      stage(product, product.right.format, matrix + first * depth * size, depth * size, count, depth, true, to, width);
    } else {
      stage(product, product.right.format, matrix + first * size, product.columns * size, depth, count, false, to,
            width);
    }
    to += width * depth;
  }
}

Index offset_in(const Product& product, const Side& side, Index matrix) {
  Index offset = 0;
  for (int axis = product.batch.size() - 1; matrix > 0; matrix /= product.batch[axis--]) {
    offset += matrix % product.batch[axis] * side.batch_steps[axis];
  }
  return offset;
}

void multiply_block(const Product& product, const Frame& frame, Index matrix, Range rows, Range columns,
                    float* scratch) {
  const Index depth = product.depth, left_size = size_of(product.left.format.storage);
  const Index right_offset = offset_in(product, product.right, matrix), out_size = size_of(product.epilogue.storage);
  float *weights = scratch, *bias = weights + product.block_columns * depth, *staged = bias + product.block_columns;
  if (product.packed) {
    const Index position = right_offset / (depth * product.columns * size_of(product.right.format.storage));
    weights = product.packed->as<float>() + (position * product.padded_columns() + columns.begin) * depth;
  } else {
    pack_columns(product, frame.in(1) + right_offset, columns, weights);
  }
  if (product.has_bias) std::copy_n(frame.in<float>(2) + columns.begin, columns.size(), bias);

  constexpr Index kSegment = 0;
  kernels::GemmCall call{.columns = columns.size(),
                         .segments = &kSegment,
                         .segment_count = 1,
                         .segment_steps = depth,
                         .weights = reinterpret_cast<const std::byte*>(weights),
                         .column_bytes = 4 * depth,
                         .initial = product.has_bias ? bias : nullptr,
                         .epilogue = product.epilogue};
  if (!product.scale.empty()) call.epilogue.scale = product.scale.data();
  std::byte* left = frame.state<std::byte>(0) + offset_in(product, product.left, matrix);
  for (Index row = rows.begin; row < rows.end; row += kRowsAtOnce) {
    call.rows = std::min(kRowsAtOnce, rows.end - row);
    call.activations = {reinterpret_cast<std::byte*>(staged), 4 * depth};
    if (!product.left.depth_is_last) {
      stage(product, product.left.format, left + row * left_size, product.rows * left_size, depth, call.rows, true,
            staged, depth);
    } else if (product.left.format.storage != Storage::f32) {
      stage(product, product.left.format, left + row * depth * left_size, depth * left_size, call.rows, depth, false,
            staged, depth);
    } else {
      call.activations.first = left + row * depth * left_size;
    }
    call.out = {frame.out() + ((matrix * product.rows + row) * product.columns + columns.begin) * out_size,
                product.columns * out_size};
    product.kernels->gemm->multiply[static_cast<int>(kernels::WeightKind::f32)](call);
  }
}

bool accepts(const Graph& graph, const Node& node) {
  if (!node.is<ops::MatMul>() && !node.is<ops::FullyConnected>()) return false;
  const Tensor &left = graph.input(node), &right = graph.input(node, 1), &output = graph.output(node);
  if (left.type == DType::f32) {
    const bool is_dynamic = node.is<ops::MatMul>() && right.constant && right.type == DType::i8 && right.quantization;
    return (right.type == DType::f32 || is_dynamic) && output.type == DType::f32;
  }
  return !node.has_input(2) && is_affine(left) && is_affine(right) && is_affine(output);
}

Side describe_side(const Tensor& tensor, bool depth_is_last, const Dims& batch) {
  Side side{format_of(tensor), depth_is_last, {}};
  if (batch.empty()) return side;
  Dims own = tensor.shape;
  own.erase(own.size() - 1);
  own.erase(own.size() - 1);
  side.batch_steps = broadcast_strides(own, batch);
  for (Index& step : side.batch_steps) step *= tensor.bytes() / elements(own);
  return side;
}

Tensor as_multiplied(const Builder& builder, const Tensor& left, const Tensor& right) {
  if (left.type != DType::f32 || right.type == DType::f32) return right;
  const std::string key = text("real ", right.shape, ' ', fingerprint(right.quantization));
  const auto widen = [&] { return Constant::widening(right.constant, right.shape, right.quantization); };
  return {DType::f32, right.shape, {}, *builder.weights.get<ConstantPtr>(right.constant, key, widen)};
}

Product describe(const Builder& builder, const Node& node, const Tensor& right) {
  const Tensor &left = builder.graph.input(node), &output = builder.graph.output(node);
  const auto* matmul = node.as<ops::MatMul>();
  const bool right_depth_is_last = matmul == nullptr || matmul->transpose_b;
  Dims batch;
  for (int axis = 0; matmul != nullptr && axis < output.shape.size() - 2; ++axis) batch.push_back(output.shape[axis]);
  const Index columns = output.shape.back(), depth = right.shape[right.shape.size() - (right_depth_is_last ? 1 : 2)];
  require(depth > 0, "it multiplies no empty matrices");
  Product product{&builder.kernels,
                  output.count() / elements(batch) / columns,
                  columns,
                  depth,
                  batch,
                  describe_side(left, matmul == nullptr || !matmul->transpose_a, batch),
                  describe_side(right, right_depth_is_last, batch),
                  node.has_input(2)};
  const kernels::Bounds bounds =
      bounds_of(output, matmul != nullptr ? ops::Clamp{} : node.as<ops::FullyConnected>()->activation);
  product.epilogue = {
      .min = bounds.min, .max = bounds.max, .offset = format_of(output).zero, .storage = format_of(output).storage};
  if (is_affine(output)) {
    const double scale = double{left.quantization.scale} * right.quantization.scale / output.quantization.scale;
    product.scale.assign(columns + kernels::kColumnSlack, static_cast<float>(scale));
  }
  return product;
}

void pack_constant(const Builder& builder, const Tensor& right, Product& product) {
  const Index count = product.depth * product.columns, matrices = right.count() / count,
              floats = product.depth * product.padded_columns();
  const std::string layout = text("batch ", builder.kernels.isa, ' ', product.depth, 'x', product.columns, ' ',
                                  product.right.depth_is_last, ' ', right.type, ' ', product.right.format.zero);
  product.packed = builder.weights.get<Buffer>(right.constant, layout, [&] {
    Buffer packed = Buffer::zeroed(4 * matrices * floats);
    const Constant::Stored& stored = right.constant->stored();
    std::vector<float> widened(stored.type != right.type ? count : 0);
    for (Index i = 0; i < matrices; ++i) {
      const std::byte* matrix = reinterpret_cast<const std::byte*>(widened.data());
      if (widened.empty()) {
        matrix = right.constant->as<std::byte>() + i * right.bytes() / matrices;
      } else {
        read_reals(*builder.kernels.convert, stored, i * count, count, widened.data());
      }
      pack_columns(product, matrix, {0, product.columns}, packed.as<float>() + i * floats);
    }
    return packed;
  });
}

void build(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts(builder.graph, node)) return;
  const Tensor right = as_multiplied(builder, builder.graph.input(node), builder.graph.input(node, 1));
  Product product = describe(builder, node, right);
  Step step{.kernel = "matmul", .inputs = node.inputs, .outputs = node.outputs};
  if (right.constant) {
    pack_constant(builder, right, product);
    step.inputs[1] = kNoTensor;
    step.weight_bytes = product.packed->size();
  }

  const Index panel = builder.kernels.gemm->panel_columns, matrices = elements(product.batch);
  step.macs = matrices * product.rows * product.columns * product.depth;
  const Index wanted =
      task_count(builder.threads, INT32_MAX,
                 matrices * (product.rows + 8) * product.columns * product.depth / (2 * builder.kernels.lanes));
  const Index fitting = std::max<Index>(1, cache_sizes().level2 / 2 / (4 * product.depth * panel)) * panel;
  product.block_columns = std::min(fitting, round_up(ceil_div(product.columns, ceil_div(wanted, matrices)), panel));
  const Index blocks = ceil_div(product.columns, product.block_columns);
  product.row_parts = std::min(ceil_div(wanted, matrices * blocks), ceil_div(product.rows, 12));
  step.thread_scratch_bytes =
      4 * (product.block_columns * (product.depth + 1) + std::min(kRowsAtOnce, product.rows) * product.depth);

  const Index units = matrices * blocks * product.row_parts, tasks = std::min(wanted, units);
  step.run = [=, product = std::move(product)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const Range part = part_of(units, task, tasks);
      for (Index unit = part.begin; unit < part.end; ++unit) {
        const Index block = unit / product.row_parts, column = block % blocks * product.block_columns;
        multiply_block(
            product, frame, block / blocks, part_of(product.rows, unit % product.row_parts, product.row_parts, 6),
            {column, std::min(product.columns, column + product.block_columns)}, frame.scratch<float>(thread));
      }
    });
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kMatMulFamily = {accepts, build};

}  // namespace slipstream::cpu
