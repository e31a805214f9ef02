// The register tile of every GEMM, over a description of its weights.
#pragma once

#include "kernels/gemm.h"
#include "kernels/isa/finish.h"
#include "kernels/simd/bytes.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Six rows of sums, a step of weights and one broadcast fill the registers.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = kRegisters / 8;
constexpr int kPanelColumns = kPanelVectors * kLanes;

struct GemmRows : TileRows {
  const std::byte* activations[kTileRows];
  RowScale scales[kTileRows];
  int32_t terms[kTileRows];  // What `weight_zero` takes from each sum of the row.
};

// Each kind of weights gives the type of its sums, the bytes of a vector's step, how to load that, and the product.
struct FloatWeights {
  using Sum = F32;
  static constexpr int kBytes = kVectorBytes;
  SLIPSTREAM_INLINE static F32 load_step(const std::byte* from, I16) { return load_raw<F32>(from); }
  SLIPSTREAM_INLINE static F32 add(F32 sum, const std::byte* a, F32 w) {
    return fma(splat(load_raw<float>(a)), w, sum);
  }
};

struct HalfWeights : FloatWeights {
  static constexpr int kBytes = kVectorBytes / 2;
  SLIPSTREAM_INLINE static F32 load_step(const std::byte* from, I16) {
    return load(reinterpret_cast<const Half*>(from));
  }
};

template <class T>
struct PairWeights {
  using Sum = I32;
  static constexpr int kBytes = 2 * sizeof(T) * kLanes;
  SLIPSTREAM_INLINE static I16 load_step(const std::byte* from, I16 zero) {
    if constexpr (sizeof(T) == 2) {
      return load_raw<I16>(from);
    } else {
      const I16 wide = load_as_shorts(reinterpret_cast<const T*>(from));
      return std::is_signed_v<T> ? wide : wide - zero;
    }
  }
  SLIPSTREAM_INLINE static I32 add(I32 sum, const std::byte* a, I16 w) {
    return dot_pairs(sum, as<I16>(splat(load_raw<int32_t>(a))), w);
  }
};

struct QuadWeights {
  using Sum = I32;
  static constexpr int kBytes = kVectorBytes;
  SLIPSTREAM_INLINE static U8 load_step(const std::byte* from, I16) { return load_raw<U8>(from); }
  template <class V>
  SLIPSTREAM_INLINE static I32 add(I32 sum, const std::byte* a, V w) {
    return dot_quads(sum, as<V>(splat(load_raw<int32_t>(a))), w);
  }
};

struct NibbleWeights {
  using Sum = F32;
};

// A tile with few rows spans several panels, to have enough sums in flight.
template <int kVectors>
struct TileWeights {
  static constexpr int kPerPanel = least(kVectors, kPanelVectors);
  const std::byte* first;
  Index panel_bytes;

  SLIPSTREAM_INLINE const std::byte* vector(int v, int bytes) const {
    return first + v / kPerPanel * panel_bytes + v % kPerPanel * bytes;
  }
  SLIPSTREAM_INLINE void advance(int bytes) { first += kPerPanel * bytes; }
};

template <class Weights, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(Weights, typename Weights::Sum (&sums)[kRows][kVectors], const GemmCall& call,
                                  const GemmRows& rows, TileWeights<kVectors> weights) {
  const std::byte* a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = rows.activations[r];
  const I16 zero = I16{} + static_cast<int16_t>(call.weight_zero);
  const Index* segment = call.segments;
  const Index* const last_segment = segment + call.segment_count;
  do {
    Index k = *segment;
    const Index end = k + 4 * call.segment_steps;
    do {
      const auto load_weights = [&](int v) { return Weights::load_step(weights.vector(v, Weights::kBytes), zero); };
      if constexpr (kRows == 1) {  // Weights that are used once must not wait in registers that the sums need.
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
            Weights::add(sums[0][v], a[0] + k, load_weights(v));
      } else {
        decltype(load_weights(0)) w[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load_weights(v);
        SLIPSTREAM_EACH_IN_TILE sums[r][v] = Weights::add(sums[r][v], a[r] + k, w[v]);
      }
      weights.advance(Weights::kBytes);
      k += 4;
    } while (k != end);
  } while (++segment != last_segment);
}

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(NibbleWeights, F32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const GemmRows& rows, TileWeights<kVectors> weights) {
  const std::byte* a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) a[r] = rows.activations[r];
  for (Index k = 0; k < 4 * call.segment_steps;) {
    I32 partial[kRows][kVectors];
    SLIPSTREAM_EACH_IN_TILE partial[r][v] = I32{};
    for (const Index end = k + kNibbleBlock; k != end; weights.advance(kVectorBytes)) {
      SLIPSTREAM_UNROLL for (int shift = 0; shift < 8; shift += 4, k += 4) {
        U8 w[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          w[v] = (as<U8>(load_raw<U32>(weights.vector(v, kVectorBytes)) >> shift) & 15) - 8;
        }
        SLIPSTREAM_EACH_IN_TILE {
          partial[r][v] = dot_small_quads(partial[r][v], as<U8>(splat(load_raw<int32_t>(a[r] + k))), w[v]);
        }
        asm("" ::: "memory");  // Reloading is cheaper than holding the high nibbles in registers that the tile needs.
      }
    }
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 scale = load(reinterpret_cast<const Half*>(weights.vector(v, kVectorBytes / 2)));
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r][v] = fma(to_float(total_of_small_quads(partial[r][v])), scale, sums[r][v]);
      }
    }
    weights.advance(kVectorBytes / 2);
  }
}

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void apply_row_scales(F32 (&tile)[kRows][kVectors], const GemmCall& call, const GemmRows& rows,
                                        Index column) {
  if (const float* sums = call.column_sums) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = fma(splat(-rows.scales[r].zero), load(sums + column + v * kLanes), tile[r][v]);
  }
  SLIPSTREAM_EACH_IN_TILE tile[r][v] *= rows.scales[r].scale;
}

// The tiles of one set of rows from `column` up to `end`. Only the last vector of the last one may be partial.
template <class Weights, int kRows, int kVectors>
[[gnu::noinline]] void multiply_tiles(const GemmCall& call, const GemmRows& rows, Index column, Index end) {
  using Sum = typename Weights::Sum;
  for (; column < end; column += kVectors * kLanes) {
    Sum sums[kRows][kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto* initial = static_cast<const int32_t*>(call.initial);
      const Sum first = initial != nullptr ? load_raw<Sum>(initial + column + v * kLanes) : Sum{};
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = first;
    }
    accumulate(Weights{}, sums, call, rows,
               TileWeights<kVectors>{call.weights + column * call.column_bytes, kPanelColumns * call.column_bytes});
    if constexpr (std::is_same_v<Weights, QuadWeights>) {
      if (call.weight_zero != 0) {
        SLIPSTREAM_EACH_IN_TILE sums[r][v] -= rows.terms[r];
      }
    }
    if (call.epilogue.storage == Storage::i32) {  // Whole vectors: the caller has left room.
      SLIPSTREAM_EACH_IN_TILE store_raw(rows.out[r] + 4 * (column + v * kLanes), sums[r][v]);
      continue;
    }

    F32 tile[kRows][kVectors];
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = __builtin_convertvector(sums[r][v], F32);
    if constexpr (!std::is_base_of_v<FloatWeights, Weights>) {
      if (call.row_scales != nullptr) apply_row_scales(tile, call, rows, column);
    }
    if constexpr (kRows == kTileRows || kRows == 1) {
      if (column + kVectors * kLanes <= end) {
        finish(tile, call.epilogue, rows, column);
        continue;
      }
    }
    F32 spilled[kRows][kVectors];
    SLIPSTREAM_EACH_IN_TILE spilled[r][v] = tile[r][v];
    for (int v = 0; v < kVectors; ++v) {
      const Index first = column + v * kLanes;
      finish_column<kRows>(&spilled[0][v], kVectors, call.epilogue, rows, first, end - first);
    }
  }
}

template <class Weights, int kRows, int kVectors = kPanelVectors - 1>
SLIPSTREAM_INLINE void multiply_last_panel(const GemmCall& call, const GemmRows& rows, Index column) {
  if (call.columns - column > (kVectors - 1) * kLanes) {
    multiply_tiles<Weights, kRows, kVectors>(call, rows, column, call.columns);
  } else if constexpr (kVectors > 1) {
    multiply_last_panel<Weights, kRows, kVectors - 1>(call, rows, column);
  }
}

template <class Weights, int kRows>
SLIPSTREAM_INLINE void multiply_rows(const GemmCall& call, const GemmRows& rows) {
  Index column = 0;
  if constexpr (kRows * kPanelVectors < 8) {
    constexpr int kWide = 8 / kRows;
    column = call.columns - call.columns % (kWide * kLanes);
    if (column > 0) multiply_tiles<Weights, kRows, kWide>(call, rows, 0, column);
  }
  const Index whole_panels_end = round_up(call.columns, kLanes) / kPanelColumns * kPanelColumns;
  if (column < whole_panels_end) {
    multiply_tiles<Weights, kRows, kPanelVectors>(call, rows, column, least(whole_panels_end, call.columns));
  }
  multiply_last_panel<Weights, kRows>(call, rows, whole_panels_end);
}

template <class V = U8>
int32_t sum_of_row(const GemmCall& call, const std::byte* row) {
  I32 sums = {};
  for (Index segment = 0; segment < call.segment_count; ++segment) {
    const auto* words = reinterpret_cast<const int32_t*>(row + call.segments[segment]);
    for_each_vector(call.segment_steps, [&](Index i, auto... rest) {
      sums = dot_quads(sums, as<V>(load_ints(words + i, rest...)), V{} + 1);
    });
  }
  return sum_lanes(sums);
}

// Hands out the addresses of the call's rows, a tile at a time.
class RowCursor {
 public:
  SLIPSTREAM_INLINE explicit RowCursor(const GemmCall& call) : call_(call), x_(call.first_x) {}

  SLIPSTREAM_INLINE void next(GemmRows& rows, int count) {
    const bool straight = count == kTileRows && x_ + kTileRows <= call_.width;
    place(rows.activations, call_.activations, count, straight);
    place(rows.out, call_.out, count, straight);
    if (call_.epilogue.residual_columns > 0) place(rows.residual, call_.residual, count, straight);
    for (x_ += count; x_ >= call_.width; x_ -= call_.width) ++line_;
  }

 private:
  template <class Pointer>
  SLIPSTREAM_INLINE void place(Pointer* rows, const Walk& walk, int count, bool straight) const {
    const Index step = walk.step;
    std::byte* address = walk.first + line_ * walk.line_step + x_ * step;
    if (straight) {
      SLIPSTREAM_UNROLL for (int r = 0; r < kTileRows; ++r) rows[r] = address + r * step;
      return;
    }
    Index x = x_;
    SLIPSTREAM_UNROLL for (int r = 0; r < kTileRows; ++r) {
      rows[r] = address;
      if (r + 1 >= count) continue;
      const bool wraps = x + 1 == call_.width;
      address += wraps ? walk.line_step - x * step : step;
      x = wraps ? 0 : x + 1;
    }
  }

  const GemmCall& call_;
  Index line_ = 0;
  Index x_;
};

template <class Weights>
void multiply(const GemmCall& call) {
  RowCursor cursor(call);
  GemmRows rows;
  for (Index row = 0; row < call.rows;) {
    // Seven or eight rows are better cut in the middle than left with a tile of one or two.
    const Index left = call.rows - row;
    const int count = left == 7 || left == 8 ? 4 : static_cast<int>(least<Index>(left, kTileRows));
    cursor.next(rows, count);
    if (const auto* scales = reinterpret_cast<const std::byte*>(call.row_scales)) {
      for (int r = 0; r < kTileRows; ++r) {
        rows.scales[r] = load_raw<RowScale>(scales + (row + least(r, count - 1)) * call.row_scale_step);
      }
    }
    if constexpr (std::is_same_v<Weights, QuadWeights>) {
      for (int r = 0; r < kTileRows && call.weight_zero != 0; ++r) {
        rows.terms[r] = r < count ? call.weight_zero * sum_of_row(call, rows.activations[r]) : 0;
      }
    }
    if (count > 4) {
      multiply_rows<Weights, kTileRows>(call, rows);
    } else if (count > 2) {
      multiply_rows<Weights, 4>(call, rows);
    } else if (count == 2) {
      multiply_rows<Weights, 2>(call, rows);
    } else {
      multiply_rows<Weights, 1>(call, rows);
    }
    row += count;
  }
}

// Compiled in gemm_float.cc, to share the work of a build between cores.
extern template void multiply<FloatWeights>(const GemmCall& call);
extern template void multiply<HalfWeights>(const GemmCall& call);
extern template void multiply<NibbleWeights>(const GemmCall& call);

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
