#include "backends/cpu/matrix.h"

#include <bit>

#include "base/cpu.h"
#include "base/leave_trail.h"
#include "kernels/convert.h"

namespace slipstream::cpu {
namespace {

template <class T>
void advance(const T*& per_column, Index columns) {
  if (per_column != nullptr) per_column += columns;
}

// Whole panels whose weights take up to `budget` bytes, but at least one.
Index columns_within(Index budget, Index column_bytes, Index panel_columns) {
  return std::max<Index>(1, budget / column_bytes / panel_columns) * panel_columns;
}

Index widened_column_bytes(const PackedMatrix& matrix) {
  if (matrix.kind == WeightKind::i4_blocks) return matrix.depth / kernels::kNibbleBlock * kernels::kUnpackedBlockBytes;
  return takes_floats(matrix.kind) ? 4 * matrix.depth : matrix.depth;
}

bool gains_by_widening(const kernels::Table& kernels, WeightKind kind, Index rows) {
  const Index least_rows = converts_on_multipliers() ? 28 : 48;
  if (kind == WeightKind::i4_blocks) return rows >= least_rows && kernels.gemm->unpacking != nullptr;
  if (packed_steps(kind) > 1) return rows >= least_rows && (converts_on_multipliers() || kernels.tiles != nullptr);
  if (kind != WeightKind::f16) return rows >= least_rows && kind == WeightKind::i8_floats;
  if (converts_on_multipliers()) return rows >= least_rows;
  return rows >= 2 * least_rows && kernels.lanes >= 16 && !halves_wide_vectors();
}

Index widened_columns(const kernels::Table& kernels, const PackedMatrix& matrix) {
  return columns_within(cache_sizes().level2 / 4, widened_column_bytes(matrix), kernels.gemm->panel_columns);
}

// The bytes of weights that all rows pass before the next ones. Wide panels read them so fast that they must be safe in
// a cache that another thread may share, beside the next block. Rows that are looked over first would be so again for
// each block.
Index block_bytes(const kernels::GemmKernels& gemm, const PackedMatrix& matrix, const kernels::GemmCall& call,
                  bool in_tiles) {
  constexpr Index kLeastRows = 96, kWidePanel = 64;
  static const Index level2 = cache_sizes().level2;
  if (gemm.panel_columns < kWidePanel || in_tiles) return level2 / 2;
  if (takes_floats(matrix.kind)) return level2 / 4;
  const bool keeps_rows = call.rows >= kLeastRows && matrix.weight_zero == 0 && matrix.kind == WeightKind::i8_quads &&
                          4 * call.rows * call.segment_count * call.segment_steps <= level2 / 4;
  return keeps_rows ? level2 / 16 : level2 / 2;
}

// Points the call at the columns' weights. Returns true if it has also been computed, by leaving out zeros.
bool begin_product(const kernels::GemmKernels& gemm, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
                   std::byte* scratch) {
  set_weights(call, matrix);
  if (columns.begin > 0) skip_columns(call, columns.begin);
  call.columns = columns.size();
  return matrix.skips_zeros && gemm.skipping->multiply[matrix.kind](call, scratch, halves_wide_vectors());
}

// Calls `compute` for each block of the columns, with the next block's weights as what is upcoming.
void for_each_block(const PackedMatrix& matrix, kernels::GemmCall& call, Range columns, Index block, auto compute) {
  kernels::Upcoming* const afterwards = call.upcoming;
  for (Index left = columns.size(); left > 0; left -= block) {
    call.columns = std::min(block, left);
    const Index next = columns.end - left + call.columns;
    kernels::Upcoming next_block = matrix.memory_of({next, std::min(next + block, columns.end)});
    call.upcoming = left > block ? &next_block : afterwards;
    compute();
    if (left > block) skip_columns(call, block);
  }
}

}  // namespace

std::string_view name_of(WeightKind kind) {
  using enum WeightKind;
  static constexpr kernels::ByKind<const char*> kNames = {{f32, "f32"},
                                                          {f16, "f16"},
                                                          {i8_floats, "i8"},
                                                          {i16_pairs, "i16x2"},
                                                          {i8_pairs, "i8x2"},
                                                          {u8_pairs, "u8x2"},
                                                          {i8_quads, "i8x4"},
                                                          {i4_quads, "i4x4"},
                                                          {i2_quads, "i2x4"},
                                                          {i4_blocks, "i4"},
                                                          {i8_guarded, "i8x4 guarded"},
                                                          {u8_guarded, "u8x4 guarded"}};
  return kNames[kind];
}

std::optional<WeightKind> guarded_kind(const kernels::GemmKernels& gemm, Index steps, int32_t zero) {
  if (gemm.multiply[WeightKind::i8_guarded] == nullptr || steps > kernels::kMostGuardedSteps) return std::nullopt;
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
  call.outliers = matrix.outliers.lists();
  call.keeps_order = matrix.skips_zeros;
  call.extremes = matrix.extremes.data();
}

void skip_columns(kernels::GemmCall& call, Index columns) {
  call.weights += columns * call.column_bytes;
  call.out.first += columns * size_of(call.epilogue.storage);
  if (call.initial != nullptr) call.initial = static_cast<const int32_t*>(call.initial) + columns;
  advance(call.outliers, columns / kernels::kOutlierColumns);
  advance(call.column_sums, columns);
  advance(call.column_scales, columns);
  advance(call.epilogue.scale, columns);
  advance(call.epilogue.bias, columns);
  advance(call.epilogue.residual_weights, columns);
  advance(call.epilogue.slope, columns);
  call.epilogue.residual_columns = std::max<Index>(0, call.epilogue.residual_columns - columns);
  if (call.epilogue.residual_columns > 0) call.residual.first += 4 * columns;
}

std::vector<int32_t> first_sums(std::span<const double> bias, Index columns, WeightKind kind, int32_t input_zero,
                                std::span<const int32_t> sums) {
  std::vector<int32_t> initial(columns + kernels::kColumnSlack);
  for (Index column = 0; column < columns; ++column) {
    const double value = bias.empty() ? 0 : bias[column];
    const Index correction = input_zero != 0 ? Index{input_zero} * sums[column] : 0;
    initial[column] = has_float_sums(kind)
                          ? std::bit_cast<int32_t>(static_cast<float>(value - static_cast<double>(correction)))
                          : static_cast<int32_t>(static_cast<Index>(value) - correction);
  }
  return initial;
}

void fold_image_scale(const kernels::ConvertKernels& convert, kernels::RowScale scale, kernels::Storage storage,
                      std::span<const int32_t> sums, Index columns, Range some, std::byte* scratch,
                      kernels::GemmCall& call) {
  auto* scales = reinterpret_cast<float*>(scratch);
  auto* initial = reinterpret_cast<int32_t*>(scales + columns + kernels::kColumnSlack);
  convert.decode(call.epilogue.scale + some.begin, 0, {.scale = scale.scale}, 1, some.size() + kernels::kColumnSlack,
                 scales + some.begin);
  call.epilogue.scale = scales;
  if (sums.empty()) return;
  convert.multiply_ints(sums.data() + some.begin, -stored_zero(scale, storage), some.size(), initial + some.begin);
  call.initial = initial;
}

void multiply(const kernels::GemmKernels& gemm, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
              std::byte* scratch, const kernels::TileKernels* tiles) {
  leave_trail();
  if (begin_product(gemm, matrix, call, columns, scratch)) return;
  const Index budget = block_bytes(gemm, matrix, call, tiles != nullptr);
  const bool is_large = call.rows > 6 && columns.size() * matrix.column_bytes > budget;
  const Index block = is_large ? columns_within(budget, matrix.column_bytes, gemm.panel_columns) : columns.size();
  for_each_block(matrix, call, columns, block, [&] {
    if (tiles == nullptr || !tiles->multiply(call, scratch)) gemm.multiply[matrix.kind](call);
  });
}

Index widening_scratch_bytes(const kernels::Table& kernels, const PackedMatrix& matrix, Index rows) {
  if (!gains_by_widening(kernels, matrix.kind, rows)) return 0;
  const Index columns = std::min(widened_columns(kernels, matrix), round_up(matrix.columns, kernels.lanes));
  const Index bytes = columns * widened_column_bytes(matrix);
  return bytes <= cache_sizes().level2 / 2 ? bytes : 0;
}

void multiply_widened(const kernels::Table& kernels, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
                      std::byte* scratch, const kernels::TileKernels* tiles) {
  if (begin_product(*kernels.gemm, matrix, call, columns, scratch)) return;
  for_each_block(matrix, call, columns, widened_columns(kernels, matrix), [&] {
    kernels::GemmCall widened = call;
    widened.weights = scratch;
    widened.column_bytes = widened_column_bytes(matrix);
    if (!takes_floats(matrix.kind)) {
      kernels.gemm->unpacking->unpack[matrix.kind](call.weights, call.columns, matrix.depth, scratch);
      if (matrix.kind == WeightKind::i4_blocks) return kernels.gemm->unpacking->multiply_blocks(widened);
      if (tiles == nullptr || !tiles->multiply(widened, scratch + widening_scratch_bytes(kernels, matrix, call.rows)))
        kernels.gemm->multiply[WeightKind::i8_quads](widened);
      return;
    }
    const kernels::Storage storage = matrix.kind == WeightKind::f16 ? kernels::Storage::f16 : kernels::Storage::i8;
    const Index count = round_up(call.columns, kernels.lanes) * matrix.depth;
    kernels.convert->decode(call.weights, 0, {storage}, 1, count, reinterpret_cast<float*>(scratch));
    kernels.gemm->multiply[WeightKind::f32](widened);
  });
}

}  // namespace slipstream::cpu
