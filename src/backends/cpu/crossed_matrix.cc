#include "backends/cpu/crossed_matrix.h"

#include "base/cpu.h"
#include "kernels/convert.h"
#include "kernels/crossing.h"

namespace slipstream::cpu {
namespace {

constexpr Index kTileRows = 6, kMostPanelsInSpan = 16;
// Widening halves takes turns from the adders, so it is done once for as many rows as this.
constexpr Index kLeastRowsToWiden = 18;

bool widens(const PackedMatrix& matrix, Index rows) {
  return matrix.kind == WeightKind::f16 && rows >= kLeastRowsToWiden;
}

// Staging a tile's rows and scaling its sums take part of what is saved. Under a tenth is not worth the larger error,
// or the loss on a core that also runs another thread.
bool saves_cycles(const kernels::Table& table, Index columns, Index depth) {
  const Index vectors = ceil_div(columns, table.lanes);
  const bool ends_narrow = vectors % (table.gemm->panel_columns / table.lanes) == 1;  // Such a tile waits for loads.
  const Index saved = (vectors - (ends_narrow ? 1 : 0)) * (depth * 18 / 25 - 12) - (2 * depth + 40);
  return 10 * saved >= vectors * depth * kTileRows / 2;
}

// So many rows are staged at once. They then pass the weights, a block of so many columns and steps at a time.
struct Blocking {
  Index rows, columns, steps;
  Index span;       // So many columns go through all slices of the depth before the next ones start.
  Index row_bytes;  // With room for their sums.

  Index widened_bytes() const { return 4 * columns * steps; }
};

// Weights that all stay in the cache take few enough rows for those to stay in its first level.
Blocking blocking_of(const kernels::Table& table, const PackedMatrix& matrix) {
  const CacheSizes caches = cache_sizes();
  const auto rows_within = [](Index bytes, Index row) {
    return std::max<Index>(1, bytes / row / kTileRows) * kTileRows;
  };
  const Index columns = round_up(matrix.columns, table.lanes), depth = matrix.depth, panel = table.gemm->panel_columns;
  const Index staged = kernels::staged_row_bytes(depth);
  if (4 * columns * depth <= caches.level2 / 2)
    return {rows_within(caches.level1, staged), columns, depth, columns, staged};
  const Index most_weights = caches.level2 / 4 / Index{sizeof(float)};
  const Index slices = ceil_div(depth * panel, most_weights);
  if (slices == 1)
    return {rows_within(caches.level2, staged), most_weights / depth / panel * panel, depth, columns, staged};
  const Index steps = round_up(ceil_div(depth, slices), kernels::kCrossedSteps);
  const Index span = std::min(columns, kMostPanelsInSpan * panel);
  return {rows_within(caches.level2, 4 * steps), panel, steps, span,
          (ceil_div(staged + 4 * span, kCacheLine) | 1) * kCacheLine};
}

void skip_rows(kernels::GemmCall& call, Index rows) {
  const Index lines = (call.first_x + rows) / call.width;
  call.first_x += rows - lines * call.width;
  call.activations.first += lines * call.activations.line_step;
  call.out.first += lines * call.out.line_step;
  if (call.epilogue.residual_columns > 0) call.residual.first += lines * call.residual.line_step;
}

// One call of multiply_crossed.
struct CrossedProduct {
  const kernels::Table& table;
  const PackedMatrix& matrix;
  Blocking blocking;
  Range columns;
  std::byte* widened;  // Null if the weights are read as they are.
  std::byte* rows;

  // A block with several panels has the whole depth, so each is one piece of memory.
  kernels::Upcoming block_at(Index column, Index step) const {
    const Index width = round_up(std::min(blocking.columns, columns.end - column), table.lanes);
    const Index step_bytes = width * (matrix.column_bytes / matrix.depth);
    const std::byte* const first = matrix.data.get() + column * matrix.column_bytes + step * step_bytes;
    return {first, first + std::min(blocking.steps, matrix.depth - step) * step_bytes};
  }
  bool is_one_block() const { return blocking.columns >= columns.size() && blocking.steps == matrix.depth; }

  void widen(kernels::Upcoming block) const {
    table.convert->decode(block.next, 0, {kernels::Storage::f16}, 1, (block.end - block.next) / 2,
                          reinterpret_cast<float*>(widened));
  }

  kernels::Upcoming block_after(Range span, Index step) const {
    if (step + blocking.steps < matrix.depth) return block_at(span.begin, step + blocking.steps);
    return span.end < columns.end ? block_at(span.end, 0) : kernels::Upcoming{};
  }

  // `call` has the staged rows, and what is upcoming after the last block of all.
  void multiply_slice(kernels::GemmCall call, Range span, Index step) const {
    const Index steps = std::min(blocking.steps, matrix.depth - step), sums = kernels::staged_row_bytes(matrix.depth);
    if (span.begin > 0) skip_columns(call, span.begin);
    if (step + steps < matrix.depth) {
      call.out = call.activations;
      call.out.first += sums;
      call.epilogue = {.storage = kernels::Storage::i32};
    }
    call.segment_steps = steps;
    if (widened != nullptr) call.column_bytes = 4 * steps;
    kernels::Upcoming* const afterwards = call.upcoming;
    for (Index column = span.begin; column < span.end; column += blocking.columns) {
      call.columns = std::min(blocking.columns, span.end - column);
      call.slice = {matrix.depth, step, widened != nullptr ? 0 : step, sums + 4 * (column - span.begin)};
      const bool ends_slice = column + call.columns == span.end;
      kernels::Upcoming next = ends_slice ? block_after(span, step) : block_at(column + call.columns, step);
      call.upcoming = next.next != nullptr ? &next : afterwards;
      if (widened != nullptr && !is_one_block()) widen(block_at(column, step));
      call.weights = widened != nullptr ? widened : matrix.data.get() + column * matrix.column_bytes;
      table.gemm->crossing->multiply[widened != nullptr ? WeightKind::f32 : matrix.kind](call);
      if (!ends_slice) skip_columns(call, blocking.columns);
    }
  }

  void multiply_rows(kernels::GemmCall call) const {
    const Index step = blocking.row_bytes;
    table.gemm->crossing->stage(call, matrix.balance.data(), rows, step);
    call.activations = {rows - call.first_x * step, step, call.width < INT64_MAX ? call.width * step : 0};
    call.segment_count = 1;
    for (Index column = columns.begin; column < columns.end; column += blocking.span) {
      const Range span = {column, std::min(columns.end, column + blocking.span)};
      for (Index first = 0; first < matrix.depth; first += blocking.steps) multiply_slice(call, span, first);
    }
  }
};

}  // namespace

bool gains_by_crossing(const Builder& builder, const MatrixSource& source, WeightKind kind, Index rows) {
  const kernels::Table& table = source.kernels != nullptr ? *source.kernels : builder.kernels;
  if (table.gemm->crossing == nullptr || !builder.options.crosses_products || kind > WeightKind::f16) return false;
  if (source.depth > kernels::kMostCrossedDepth || !saves_cycles(table, source.columns, source.depth)) return false;
  // The deepest layers of a network have so many zeros that leaving those out gains more. So do all layers where
  // half-width multipliers leave time to find them.
  constexpr Index kDeep = 2048;
  if (source.meets_zeros && (source.depth >= kDeep || halves_wide_vectors())) return false;
  return rows >= 6 * kTileRows;  // Fewer wait for their weights.
}

void balance(const kernels::CrossingKernels& crossing, PackedMatrix& matrix) {
  const Index factors = matrix.depth + kernels::kColumnSlack, columns = matrix.columns + kernels::kColumnSlack;
  std::vector<float> numbers(factors + 2 * columns), spare(matrix.depth);
  const kernels::Balance parts = {numbers.data(), &numbers[factors], &numbers[factors + columns], spare.data()};
  if (!crossing.balance(matrix.kind, matrix.data.get(), matrix.columns, matrix.depth, parts)) return;
  matrix.balance = std::move(numbers);
  matrix.skips_zeros = false;
}

Index crossed_scratch_bytes(const kernels::Table& table, const PackedMatrix& matrix, Index rows) {
  const Blocking blocking = blocking_of(table, matrix);
  return std::min(rows, blocking.rows) * blocking.row_bytes + (widens(matrix, rows) ? blocking.widened_bytes() : 0);
}

void multiply_crossed(const kernels::Table& table, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
                      std::byte* scratch) {
  set_weights(call, matrix);
  call.column_scales = matrix.balance.data() + matrix.depth + kernels::kColumnSlack;
  call.column_sums = call.column_scales + matrix.columns + kernels::kColumnSlack;

  const Blocking blocking = blocking_of(table, matrix);
  const bool is_widened = widens(matrix, call.rows);
  const CrossedProduct product = {table,
                                  matrix,
                                  blocking,
                                  columns,
                                  is_widened ? scratch : nullptr,
                                  scratch + (is_widened ? blocking.widened_bytes() : 0)};
  if (is_widened && product.is_one_block()) product.widen(product.block_at(columns.begin, 0));
  kernels::Upcoming* const afterwards = call.upcoming;
  const Index rows = call.rows, turns = ceil_div(rows, blocking.rows);
  for (Index turn = 0; turn < turns; ++turn) {
    kernels::Upcoming first_block = product.block_at(columns.begin, 0);
    call.upcoming = turn + 1 < turns && !product.is_one_block() ? &first_block : afterwards;
    call.rows = part_of(rows, turn, turns, kTileRows).size();
    product.multiply_rows(call);
    skip_rows(call, call.rows);
  }
}

}  // namespace slipstream::cpu
