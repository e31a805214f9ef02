// The register tile of every GEMM, over a description of its weights. gemm_loops.h walks it over a product.
#pragma once

#include "kernels/gemm.h"
#include "kernels/isa/fetcher.h"
#include "kernels/isa/finish.h"
#include "kernels/simd/bytes.h"

// The address sanitizer cannot see what assembly reads.
#if defined(SLIPSTREAM_VECTORS_AVX2) && !defined(SLIPSTREAM_SANITIZE)
#define SLIPSTREAM_HAS_GEMM_ASSEMBLY
#include "kernels/isa/gemm_assembly.h"
#endif

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Six rows of sums, a step of weights and one broadcast fill the registers.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = kRegisters / 8;
constexpr int kPanelColumns = kPanelVectors * kLanes;

// Each kind of weights gives the type of its sums, the bytes of a vector's step, how to load that, and the product.
struct FloatWeights {
  using Sum = F32;
  static constexpr WeightKind kKind = WeightKind::f32;
  static constexpr int kBytes = kVectorBytes;
  SLIPSTREAM_INLINE static F32 load_step(const std::byte* from, I16) { return load_raw<F32>(from); }
  SLIPSTREAM_INLINE static F32 add(F32 sum, const std::byte* a, F32 w) {
    return fma(splat(load_raw<float>(a)), w, sum);
  }
};

struct HalfWeights : FloatWeights {
  static constexpr WeightKind kKind = WeightKind::f16;
  static constexpr int kBytes = kVectorBytes / 2;
  SLIPSTREAM_INLINE static F32 load_step(const std::byte* from, I16) {
    return load(reinterpret_cast<const Half*>(from));
  }
};

struct ByteFloatWeights : FloatWeights {
  static constexpr WeightKind kKind = WeightKind::i8_floats;
  static constexpr bool kIsDeep = true;
  static constexpr int kBytes = kLanes;
  SLIPSTREAM_INLINE static F32 load_step(const std::byte* from, I16) {
    return load(reinterpret_cast<const int8_t*>(from));
  }
};

template <class T>
struct PairWeights {
  using Sum = I32;
  static constexpr WeightKind kKind =
      sizeof(T) == 2 ? WeightKind::i16_pairs : (std::is_signed_v<T> ? WeightKind::i8_pairs : WeightKind::u8_pairs);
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
  static constexpr bool kIsDeep = true;
};

template <class Weights, class Sum, class Step, int kVectors>
SLIPSTREAM_INLINE void add_to_row(Sum (&sums)[kVectors], const std::byte* a, const Step (&w)[kVectors]) {
#ifdef SLIPSTREAM_ISA_AVX2
  // Both products before either sum spread better over the ports. The second takes the broadcast's register.
  if constexpr (kVectors == 2 && std::is_same_v<Step, I16>) {
    I32 first = sums[0], second = sums[1], pairs = splat(load_raw<int32_t>(a)), products;
    const I16 w0 = w[0], w1 = w[1];
    asm volatile("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
                 : "+x"(first), "+x"(second), "+&x"(pairs), "=&x"(products)
                 : "x"(w0), "x"(w1));
    sums[0] = first;
    sums[1] = second;
    return;
  }
#endif
#if defined(SLIPSTREAM_ISA_AVX2) || defined(SLIPSTREAM_VECTORS_AVX512BW)
  // In an unrolled loop, the compiler would move the sums from register to register, and spill some.
  if constexpr (std::is_same_v<Step, F32> && (kLanes < 16 || kVectors >= 3)) {
    const F32 activation = load_splat(a);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      F32 sum = sums[v];
      asm volatile("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(w[v]), "v"(activation));
      sums[v] = sum;
    }
    return;
  }
#endif
  if constexpr (std::is_same_v<Step, F32> && kVectors > 1) {
    const F32 activation = load_splat(a);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = fma(activation, w[v], sums[v]);
    return;
  }
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = Weights::add(sums[v], a, w[v]);
}

// A wide tile of 512-bit vectors takes its weights sooner than Intel's cores bring them into the first-level cache.
SLIPSTREAM_INLINE constexpr bool outruns_weights(int rows, int vectors) {
  return kLanes == 16 && rows >= 4 && vectors >= 3;
}

// Weights that need unpacking take so many instructions that one row has too few loads under way to keep memory busy.
SLIPSTREAM_INLINE constexpr bool lags_memory(int rows) { return kLanes == 8 && rows == 1; }

// A tile with few rows spans several panels, to have enough sums in flight.
template <int kVectors>
struct TileWeights {
  static constexpr int kPerPanel = least(kVectors, kPanelVectors);
  const std::byte* first;
  Index panel_bytes;

  SLIPSTREAM_INLINE const std::byte* vector(int v, int bytes) const {
    return first + v / kPerPanel * panel_bytes + v % kPerPanel * bytes;
  }
  SLIPSTREAM_INLINE void fetch_ahead(int bytes, int steps = 8) const {
    const int step = kPerPanel * bytes;
    SLIPSTREAM_UNROLL for (int byte = 0; byte < step; byte += 64) __builtin_prefetch(first + steps * step + byte);
  }
  SLIPSTREAM_INLINE void fetch_next_tile(int bytes) const {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; v += kPerPanel) {
      SLIPSTREAM_UNROLL for (int byte = 0; byte < kPerPanel * bytes; byte += 64)
          __builtin_prefetch(vector(v + kVectors, bytes) + byte, 0, 2);
    }
  }
  SLIPSTREAM_INLINE void advance(int bytes) { first += kPerPanel * bytes; }
};

struct ColumnWeights {
  const std::byte* first;
  Index step_bytes;
};

// Of one of `columns`, for the kinds of weights that take four bytes a step.
SLIPSTREAM_INLINE ColumnWeights weights_of_column(const GemmCall& call, Index column, Index columns) {
  const Index panel = column - column % kPanelColumns;
  return {call.weights + panel * call.column_bytes + 4 * (column - panel),
          4 * least<Index>(round_up(columns - panel, kLanes), kPanelColumns)};
}

template <int kRows>
SLIPSTREAM_INLINE void hold_rows(const std::byte* (&a)[kRows], const auto& rows) {
  const auto activations = offset_by(rows.activations, 0);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = activations[r];
    asm("" : "+r"(a[r]));  // A register each, so that one index serves all rows.
  }
}

// In the plain loop, only the kinds with one instruction for each product are that fast.
template <class Weights, int kRows, int kVectors>
constexpr bool kStreamsWeights = outruns_weights(kRows, kVectors) &&
                                 (kHasByteDot || std::is_base_of_v<FloatWeights, Weights>);

// A core that also runs another thread fetches and starts fewer instructions, and then the loop's own ones count.
template <class Weights, int kRows, int kVectors>
consteval int steps_per_turn() {
#if defined(SLIPSTREAM_ISA_AVX2)
  return kRows >= 4 ? 4 : 1;
#elif defined(SLIPSTREAM_VECTORS_AVX512BW)
  return kStreamsWeights<Weights, kRows, kVectors> ? 4 : 1;
#else
  return 1;
#endif
}

// Calls `body` with the offset of each step in a row of activations, and its place in an unrolled turn, or -1.
template <int kUnrolled = 1>
SLIPSTREAM_INLINE void for_each_step(const GemmCall& call, auto body) {
  const Index* segment = call.segments;
  const Index* const last_segment = segment + call.segment_count;
  do {
    Index k = *segment;
    const Index end = k + 4 * call.segment_steps;
    if constexpr (kUnrolled > 1) {
      for (const Index last = end - 4 * kUnrolled; k <= last; k += 4 * kUnrolled) {
        asm("" : "+r"(k));
        SLIPSTREAM_UNROLL for (int step = 0; step < kUnrolled; ++step) body(k + 4 * step, step);
      }
      if (k == end) continue;
    }
    do {
      body(k, -1);
    } while ((k += 4) != end);
  } while (++segment != last_segment);
}

template <class Weights, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(Weights, typename Weights::Sum (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights, auto... ahead) {
  constexpr int kHeld = kRows > kTileRows ? kRows / 2 : kRows;
  const std::byte* a[kHeld];
  hold_rows(a, rows);
  const I16 zero = I16{} + static_cast<int16_t>(call.weight_zero);
  for_each_step<steps_per_turn<Weights, kRows, kVectors>()>(call, [&](Index k, int place) SLIPSTREAM_INLINE_LAMBDA {
    const auto load_weights = [&](int v) { return Weights::load_step(weights.vector(v, Weights::kBytes), zero); };
    if constexpr (kRows == 1) {  // Weights that are used once must not wait in registers that the sums need.
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[0][v] =
          Weights::add(sums[0][v], a[0] + k, load_weights(v));
    } else {
      decltype(load_weights(0)) w[kVectors];
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load_weights(v);
      SLIPSTREAM_UNROLL for (int r = 0; r < kHeld; ++r) add_to_row<Weights>(sums[r], a[r] + k, w);
      if constexpr (kRows > kTileRows) {  // There are no registers for more addresses, so these rows get an index.
        Index lower = k + kHeld * rows.activations.step;
        asm("" : "+r"(lower));
        SLIPSTREAM_UNROLL for (int r = kHeld; r < kRows; ++r) add_to_row<Weights>(sums[r], a[r - kHeld] + lower, w);
      }
    }
    // Float weights are the largest, so with few rows they come from beyond the core's caches.
    if (kStreamsWeights<Weights, kRows, kVectors> && place >= 0)
      weights.fetch_ahead(Weights::kBytes, std::is_base_of_v<FloatWeights, Weights> ? 32 : 8);
    if constexpr (lags_memory(kRows) && std::is_same_v<Weights, ByteFloatWeights>)
      weights.fetch_next_tile(Weights::kBytes);
    weights.advance(Weights::kBytes);
    if (place <= 0) (__builtin_prefetch(ahead, 0, 2), ...);
    ((ahead += Fetcher::kBytesPerStep), ...);
  });
}

// Guarded weights take notes of their own on each tile.
template <class Weights>
constexpr bool kIsGuarded = requires {
  Weights::kMostNotes;
};

// Crossed, paired and packed weights have loops of their own.
template <class Weights>
constexpr bool kSumsItself = requires {
  Weights::kSumsItself;
};

// Weights that are widened or unpacked at every step are those of deep products, whose epilogue takes little time.
template <class Weights>
constexpr bool kIsDeep = requires {
  Weights::kIsDeep;
};

// The rows of one tile, with what their activations need. `activations`, `out` and `residual` are indexed by row.
// Where activations are bytes, `notes` start with what `weight_zero` takes from each sum of each row.
struct ListedRows : TileRows {
  const std::byte* activations[kTileRows];
  const std::byte* scales[kTileRows];  // Of RowScale.
  const int32_t* notes;
};

struct SpacedRows : EvenRows {
  EvenAddresses activations, scales;
  const int32_t* notes;

  SLIPSTREAM_INLINE void skip(int count) {
    activations.first = activations[count];
    out.first = out[count];
    residual.first = residual[count];
    scales.first = scales[count];
  }
};

template <class Weights>
constexpr bool takes_signed_bytes() {
  if constexpr (kIsGuarded<Weights>) return Weights::kSignedActivations;
  return kSignedBytes;
}

template <bool kSigned, int kRows, int kVectors>
SLIPSTREAM_INLINE void apply_row_scales(F32 (&tile)[kRows][kVectors], const GemmCall& call, const auto& rows,
                                        Index column) {
  const auto scales = offset_by(rows.scales, 0);
  const auto scale_of = [&](int r) { return reinterpret_cast<const RowScale*>(scales[r]); };
  if (const float* sums = call.column_sums) {
    const auto minus_zero = [&](int r) { return kSigned ? 128 - scale_of(r)->zero : -scale_of(r)->zero; };
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = fma(splat(minus_zero(r)), load(sums + column + v * kLanes), tile[r][v]);
  }
  SLIPSTREAM_EACH_IN_TILE tile[r][v] *= scale_of(r)->scale;
}

template <class Sum>
SLIPSTREAM_INLINE Sum first_sums(const GemmCall& call, Index column) {
  return call.initial != nullptr ? load_raw<Sum>(static_cast<const int32_t*>(call.initial) + column) : Sum{};
}

template <class Weights, int kRows, int kVectors>
consteval bool sums_in_assembly() {
#ifdef SLIPSTREAM_HAS_GEMM_ASSEMBLY
  if constexpr (requires { Weights::kKind; }) return has_assembly(Weights::kKind, kRows, kVectors);
#endif
  return false;
}

template <class Weights, int kRows, int kVectors, class Rows>
SLIPSTREAM_INLINE void sum_tile(typename Weights::Sum (&sums)[kRows][kVectors], const GemmCall& call, const Rows& rows,
                                Index column, Fetcher& fetcher) {
#ifdef SLIPSTREAM_HAS_GEMM_ASSEMBLY
  if constexpr (std::is_same_v<Rows, SpacedRows> && sums_in_assembly<Weights, kRows, kVectors>()) {
    bool is_plain = true;
    if constexpr (kIsGuarded<Weights>) is_plain = Weights::has_only_plain_steps(rows.notes);
    if (is_plain) [[likely]] {
      return sum_in_assembly<Weights::kKind>(sums, call, rows.activations.first, rows.activations.step, column,
                                             fetcher.take_share());
    }
  }
#endif
  // A step of many sums has time to spare for a request of its own.
  constexpr bool kFetchesAsItGoes = kLanes == 16 && kRows * kVectors >= 16 && requires { Weights::kBytes; }
  &&!kIsGuarded<Weights>;
  if constexpr (kRows > 2 && !kFetchesAsItGoes) fetcher.fetch_at_once();  // With fewer, memory is busy already.
  using Sum = typename Weights::Sum;
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Sum first = first_sums<Sum>(call, column + v * kLanes);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = first;
  }
  const TileWeights<kVectors> weights = {call.weights + column * call.column_bytes, kPanelColumns * call.column_bytes};
  if constexpr (kFetchesAsItGoes) {
    const std::byte* ahead = fetcher.take_share();
    accumulate(Weights{}, sums, call, rows, weights, ahead != nullptr ? ahead : weights.first);
  } else {
    accumulate(Weights{}, sums, call, rows, weights);
  }
}

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void add_outliers(I32 (&sums)[kRows][kVectors], const GemmCall& call, const auto& rows,
                                    Index column) {
  if (__builtin_expect(call.outliers == nullptr, true)) return;
  const Outlier* const* lists = call.outliers + static_cast<size_t>(column) / kOutlierColumns;
  const auto starts = offset_by(rows.activations, 0);
  const Index* segments = call.segments;
  asm("" : "+r"(segments));  // Or each step would fetch this and the rows from the stack.
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Outlier* step = lists[v * kLanes / kOutlierColumns];
    for (; __builtin_expect(step != nullptr, false); step = step->next) {
      const Index offset = segments[step->segment] + step->offset;
      const U8 weights = load_raw<U8>(step->weights);
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] =
          QuadWeights::add(sums[r][v], starts[r] + offset, weights);
    }
  }
}

// The epilogue of any form is most of a tile's code. Only the kinds of weights that short products have get their own.
template <class Weights>
consteval bool has_own_epilogue() {
  if (kIsDeep<Weights> || std::is_base_of_v<HalfWeights, Weights>) return false;
  return std::is_base_of_v<FloatWeights, Weights> || std::is_base_of_v<QuadWeights, Weights> || kIsGuarded<Weights> ||
         kLanes == 4;  // There, 8-bit layers run in pairs.
}

// Of the columns up to `end`, only the last vector may be partial. A tile that is compiled for one form is whole.
template <class Weights, Form kForm = kAnyForm, int kRows, int kVectors, class Rows>
SLIPSTREAM_INLINE void finish_sums(typename Weights::Sum (&sums)[kRows][kVectors], const GemmCall& call,
                                   const Rows& rows, Index column, Index end) {
  if constexpr (std::is_base_of_v<QuadWeights, Weights> || kIsGuarded<Weights>) {
    if (call.weight_zero != 0) {
      SLIPSTREAM_EACH_IN_TILE sums[r][v] -= rows.notes[r];
    }
  }
  if (does(kForm, kRawSums, call.epilogue.storage == Storage::i32)) {  // Whole vectors: the caller has left room.
    const auto out = offset_by(rows.out, 4 * column);
    SLIPSTREAM_EACH_IN_TILE store_raw(out[r] + v * kVectorBytes, sums[r][v]);
    return;
  }

  F32 tile[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE tile[r][v] = __builtin_convertvector(sums[r][v], F32);
  if constexpr (!std::is_base_of_v<FloatWeights, Weights>) {
    if (does(kForm, kScalesRows, call.row_scales != nullptr))
      apply_row_scales<takes_signed_bytes<Weights>()>(tile, call, rows, column);
  }
  if constexpr (kForm != kAnyForm) return finish<kForm>(tile, call.epilogue, rows, column);
  constexpr bool kListed = std::is_same_v<Rows, ListedRows>;
  constexpr bool kIsCommon = !kListed || kRows == 1;
  if constexpr (has_own_epilogue<Weights>() && (kIsCommon || std::is_base_of_v<QuadWeights, Weights>)) {
    if (finish_at_once(tile, call.epilogue, rows, column, end)) return;
  }
  F32 spilled[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE spilled[r][v] = tile[r][v];
  using Unlisted = std::conditional_t<std::is_same_v<Rows, SpacedRows>, EvenRows, Rows>;
  const std::conditional_t<kListed, const TileRows&, Unlisted> addresses = rows;
  if constexpr (!has_own_epilogue<Weights>() && kIsCommon) {
    finish_spilled(spilled, call.epilogue, addresses, column, end);
  } else {
    finish_by_columns(spilled, call.epilogue, addresses, column, end);
  }
}

// A large residual is not in the core's caches, and a deep tile has time to wait for it.
template <int kRows, int kVectors>
SLIPSTREAM_INLINE void fetch_residual(const GemmCall& call, const auto& rows, Index column) {
  constexpr Index kLeastSteps = 64;
  if (call.segment_steps < kLeastSteps || call.epilogue.residual_columns <= column) return;
  const auto addresses = offset_by(rows.residual, 4 * column);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    SLIPSTREAM_UNROLL for (int byte = 0; byte < kVectors * kVectorBytes; byte += 64)
        __builtin_prefetch(addresses[r] + byte, 0, 2);
  }
}

// One tile, from its first sum to its store.
template <class Weights, int kRows, int kVectors, Form kForm = kAnyForm, class Rows>
SLIPSTREAM_INLINE void multiply_tile(const GemmCall& call, const Rows& rows, Index column, Index end,
                                     Fetcher& fetcher) {
  typename Weights::Sum sums[kRows][kVectors];
  if constexpr ((kForm & kAddsFirst) != 0 && kVectors == kPanelVectors && std::is_same_v<Rows, SpacedRows>)
    fetch_residual<kRows, kVectors>(call, rows, column);
  if constexpr (kSumsItself<Weights>) {
    Weights::sum(sums, call, rows, column, fetcher);
  } else {
    sum_tile<Weights>(sums, call, rows, column, fetcher);
  }
  if constexpr (std::is_base_of_v<QuadWeights, Weights>) add_outliers(sums, call, rows, column);
  finish_sums<Weights, kForm>(sums, call, rows, column, end);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
