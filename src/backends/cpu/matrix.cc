#include "backends/cpu/matrix.h"

#include "base/cpu.h"

namespace slipstream::cpu {
namespace {

template <class T>
void advance(const T*& per_column, Index columns) {
  if (per_column != nullptr) per_column += columns;
}

void skip_columns(kernels::GemmCall& call, Index columns) {
  call.weights += columns * call.column_bytes;
  call.out.first += columns * size_of(call.epilogue.storage);
  if (call.initial != nullptr) call.initial = static_cast<const int32_t*>(call.initial) + columns;
  advance(call.column_sums, columns);
  advance(call.epilogue.scale, columns);
  advance(call.epilogue.bias, columns);
  advance(call.epilogue.slope, columns);
  call.epilogue.residual_columns = std::max<Index>(0, call.epilogue.residual_columns - columns);
  if (call.epilogue.residual_columns > 0) call.residual.first += 4 * columns;
}

}  // namespace

std::string_view name_of(WeightKind kind) {
  constexpr std::string_view kNames[] = {"f32",  "f16", "i16x2",        "i8x2",        "u8x2",
                                         "i8x4", "i4",  "i8x4 guarded", "u8x4 guarded"};
  return kNames[static_cast<int>(kind)];
}

std::optional<WeightKind> guarded_kind(const kernels::GemmKernels& gemm, Index steps, int32_t zero) {
  if (gemm.multiply[static_cast<int>(WeightKind::i8_guarded)] == nullptr || steps > kernels::kMostGuardedSteps)
    return std::nullopt;
  return zero < 96 ? WeightKind::i8_guarded : WeightKind::u8_guarded;
}

kernels::Storage activation_storage(const kernels::GemmKernels& gemm, WeightKind kind) {
  if (step_depth(kind) < 4) return step_depth(kind) == 1 ? kernels::Storage::f32 : kernels::Storage::i16;
  return kind == WeightKind::u8_guarded ? kernels::Storage::i8 : gemm.byte_storage;
}

void set_weights(kernels::GemmCall& call, const PackedMatrix& matrix) {
  call.weights = matrix.data.get();
  call.column_bytes = matrix.column_bytes;
  call.weight_zero = matrix.weight_zero;
  call.extremes = matrix.extremes.data();
}

void multiply(const kernels::GemmKernels& gemm, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
              std::byte* scratch, const kernels::TileKernels* tiles) {
  static const Index budget = cache_sizes().level2 / 2;
  set_weights(call, matrix);
  if (columns.begin > 0) skip_columns(call, columns.begin);
  call.columns = columns.size();
  if (matrix.skips_zeros &&
      gemm.skipping->multiply[static_cast<int>(matrix.kind)](call, scratch, halves_wide_vectors()))
    return;

  Index block = columns.size();
  if (call.rows > 6 && block * matrix.column_bytes > budget) {
    block = std::max<Index>(1, budget / matrix.column_bytes / gemm.panel_columns) * gemm.panel_columns;
  }
  kernels::Upcoming* const afterwards = call.upcoming;
  for (Index left = columns.size(); left > 0; left -= block) {
    call.columns = std::min(block, left);
    const Index next = columns.end - left + call.columns;
    kernels::Upcoming next_block = matrix.memory_of({next, std::min(next + block, columns.end)});
    call.upcoming = left > block ? &next_block : afterwards;
    if (tiles == nullptr || !tiles->multiply(call, scratch)) gemm.multiply[static_cast<int>(matrix.kind)](call);
    if (left > block) skip_columns(call, block);
  }
}

}  // namespace slipstream::cpu
