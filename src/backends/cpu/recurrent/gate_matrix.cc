#include "backends/cpu/recurrent/gate_matrix.h"

#include <cstring>

#include "backends/cpu/conv/layers.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

// Holds on to the parts, so that no other constant can take an address by which the cache knows one.
struct Stacked {
  std::shared_ptr<const PackedMatrix> matrix;
  std::vector<ConstantPtr> later_parts;
};

WeightKind kind_for(const kernels::GemmKernels& gemm, const Tensor& weights, GateMatrix::Rows rows) {
  if (weights.type == DType::f32) return WeightKind::f32;
  if (gemm.multiply[WeightKind::i8_quads] != nullptr) return WeightKind::i8_quads;
  return guarded_kind(gemm, ceil_div(weights.shape[1], 4), rows.zero_point + 128).value_or(WeightKind::i8_pairs);
}

// The stored numbers of the parts, one after another.
Tensor stack(const Graph& graph, const std::vector<TensorId>& parts) {
  const Tensor& first = graph[parts[0]];
  const Dims shape = {first.shape[0] * std::ssize(parts), first.shape[1]};
  Buffer values(byte_size(first.type, elements(shape)));
  for (Index i = 0; i < std::ssize(parts); ++i) {
    const Constant::Stored& stored = graph[parts[i]].constant->stored();
    if (stored.type == first.type) {
      std::memcpy(values.data() + i * first.bytes(), stored.data, first.bytes());
    } else {
      widen_to_float(stored, 0, first.count(), values.as<float>() + i * first.count());
    }
  }
  return {first.type, shape, {}, Constant::owning(std::move(values), first.type, shape)};
}

std::shared_ptr<const PackedMatrix> pack_stacked(const Builder& builder, const std::vector<TensorId>& parts,
                                                 GateMatrix::Rows rows) {
  const Tensor& first = builder.graph[parts[0]];
  const Index depth = first.shape[1];
  const WeightKind kind = kind_for(*builder.kernels.gemm, first, rows);
  Stacked stacked;
  std::string layout = text("gates ", name_of(kind), ' ', builder.kernels.isa, ' ', first.shape);
  for (size_t i = 1; i < parts.size(); ++i) {
    stacked.later_parts.push_back(builder.graph[parts[i]].constant);
    layout += text(' ', reinterpret_cast<uintptr_t>(stacked.later_parts.back().get()));
  }
  const auto pack = [&] {
    const Tensor all = stack(builder.graph, parts);
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      list.push_back({0, column * depth, depth});
      return column;
    };
    stacked.matrix = pack_matrix(builder, {all, all.shape[0], round_up(depth, step_depth(kind)), runs, "rows"}, kind);
    return stacked;
  };
  return builder.weights.get<Stacked>(first.constant, layout, pack)->matrix;
}

}  // namespace

GateMatrix::GateMatrix(const Builder& builder, const std::vector<TensorId>& parts, const std::vector<TensorId>& biases,
                       Rows rows)
    : kernels_(builder.kernels),
      rows_(rows),
      depth_(builder.graph[parts[0]].shape[1]),
      quantizes_(rows.type != builder.graph[parts[0]].type),
      matrix_(pack_stacked(builder, parts, rows)),
      storage_(activation_storage(*kernels_.gemm, matrix_->kind)),
      source_bytes_(byte_size(rows.type, depth_)),
      scale_offset_(row_scale_offset(depth_, storage_)),
      staged_bytes_(round_up(scale_offset_ + Index{sizeof(kernels::RowScale)}, kCacheLine)),
      sums_bytes_(round_up(4 * (columns() + kernels::kColumnSlack), kCacheLine)),
      terms_(std::make_shared<Terms>()) {
  add_terms(builder.graph, parts, biases);
  describe_call();
}

void GateMatrix::describe_call() {
  static constexpr Index kOneSegment = 0;
  call_ = {.columns = columns(),
           .activations = {nullptr, staged_bytes_},
           .out = {nullptr, sums_bytes_},
           .segments = &kOneSegment,
           .segment_count = 1,
           .segment_steps = scale_offset_ / 4,
           .weights = matrix_->data.get(),
           .column_bytes = matrix_->column_bytes,
           .weight_zero = matrix_->weight_zero,
           .extremes = matrix_->extremes.data()};
  if (quantizes_) {
    call_.row_scale_step = staged_bytes_;
    call_.column_sums = size_of(storage_) == 1 ? matrix_->float_sums.data() : nullptr;
    call_.epilogue = {.scale = terms_->scales.data(), .bias = reinterpret_cast<const float*>(terms_->biases.data())};
  } else {
    call_.initial = terms_->biases.data();
    call_.epilogue.storage = Storage::i32;
  }
  panels_ = columns() / kernels_.gemm->panel_columns;
  cycles_per_row_ = columns() * call_.segment_steps / (2 * Index{kernels_.lanes});
}

void GateMatrix::add_terms(const Graph& graph, const std::vector<TensorId>& parts,
                           const std::vector<TensorId>& biases) {
  const Index width = graph[parts[0]].shape[0];
  terms_->biases.resize(columns() + kernels::kColumnSlack);
  for (size_t i = 0; i < biases.size(); ++i)
    std::memcpy(&terms_->biases[i * width], graph[biases[i]].constant->data(), 4 * width);
  if (quantizes_) {
    for (const TensorId part : parts)
      terms_->scales.insert(terms_->scales.end(), width, graph[part].quantization.scale);
    terms_->scales.resize(terms_->biases.size());
  } else if (size_of(storage_) == 1) {
    const Index zero = rows_.zero_point + (storage_ == Storage::u8 ? 128 : 0);
    for (Index column = 0; column < columns(); ++column) {
      terms_->biases[column] = static_cast<int32_t>(terms_->biases[column] - zero * matrix_->sums[column]);
    }
  }
}

void GateMatrix::stage(const std::byte* row, std::byte* staged) const {
  const kernels::ConvertKernels& convert = *kernels_.convert;
  if (storage_ == Storage::f32) {
    std::memcpy(staged, row, source_bytes_);
  } else if (!quantizes_) {
    const int32_t offset = storage_ == Storage::i16 ? -rows_.zero_point : (storage_ == Storage::u8 ? 128 : 0);
    convert.restore(row, 0, Storage::i8, offset, 1, depth_, storage_, staged, 0);
  } else {
    const auto* values = reinterpret_cast<const float*>(row);
    const kernels::RowScale scale = dynamic_scale(convert.bounds_of(values, depth_), rows_.asymmetric);
    const int32_t zero = stored_zero(scale, storage_);
    convert.encode(values, 1 / scale.scale, {-scale.zero, 255 - scale.zero}, zero, true, 1, depth_, storage_, staged,
                   0);
    std::memcpy(staged + scale_offset_, &scale, sizeof scale);
  }
}

void GateMatrix::multiply(const std::byte* staged, Index rows, std::byte* sums, ThreadPool& pool) const {
  // Each thread keeps to its own columns, whose weights then stay in its cache from step to step.
  const Index panel = kernels_.gemm->panel_columns, cycles = std::max<Index>(rows, 3) * cycles_per_row_;
  const Index tasks = std::min<Index>(pool.threads(), task_count(pool.threads(), panels_, cycles));
  pool.parallel_for(tasks, [&](Index task, int /*thread*/) {
    kernels::GemmCall call = call_;
    call.rows = rows;
    call.activations.first = const_cast<std::byte*>(staged);
    call.out.first = sums;
    if (quantizes_) call.row_scales = reinterpret_cast<const kernels::RowScale*>(staged + scale_offset_);
    if (tasks == 1 && rows == 1) return kernels_.gemm->multiply[matrix_->kind](call);
    cpu::multiply(*kernels_.gemm, *matrix_, call, part_of(columns(), task, tasks, panel));
  });
}

}  // namespace slipstream::cpu
