// Covers a product with tiles: runs of full ones within a line, and single ones at the ends of lines and of the rows.
#pragma once

#include "kernels/isa/gemm_tile.h"
#include "kernels/isa/paired_steps.h"
#include "kernels/isa/row_sums.h"
#include "kernels/isa/staggered_steps.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// A run is passed once for its whole panels and once for the last one, so its activations should stay in the cache.
constexpr Index kMostTilesInRun = 16;
constexpr Index kMostNotesInRun = 2048;

template <class Weights>
SLIPSTREAM_INLINE Index notes_per_tile(const GemmCall& call) {
  if constexpr (kIsGuarded<Weights>) return Weights::notes_per_tile(call);
  return kTileRows;
}

template <class Weights, int kRows, int kVectors>
[[gnu::noinline]] void multiply_tiles(const GemmCall& call, const ListedRows& rows, Index, Index column, Index end) {
  leave_trail();
  for (Fetcher fetcher(call); column < end; column += kVectors * kLanes) {
    multiply_tile<Weights, kRows, kVectors>(call, rows, column, end, fetcher);
  }
}

// Few sums do not keep the multipliers busy, so a narrow tile is made twice as tall.
template <class Weights, int kVectors>
consteval bool has_tall_tile() {
  if (kSumsItself<Weights>) return kIsPaired<Weights>;
#ifdef SLIPSTREAM_VECTORS_AVX512BW
  if (std::is_same_v<Weights, QuadWeights> || std::is_base_of_v<FloatWeights, Weights> ||
      std::is_same_v<Weights, PairWeights<int16_t>>) {
    return kVectors <= 2;
  }
#endif
  return kVectors == 1 && (std::is_same_v<Weights, FloatWeights> || std::is_same_v<Weights, QuadWeights> ||
                           sums_in_assembly<Weights, 2 * kTileRows, 1>());
}

template <class Weights, int kRows, int kVectors, Form kForm = kAnyForm>
[[gnu::noinline]] void multiply_tiles(const GemmCall& call, const SpacedRows& first, Index tiles, Index begin,
                                      Index end) {
  leave_trail();
  SpacedRows rows = first;
  Fetcher fetcher(call);
  if constexpr (has_tall_tile<Weights, kVectors>()) {
    for (; tiles > 1; tiles -= 2) {
      multiply_tile<Weights, 2 * kRows, kVectors, kForm>(call, rows, begin, end, fetcher);
      rows.skip(2 * kRows);
      rows.notes += 2 * kRows;
    }
  }
  for (; tiles > 0; --tiles) {
    Index column = begin;
    do {
      multiply_tile<Weights, kRows, kVectors, kForm>(call, rows, column, end, fetcher);
    } while ((column += kVectors * kLanes) < end);
    rows.skip(kRows);
    rows.notes += notes_per_tile<Weights>(call);
  }
}

#if defined(SLIPSTREAM_ISA_PORTABLE) || defined(SLIPSTREAM_ISA_EMULATED512)
constexpr bool kCompilesForms = false;  // Their products are slow enough to hide the epilogue, and slow to compile.
#else
constexpr bool kCompilesForms = true;
#endif

// In a short product, deciding what to do with a tile takes a tenth of its time. So the common epilogues get loops of
// their own.
template <class Weights>
constexpr auto common_forms() {
  if constexpr (!kCompilesForms || kIsDeep<Weights> ||
                (kSumsItself<Weights> && std::is_base_of_v<HalfWeights, Weights>)) {
    return Forms<>{};
  } else if constexpr (std::is_base_of_v<FloatWeights, Weights>) {
    return Forms<kRawSums, kToFloats, kToFloats | kRaises, kToFloats | kClamps, kToFloats | kSlopes,
                 kToFloats | kHardSwish, kToFloats | kAddsFirst, kToFloats | kAddsFirst | kRaises,
                 kToFloats | kAddsFirst | kSlopes>{};
  } else if constexpr (std::is_base_of_v<PairWeights<int16_t>, Weights> && kHasByteDot) {
    return Forms<kRawSums>{};
  } else if constexpr (std::is_base_of_v<PairWeights<int16_t>, Weights>) {
    return Forms<kRawSums, kRequantizes | kToFloats | kRounds, kRequantizes | kSaturates, kDequantizes,
                 kDequantizes | kClamps, kDequantizes | kHardSwish>{};
  } else if constexpr (std::is_base_of_v<QuadWeights, Weights> && kLanes == 16) {
    return Forms<kRequantizes | kToFloats | kRounds, kRequantizes | kSaturates, kDequantizes, kDequantizes | kClamps,
                 kDequantizes | kAddsFirst, kDequantizes | kScalesRows,
                 kDequantizes | kScalesRows | kAddsFirst | kWeighsResidual>{};
  } else if constexpr (std::is_base_of_v<QuadWeights, Weights> || kIsGuarded<Weights>) {
    return Forms<kRequantizes | kToFloats | kRounds, kRequantizes | kSaturates, kDequantizes, kDequantizes | kClamps,
                 kDequantizes | kAddsFirst>{};
  } else if constexpr (std::is_base_of_v<PairWeights<int8_t>, Weights> && !kHasByteDot) {
    return Forms<kDequantizes, kDequantizes | kClamps, kDequantizes | kHardSwish>{};
  } else {
    return Forms<>{};
  }
}

// For whole vectors of columns that all have the same epilogue. Does nothing unless that is a common one.
template <class Weights, int kVectors, Form... kForms>
SLIPSTREAM_INLINE bool multiply_in_form(Forms<kForms...>, const GemmCall& call, const SpacedRows& rows,
                                        [[maybe_unused]] Index tiles, [[maybe_unused]] Index begin, Index end) {
  [[maybe_unused]] const Form form = form_of(call.epilogue, end) | (call.row_scales != nullptr ? kScalesRows : 0);
  return ((serves(kForms, form) &&
           (multiply_tiles<Weights, kTileRows, kVectors, kForms>(call, rows, tiles, begin, end), true)) ||
          ...);
}

// Takes the first whole panels, if they have a common epilogue. Returns the column after them.
template <class Weights>
SLIPSTREAM_INLINE Index multiply_panels_in_form(const GemmCall& call, const SpacedRows& rows, Index tiles) {
  const Index residuals = call.epilogue.residual_columns;
  const Index end = (residuals > 0 ? least(residuals, call.columns) : call.columns) / kPanelColumns * kPanelColumns;
  return end > 0 && multiply_in_form<Weights, kPanelVectors>(common_forms<Weights>(), call, rows, tiles, 0, end) ? end
                                                                                                                 : 0;
}

template <class Weights, int kRows, int kVectors>
SLIPSTREAM_INLINE void multiply_narrow_panel(const GemmCall& call, const auto& rows, Index tiles, Index column) {
  // Tiles of two or three vectors gain only a hundredth by forms.
  if constexpr (std::is_same_v<Weights, Paired<FloatWeights>> && std::is_same_v<decltype(rows), const SpacedRows&>) {
    if (call.columns % kLanes == 0 &&
        multiply_in_form<Weights, kVectors>(common_forms<Weights>(), call, rows, tiles, column, call.columns)) {
      return;
    }
  }
  multiply_tiles<Weights, kRows, kVectors>(call, rows, tiles, column, call.columns);
}

template <class Weights, int kRows, int kVectors = kPanelVectors - 1>
SLIPSTREAM_INLINE void multiply_last_panel(const GemmCall& call, const auto& rows, Index tiles, Index column) {
  if (call.columns - column > (kVectors - 1) * kLanes) {
    if constexpr (kVectors == 1 && kCanPair<Weights>) {
      if constexpr (std::is_same_v<Weights, FloatWeights> || std::is_same_v<Weights, QuadWeights>) {
        const int steps = steps_side_by_side<Weights>(call, column);
        if (steps == 4) return multiply_narrow_panel<Paired<Weights, 4>, kRows, 1>(call, rows, tiles, column);
        if (steps == 2) return multiply_narrow_panel<Paired<Weights, 2>, kRows, 1>(call, rows, tiles, column);
      }
      if (gains_by_pairing<Weights>(call))
        return multiply_narrow_panel<Paired<Weights>, kRows, 1>(call, rows, tiles, column);
    }
    multiply_narrow_panel<Weights, kRows, kVectors>(call, rows, tiles, column);
  } else if constexpr (kVectors > 1) {
    multiply_last_panel<Weights, kRows, kVectors - 1>(call, rows, tiles, column);
  }
}

template <class Weights, int kRows>
SLIPSTREAM_INLINE void multiply_rows(const GemmCall& call, const auto& rows, Index tiles = 1) {
  Index column = 0;
  // At 512 bits, one panel is as much as the second-level cache delivers, unless each step is looked at first.
  if constexpr (kRows * kPanelVectors < 8 && (kLanes < 16 || kIsGuarded<Weights>)&&!kIsStaggered<Weights>) {
    constexpr int kWide = 8 / kRows;
    column = call.columns - call.columns % (kWide * kLanes);
    if (column > 0) multiply_tiles<Weights, kRows, kWide>(call, rows, tiles, 0, column);
    // One panel's floats would wait for each other, and its integers for the loop.
    if constexpr (kWide / 2 > kPanelVectors) {
      if (const Index end = column + kWide / 2 * kLanes; end <= call.columns) {
        multiply_tiles<Weights, kRows, kWide / 2>(call, rows, tiles, column, end);
        column = end;
      }
    }
  }
  const Index whole_panels_end = round_up(call.columns, kLanes) / kPanelColumns * kPanelColumns;
  if constexpr (std::is_same_v<decltype(rows), const SpacedRows&>) {
    column = multiply_panels_in_form<Weights>(call, rows, tiles);
  }
  if (column < whole_panels_end) {
    multiply_tiles<Weights, kRows, kPanelVectors>(call, rows, tiles, column, least(whole_panels_end, call.columns));
  }
  multiply_last_panel<Weights, kRows>(call, rows, tiles, whole_panels_end);
}

// Hands out the addresses of the call's rows.
class RowCursor {
 public:
  SLIPSTREAM_INLINE explicit RowCursor(const GemmCall& call) : call_(call), x_(call.first_x) {}

  SLIPSTREAM_INLINE Index left() const { return call_.rows - row_; }
  SLIPSTREAM_INLINE Index left_in_line() const { return call_.width - x_; }

  SLIPSTREAM_INLINE SpacedRows spaced(const int32_t* notes) const {
    return {{along(call_.out), along(call_.residual)}, along(call_.activations), scales(), notes};
  }

  SLIPSTREAM_INLINE void list(ListedRows& rows, int count) const {
    list(rows.activations, call_.activations, count);
    list(rows.out, call_.out, count);
    if (call_.epilogue.residual_columns > 0) list(rows.residual, call_.residual, count);
    for (int r = 0; r < kTileRows && call_.row_scales != nullptr; ++r) rows.scales[r] = scales()[least(r, count - 1)];
  }

  SLIPSTREAM_INLINE void skip(Index count) {
    row_ += count;
    for (x_ += count; x_ >= call_.width; x_ -= call_.width) ++line_;
  }

 private:
  SLIPSTREAM_INLINE EvenAddresses along(const Walk& walk) const {
    return {walk.first + line_ * walk.line_step + x_ * walk.step, walk.step};
  }

  SLIPSTREAM_INLINE EvenAddresses scales() const {
    auto* first = reinterpret_cast<std::byte*>(const_cast<RowScale*>(call_.row_scales));
    return {first + row_ * call_.row_scale_step, call_.row_scale_step};
  }

  template <class Pointer>
  SLIPSTREAM_INLINE void list(Pointer* rows, const Walk& walk, int count) const {
    std::byte* address = along(walk).first;
    Index x = x_;
    SLIPSTREAM_UNROLL for (int r = 0; r < kTileRows; ++r) {
      rows[r] = address;
      if (r + 1 >= count) continue;
      const bool wraps = x + 1 == call_.width;
      address += wraps ? walk.line_step - x * walk.step : walk.step;
      x = wraps ? 0 : x + 1;
    }
  }

  const GemmCall& call_;
  Index row_ = 0;
  Index line_ = 0;
  Index x_;
};

template <class Weights, int kRows>
SLIPSTREAM_INLINE void take_notes(const GemmCall& call, const auto& activations, int32_t* notes) {
  if constexpr (kIsGuarded<Weights>) {
    Weights::template take_notes<kRows>(call, activations, notes);
  } else if constexpr (std::is_base_of_v<QuadWeights, Weights>) {
    if (call.weight_zero == 0) return;
    if constexpr (kLanes >= kTileRows && kRows > 1) {
      const I32 sums = call.weight_zero * sums_of_rows<kRows>(call, activations);
      __builtin_memcpy(notes, &sums, 8 * sizeof(int32_t));
    } else {
      for (int r = 0; r < kRows; ++r) notes[r] = call.weight_zero * sum_of_row(call, activations[r]);
    }
  }
}

template <class Weights, int kRows>
SLIPSTREAM_INLINE void multiply_listed(const GemmCall& call, ListedRows& rows, int32_t* notes) {
  take_notes<Weights, kRows>(call, rows.activations, notes);
  rows.notes = notes;
  multiply_rows<Weights, kRows>(call, rows);
}

template <class Weights>
constexpr Index room_for_notes() {
  if constexpr (kIsGuarded<Weights>) return Weights::kMostNotes;
  return kMostTilesInRun * kTileRows + 2;  // They are written eight at a time.
}

// Weights that were unpacked for many rows need no code for tiles of one or two.
template <class Weights>
constexpr bool kMeetsFewRows = !requires {
  requires Weights::kIsUnpacked;
};

template <class Weights>
void multiply(const GemmCall& call) {
  leave_trail();
  alignas(kVectorBytes) int32_t notes[room_for_notes<Weights>()];
  if (kMeetsFewRows<Weights> && call.rows == 1 && call.first_x == 0) {
    ListedRows row;
    SLIPSTREAM_UNROLL for (auto& each : row.activations) each = call.activations.first;
    row.out[0] = call.out.first;
    row.residual[0] = call.residual.first;
    row.scales[0] = reinterpret_cast<const std::byte*>(call.row_scales);
    if constexpr (kCanStagger<Weights>) {
      if (call.staggers) return multiply_listed<Staggered<Weights>, 1>(call, row, notes);
    }
    return multiply_listed<Weights, 1>(call, row, notes);
  }
  const Index tile_notes = notes_per_tile<Weights>(call);
  Index most_tiles = kMostTilesInRun;
  while (most_tiles > 1 && most_tiles * tile_notes > kMostNotesInRun) most_tiles /= 2;

  for (RowCursor cursor(call); cursor.left() > 0;) {
    // Seven or eight rows are better cut in the middle than left with a tile of one or two.
    const Index left = cursor.left(), spare = left % kTileRows == 1 || left % kTileRows == 2 ? kTileRows : 0;
    const Index tiles = least(least(left - spare, cursor.left_in_line()) / kTileRows, most_tiles);
    if (tiles > 0) {
      const SpacedRows rows = cursor.spaced(notes);
      for (Index tile = 0; tile < tiles; ++tile) {
        const EvenAddresses these = {rows.activations.first + tile * kTileRows * rows.activations.step,
                                     rows.activations.step};
        take_notes<Weights, kTileRows>(call, these, notes + tile * tile_notes);
      }
      multiply_rows<Weights, kTileRows>(call, rows, tiles);
      cursor.skip(tiles * kTileRows);
      continue;
    }
    const int count = left == 7 || left == 8 ? 4 : static_cast<int>(least<Index>(left, kTileRows));
    ListedRows rows;
    cursor.list(rows, count);
    if (count > 4) {
      multiply_listed<Weights, kTileRows>(call, rows, notes);
    } else if (count > 2 || !kMeetsFewRows<Weights>) {
      multiply_listed<Weights, 4>(call, rows, notes);
    } else if (count == 2) {
      multiply_listed<Weights, 2>(call, rows, notes);
    } else {
      multiply_listed<Weights, 1>(call, rows, notes);
    }
    cursor.skip(count);
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
