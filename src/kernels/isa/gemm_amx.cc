// Byte products in AMX's tiles, from the same panels of weights as VNNI reads. A block of rows is first copied, which
// joins their segments and aligns them. Sums leave the tiles only through memory, and are finished from there.
#include "kernels/isa/gemm_loops.h"
#include "kernels/simd/tiles.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// A tile is a slice of 16 steps, of 16 rows or 16 columns. A block has up to two by two tiles of sums.
constexpr int kSlice = kLanes, kBlockRows = 2 * kSlice, kFinishedRows = TileRows::kMost;
enum Tile { kUpperLeft, kUpperRight, kLowerLeft, kLowerRight, kUpperRows, kLowerRows, kLeftWeights, kRightWeights };

// On Emerald Rapids, passing a vector of sums through memory takes as long as up to eight steps of VNNI, and setting up
// the tiles as long as 500. The limits leave room for a core whose other thread slows the tiles fourfold.
SLIPSTREAM_INLINE bool pays(Index rows, Index steps, Index columns) {
  return rows >= 12 && steps >= kSlice && least<Index>(rows, 1 << 12) * steps * ceil_div(columns, kLanes) >= 1 << 12;
}

// An odd number of cache lines, so that the rows do not compete for a few sets.
SLIPSTREAM_INLINE Index row_bytes(Index steps) { return (ceil_div(steps, kSlice) | 1) * kVectorBytes; }

struct Block {
  std::byte* activations;
  Index steps;
  int count = 0;
  // Rows are finished eight at a time, so the last one is repeated up to a multiple of that.
  std::byte* out[kBlockRows] = {};
  const std::byte *residual[kBlockRows] = {}, *scales[kBlockRows] = {};
  int32_t notes[kBlockRows] = {};
};

struct RowsOfBlock {
  std::byte* const* out;
  const std::byte *const *residual, *const *scales;
  const int32_t* notes;
};

SLIPSTREAM_INLINE void copy_row(const GemmCall& call, const std::byte* from, std::byte* to) {
  const Index bytes = 4 * call.segment_steps;
  for (Index segment = 0; segment < call.segment_count; ++segment) {
    const std::byte* in = from + call.segments[segment];
    std::byte* out = to + segment * bytes;
    Index i = 0;
    for (; i + kVectorBytes <= bytes; i += kVectorBytes) {
      store_raw(out + i, load_raw<U8>(in + i));
      asm("" : "+r"(i));  // Or the compiler turns the loop into a call.
    }
    if (i < bytes) store_bytes(out + i, load_bytes(in + i, bytes - i), bytes - i);
  }
}

// No weights lie beyond the last step, so a last slice that is not whole starts early, with zeros for the steps that
// the one before it had.
SLIPSTREAM_INLINE void shift_last_slice(Index steps, std::byte* row) {
  constexpr I32 kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Index rest = steps % kSlice;
  const I32 is_new = kLaneNumbers >= static_cast<int32_t>(kSlice - rest);
  store_raw(row + 4 * (steps - rest), load_raw<I32>(row + 4 * (steps - kSlice)) & is_new);
}

void gather_rows(const GemmCall& call, RowCursor& cursor, Block& block) {
  const Index step = row_bytes(block.steps);
  block.count = static_cast<int>(least<Index>(cursor.left(), kBlockRows));
  const int finished = static_cast<int>(round_up(block.count, kFinishedRows));
  for (int r = 0; r < finished; ++r) {
    const SpacedRows row = cursor.spaced(nullptr);
    if (r + 1 < block.count || r + 1 == finished) cursor.skip(1);
    copy_row(call, row.activations.first, block.activations + r * step);
    block.out[r] = row.out.first;
    block.residual[r] = row.residual.first;
    block.scales[r] = row.scales.first;
    if (call.weight_zero != 0) block.notes[r] = call.weight_zero * sum_of_row(call, row.activations.first);
  }
  for (int r = 0; r < finished && block.steps % kSlice != 0; ++r)
    shift_last_slice(block.steps, block.activations + r * step);
}

template <bool kTall, int kVectors>
SLIPSTREAM_INLINE void sum_block(Tiles& tiles, const Block& block, const std::byte* weights, Index weight_step,
                                 const std::byte* ahead, I32 (&sums)[kBlockRows][2]) {
  constexpr bool kWide = kVectors == 2;
  const Index steps = block.steps, step = row_bytes(steps);
  const std::byte *upper = block.activations, *lower = upper + kSlice * step;
  tiles.clear<kUpperLeft>();
  if constexpr (kWide) tiles.clear<kUpperRight>();
  if constexpr (kTall) tiles.clear<kLowerLeft>();
  if constexpr (kTall && kWide) tiles.clear<kLowerRight>();
  for (Index first = 0; first < steps; first += kSlice) {
    const std::byte* left = weights + least(first, steps - kSlice) * weight_step;
    tiles.load<kUpperRows>(upper + 4 * first, step);
    tiles.load<kLeftWeights>(left, weight_step);
    tiles.add_products<kUpperLeft, kUpperRows, kLeftWeights>();
    if constexpr (kWide) tiles.load<kRightWeights>(left + kVectorBytes, weight_step);
    if constexpr (kWide) tiles.add_products<kUpperRight, kUpperRows, kRightWeights>();
    if constexpr (kTall) tiles.load<kLowerRows>(lower + 4 * first, step);
    if constexpr (kTall) tiles.add_products<kLowerLeft, kLowerRows, kLeftWeights>();
    if constexpr (kTall && kWide) tiles.add_products<kLowerRight, kLowerRows, kRightWeights>();
    if (ahead == nullptr) continue;
    SLIPSTREAM_UNROLL for (Index byte = 0; byte < kSlice * Fetcher::kBytesPerStep; byte += kVectorBytes)
        __builtin_prefetch(ahead + first * Fetcher::kBytesPerStep + byte, 0, 2);
  }
  tiles.store<kUpperLeft>(&sums[0][0], sizeof sums[0]);
  if constexpr (kWide) tiles.store<kUpperRight>(&sums[0][1], sizeof sums[0]);
  if constexpr (kTall) tiles.store<kLowerLeft>(&sums[kSlice][0], sizeof sums[0]);
  if constexpr (kTall && kWide) tiles.store<kLowerRight>(&sums[kSlice][1], sizeof sums[0]);
}

template <int kVectors>
[[gnu::noinline]] void multiply_block(Tiles& tiles, const GemmCall& call, const Block& block, Index column,
                                      const std::byte* ahead) {
  const auto [weights, weight_step] = weights_of_column(call, column, call.columns);
  I32 all[kBlockRows][2];
  block.count > kSlice ? sum_block<true, kVectors>(tiles, block, weights, weight_step, ahead, all)
                       : sum_block<false, kVectors>(tiles, block, weights, weight_step, ahead, all);

  const auto* initial = static_cast<const int32_t*>(call.initial);
  for (int first = 0; first < block.count; first += kFinishedRows) {
    I32 sums[kFinishedRows][kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const U32 start = initial != nullptr ? load_raw<U32>(initial + column + v * kLanes) : U32{};
      SLIPSTREAM_UNROLL for (int r = 0; r < kFinishedRows; ++r) sums[r][v] =
          as<I32>(as<U32>(all[first + r][v]) + start);
    }
    const RowsOfBlock rows = {block.out + first, block.residual + first, block.scales + first, block.notes + first};
    finish_sums<QuadWeights>(sums, call, rows, column, call.columns);
  }
}

bool multiply_in_tiles(const GemmCall& call, std::byte* scratch) {
  Block block = {scratch, call.segment_count * call.segment_steps};
  if (!pays(call.rows, block.steps, call.columns)) return false;
  Tiles tiles;
  Fetcher fetcher(call);
  for (RowCursor cursor(call); cursor.left() > 0;) {
    gather_rows(call, cursor, block);
    Index column = 0;
    for (; call.columns - column > kLanes; column += 2 * kLanes)
      multiply_block<2>(tiles, call, block, column, fetcher.take_share());
    if (column < call.columns) multiply_block<1>(tiles, call, block, column, fetcher.take_share());
  }
  return true;
}

Index tile_scratch_bytes(Index rows, Index steps, Index columns) {
  return pays(rows, steps, columns) ? kBlockRows * row_bytes(steps) : 0;
}

Index spin_tiles(Index rounds) {
  Tiles tiles;
  for (Index round = 0; round < rounds; ++round) {
    tiles.add_products<kUpperLeft, kUpperRows, kLeftWeights>();
    tiles.add_products<kUpperRight, kUpperRows, kRightWeights>();
    tiles.add_products<kLowerLeft, kLowerRows, kLeftWeights>();
    tiles.add_products<kLowerRight, kLowerRows, kRightWeights>();
  }
  return rounds * kBlockRows * kBlockRows * kVectorBytes;
}

}  // namespace

extern const TileKernels tile_kernels = {
    .multiply = multiply_in_tiles, .scratch_bytes = tile_scratch_bytes, .spin = spin_tiles};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
