// Sums, products and extremes of the rows or the columns of a matrix, for any stored type.
#pragma once

#include "kernels/isa/lane_folds.h"
#include "kernels/reduce.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

template <Fold kFold>
constexpr float kNeutral = kFold == Fold::sum       ? 0
                           : kFold == Fold::product ? 1
                           : kFold == Fold::min     ? kInfinity
                                                    : -kInfinity;

template <Fold kFold>
SLIPSTREAM_INLINE F32 combine(F32 a, F32 b) {
  if constexpr (kFold == Fold::sum) return a + b;
  if constexpr (kFold == Fold::product) return a * b;
  return kFold == Fold::min ? minimum(a, b) : maximum(a, b);
}

// The rows of a band stay in cache across its strips of columns, and keep a long sum's rounding errors small. Shorts
// hold the sums of twice as many bytes.
constexpr Index kBand = 64;
constexpr int kStrip = 4;  // Vectors of floats, which makes one of bytes.

// Not by way of an array, for which GCC would keep the shorts in memory while they are summed.
SLIPSTREAM_INLINE void widen_shorts(I16 shorts, F32* two) {
  const F32 even = to_float(as<I32>(as<U32>(shorts) << 16) >> 16), odd = to_float(as<I32>(shorts) >> 16);
  two[0] = shuffle<Interleaved<0>>(even, odd);
  two[1] = shuffle<Interleaved<1>>(even, odd);
}

struct ShortSums {
  I16 low, high;
};

// Of `count` vectors of bytes that lie `stride` apart.
template <class T>
SLIPSTREAM_INLINE ShortSums sum_bytes(const T* x, Index count, Index stride) {
  const auto low_of = [=](Index i) { return load_as_shorts(x + i * stride); };
  const auto high_of = [=](Index i) { return load_as_shorts(x + i * stride + 2 * kLanes); };
  I16 low = count % 2 != 0 ? low_of(0) : I16{}, high = count % 2 != 0 ? high_of(0) : I16{};
  _Pragma("GCC unroll 2") for (Index i = count % 2; i < count; i += 2) {
    low += low_of(i) + low_of(i + 1);
    high += high_of(i) + high_of(i + 1);
  }
  return {low, high};
}

template <Fold kFold, class T>
SLIPSTREAM_INLINE void fold_bytes(const T* x, Index count, Index stride, F32 (&folded)[kStrip]) {
  if constexpr (kFold == Fold::sum) {
    const auto [low, high] = sum_bytes(x, count, stride);
    widen_shorts(low, folded);
    widen_shorts(high, folded + 2);
  } else {
    const auto at = [=](Index i) { return load_raw<Bytes<T>>(x + i * stride); };
    const auto extreme = [](Bytes<T> a, Bytes<T> b) { return kFold == Fold::min ? least(a, b) : greatest(a, b); };
    Bytes<T> best = at(0);
    for (Index i = count % 2; i < count; i += 2) best = extreme(best, extreme(at(i), at(i + 1)));
    T bytes[kVectorBytes];
    store_raw(bytes, best);
    SLIPSTREAM_UNROLL for (int i = 0; i < kStrip; ++i) folded[i] = load(bytes + i * kLanes);
  }
}

// Folds one strip, or `count` strips of bytes, down to one vector.
template <Fold kFold, class T>
SLIPSTREAM_INLINE F32 fold_strips(const T* x, Index count) {
  F32 four[kStrip];
  if constexpr (sizeof(T) > 1) {
    SLIPSTREAM_UNROLL for (int v = 0; v < kStrip; ++v) four[v] = load(x + v * kLanes);
  } else if constexpr (kFold == Fold::sum) {
    const auto [low, high] = sum_bytes(x, count, kVectorBytes);
    return to_float(dot_pairs(I32{}, low + high, I16{} + 1));
  } else {
    fold_bytes<kFold>(x, count, kVectorBytes, four);
  }
  return combine<kFold>(combine<kFold>(four[0], four[1]), combine<kFold>(four[2], four[3]));
}

// Shorter rows would spend more on their loops than in them, so they share one.
template <class T>
constexpr Index kLongRow = sizeof(T) == 1 ? 8 * kLanes : 128;

// Down to one vector. A whole vector may be read at any place that lies that far before `end`.
template <Fold kFold, class T>
SLIPSTREAM_INLINE F32 fold_row(const T* x, Index columns, const T* end) {
  const F32 neutral = splat(kNeutral<kFold>);
  F32 folded = neutral;
  Index i = 0;
  while (columns >= kLongRow<T> && columns - i >= kStrip * kLanes) {
    const Index count = sizeof(T) == 1 ? least(kBand, (columns - i) / kVectorBytes) : 1;
    folded = combine<kFold>(folded, fold_strips<kFold>(x + i, count));
    i += count * kStrip * kLanes;
  }
  if constexpr (sizeof(T) == 1 && kFold == Fold::sum) {
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes)
      folded += to_float(dot_pairs(I32{}, load_as_shorts(x + i), I16{} + 1));
  }
  for (; i + kLanes <= columns; i += kLanes) folded = combine<kFold>(folded, load(x + i));
  if (i == columns) return folded;
  const F32 values = end - (x + i) >= kLanes ? load(x + i) : load(x + i, columns - i);
  return combine<kFold>(folded, lane_numbers() < static_cast<int32_t>(columns % kLanes) ? values : neutral);
}

// The same for kLanes short rows, whose floats are added in the same order. It may read a vector past them.
template <Fold kFold, class T>
SLIPSTREAM_INLINE void fold_short_rows(const T* x, Index columns, F32 (&folded)[kLanes]) {
  const F32 neutral = splat(kNeutral<kFold>);
  const auto add = [&](const T* from, auto term) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (F32& row : folded) {
      row = combine<kFold>(row, term(load(from)));
      from += columns;
      asm("" : "+r"(from));  // There are no registers for a pointer to each row.
    }
  };
  SLIPSTREAM_UNROLL for (F32& row : folded) row = neutral;
  Index i = 0;
  for (; i + kLanes <= columns; i += kLanes) add(x + i, [](F32 values) { return values; });
  const I32 inside = lane_numbers() < static_cast<int32_t>(columns - i);
  if (i < columns) add(x + i, [=](F32 values) { return inside ? values : neutral; });
}

template <Fold kFold, class T>
void fold_rows(const T* x, Index rows, Index columns, float* y) {
  const T* const end = x + rows * columns;
  const auto both = [](F32 a, F32 b) { return combine<kFold>(a, b); };
  for (; columns < kLongRow<T> && end - x >= kLanes * (columns + 1);
       rows -= kLanes, x += kLanes * columns, y += kLanes) {
    F32 folded[kLanes];
    fold_short_rows<kFold>(x, columns, folded);
    store(y, fold_each(folded, both));
  }
  for (Index first = 0; first < rows; first += kLanes) {
    const Index count = least<Index>(kLanes, rows - first);
    const auto fold = [=](Index row) SLIPSTREAM_INLINE_LAMBDA {
      return fold_row<kFold>(x + (first + row) * columns, columns, end);
    };
    const F32 folded = fold_each(count, fold, both);
    count == kLanes ? store(y + first, folded) : store(y + first, folded, count);
  }
}

// For at least a strip of columns. The last strip overlaps the one before it.
template <Fold kFold, class T>
void fold_byte_columns(const T* x, Index rows, Index columns, Index stride, bool resume, float* y) {
  for (Index first = 0; first < rows; first += kBand, resume = true) {
    for (Index done = 0; done < columns; done += kVectorBytes) {
      const Index column = least(done, columns - kVectorBytes);
      F32 folded[kStrip];
      fold_bytes<kFold>(x + first * stride + column, least(kBand, rows - first), stride, folded);
      SLIPSTREAM_UNROLL for (int i = 0; i < kStrip; ++i) {
        float* const to = y + column + i * kLanes;
        const I32 is_new = lane_numbers() + i * kLanes >= static_cast<int32_t>(done - column);
        store(to, resume ? combine<kFold>(load(to), is_new ? folded[i] : splat(kNeutral<kFold>)) : folded[i]);
      }
    }
  }
}

// `term(values, column, rest...)` is what the values of some columns contribute.
template <Fold kFold, class T, class Term>
SLIPSTREAM_INLINE void fold_columns(const T* x, Index rows, Index columns, Index stride, bool resume, float* y,
                                    Term term) {
  const F32 neutral = splat(kNeutral<kFold>);
  for (Index first = 0; first < rows; first += kBand, resume = true) {
    const Index end = least(rows, first + kBand);
    Index column = 0;
    for (; column + kStrip * kLanes <= columns; column += kStrip * kLanes) {
      F32 folded[kStrip] = {neutral, neutral, neutral, neutral};
      for (Index row = first; row < end; ++row) {
        SLIPSTREAM_UNROLL for (int i = 0; i < kStrip; ++i) {
          const Index at = column + i * kLanes;
          folded[i] = combine<kFold>(folded[i], term(load(x + row * stride + at), at));
        }
      }
      SLIPSTREAM_UNROLL for (int i = 0; i < kStrip; ++i) {
        float* const to = y + column + i * kLanes;
        store(to, resume ? combine<kFold>(load(to), folded[i]) : folded[i]);
      }
    }
    for_each_vector(columns - column, [&](Index i, auto... rest) {
      const Index at = column + i;
      F32 folded = neutral;
      for (Index row = first; row < end; ++row) {
        folded = combine<kFold>(folded, term(load(x + row * stride + at, rest...), at, rest...));
      }
      store(y + at, resume ? combine<kFold>(load(y + at, rest...), folded) : folded, rest...);
    });
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
