#include "kernels/reduce.h"

#include "kernels/isa/row_folds.h"
#include "kernels/simd/stored.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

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

// Calls `body(fold, element)` with the fold as a constant and a value of the type.
template <class Body>
SLIPSTREAM_INLINE void with_fold_and_type(Fold fold, Storage type, Body body) {
  if (fold == Fold::product) return body(std::integral_constant<Fold, Fold::product>{}, float{});
  with_real_type(type, [&](auto element) {
    if (fold == Fold::sum) return body(std::integral_constant<Fold, Fold::sum>{}, element);
    if (fold == Fold::min) return body(std::integral_constant<Fold, Fold::min>{}, element);
    return body(std::integral_constant<Fold, Fold::max>{}, element);
  });
}

// The rows of a band stay in cache across its strips of columns, and keep a long sum's rounding errors small. Shorts
// hold the sums of twice as many bytes.
constexpr Index kBand = 64;
constexpr int kStrip = 4;  // Vectors of floats, which makes one of bytes.

template <int kHalf>
struct Interleave {
  static constexpr int lane(int i) { return i % 2 * kLanes + kHalf * kLanes / 2 + i / 2; }
};

// Not by way of an array, for which GCC would keep the shorts in memory while they are summed.
SLIPSTREAM_INLINE void widen_shorts(I16 shorts, F32* two) {
  const F32 even = to_float(as<I32>(as<U32>(shorts) << 16) >> 16), odd = to_float(as<I32>(shorts) >> 16);
  two[0] = shuffle<Interleave<0>>(even, odd);
  two[1] = shuffle<Interleave<1>>(even, odd);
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

void rows(Fold fold, Storage type, const void* x, Index rows, Index columns, float* y) {
  with_fold_and_type(fold, type, [=]<class Kind, class T>(Kind /*fold*/, T /*element*/) {
    fold_rows<Kind::value>(static_cast<const T*>(x), rows, columns, y);
  });
}

void columns(Fold fold, Storage type, const void* x, Index rows, Index columns, Index stride, bool resume, float* y) {
  with_fold_and_type(fold, type, [=]<class Kind, class T>(Kind /*fold*/, T /*element*/) {
    const T* values = static_cast<const T*>(x);
    if constexpr (sizeof(T) == 1) {
      if (columns >= kVectorBytes) return fold_byte_columns<Kind::value>(values, rows, columns, stride, resume, y);
    }
    fold_columns<Kind::value>(values, rows, columns, stride, resume, y,
                              [](F32 value, auto... /*where*/) { return value; });
  });
}

void column_squares(const QuantizedSquares& squares, Storage type, const void* x, Index rows, Index columns,
                    Index stride, bool resume, float* y) {
  const auto term = [squares](F32 values, Index column, auto... rest) {
    const F32 deviation = (values - squares.zero_point) * squares.scale - load(squares.centres + column, rest...);
    return round_even(at_most(deviation * deviation * squares.gain, splat(squares.most)));
  };
  if (type == Storage::i8) {
    fold_columns<Fold::sum>(static_cast<const int8_t*>(x), rows, columns, stride, resume, y, term);
  } else {
    fold_columns<Fold::sum>(static_cast<const uint8_t*>(x), rows, columns, stride, resume, y, term);
  }
}

// A key holds the value above and the place, counted downwards, below; the greatest key tells both.
constexpr int kPlaceBits = 15;

template <class T>
void place_by_keys(bool wants_least, const T* x, Index rows, Index columns, int32_t* y) {
  constexpr int32_t kLastPlace = (1 << kPlaceBits) - 1;
  const I32 flip = splat(wants_least ? -1 : 0), places = kLastPlace - lane_numbers();
  const auto last = static_cast<int32_t>(columns - kLanes);
  for (Index row = 0; row < rows; ++row, x += columns) {
    const auto keys = [&](int32_t i) { return as<I32>(as<U32>(load_ints(x + i) ^ flip) << kPlaceBits) | (places - i); };
    I32 best = keys(last);
    for (int32_t i = 0; i < last; i += kLanes) best = greatest(best, keys(i));
    y[row] = kLastPlace - (fold_lanes(best, [](I32 a, I32 b) { return greatest(a, b); }) & kLastPlace);
  }
}

template <class T>
int32_t place_in_row(float sign, const T* x, Index columns) {
  float best = sign * x[0];
  int32_t place = 0;
  if (columns < kLanes) {
    for (int32_t i = 1; i < columns; ++i) {
      place = sign * x[i] > best ? i : place;
      best = sign * x[i] > best ? sign * x[i] : best;
    }
    return place;
  }
  F32 bests = splat(best);
  I32 places = {};
  for (Index next = 0; next < columns; next += kLanes) {
    const auto i = static_cast<int32_t>(least(next, columns - kLanes));
    const F32 values = load(x + i) * sign;
    places = values > bests ? lane_numbers() + i : places;
    bests = at_least(bests, values);
  }
  best = fold_lanes(bests, [](F32 a, F32 b) { return at_least(a, b); });
  return fold_lanes(bests < best ? splat(INT32_MAX) : places, [](I32 a, I32 b) { return least(a, b); });
}

void place_in_rows(Fold fold, Storage type, const void* x, Index rows, Index columns, int32_t* y) {
  with_real_type(type, [=]<class T>(T /*element*/) {
    const T* values = static_cast<const T*>(x);
    if constexpr (!std::is_same_v<T, float>) {
      if (columns >= kLanes && columns <= 1 << kPlaceBits)
        return place_by_keys(fold == Fold::min, values, rows, columns, y);
    }
    const float sign = fold == Fold::min ? -1 : 1;
    for (Index row = 0; row < rows; ++row) y[row] = place_in_row(sign, values + row * columns, columns);
  });
}

void place_in_columns(Fold fold, Storage type, const void* x, Index rows, Index columns, Index stride, int32_t* y) {
  const float sign = fold == Fold::min ? -1 : 1;
  with_real_type(type, [=]<class T>(T /*element*/) {
    for_each_vector(columns, [=](Index column, auto... rest) {
      const T* values = static_cast<const T*>(x) + column;
      F32 best = load(values, rest...) * sign;
      I32 place = {};
      for (int32_t row = 1; row < rows; ++row) {
        const F32 value = load(values + row * stride, rest...) * sign;
        place = value > best ? splat(row) : place;
        best = at_least(best, value);
      }
      store_ints(y + column, place, rest...);
    });
  });
}

// Several sums take turns, so that none waits for itself.
template <int kVectors, class... Count>
SLIPSTREAM_INLINE void sum_picked(const float* table, Index columns, const int32_t* picks, Index count, float divisor,
                                  float* y, Count... rest) {
  constexpr int kWays = 4;
  F32 sums[kWays][kVectors] = {};
  const auto add = [&](int way, Index pick) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[way][v] +=
        load(table + picks[pick] * columns + v * kLanes, rest...);
  };
  Index pick = 0;
  for (; pick + kWays <= count; pick += kWays) {
    SLIPSTREAM_UNROLL for (int way = 0; way < kWays; ++way) add(way, pick + way);
  }
  for (; pick < count; ++pick) add(0, pick);
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v)
      store(y + v * kLanes, (sums[0][v] + sums[1][v] + (sums[2][v] + sums[3][v])) / divisor, rest...);
}

void picked_rows(const float* table, Index columns, const int32_t* picks, Index count, float divisor, float* y) {
  Index i = 0;
  for (; i + 2 * kLanes <= columns; i += 2 * kLanes) sum_picked<2>(table + i, columns, picks, count, divisor, y + i);
  for (; i < columns; i += kLanes)
    sum_picked<1>(table + i, columns, picks, count, divisor, y + i, least<Index>(columns - i, kLanes));
}

void running_sums(const float* x, Index rows, Index columns, Index stride, bool exclusive, float* y) {
  if (columns < kLanes) {
    for (Index column = 0; column < columns; ++column) {
      float sum = 0;
      for (Index row = 0, at = column; row < rows; ++row, at += stride) {
        const float before = sum;
        sum += x[at];
        y[at] = exclusive ? before : sum;
      }
    }
    return;
  }
  for_each_vector(columns,
                  [=](Index i, auto... rest) { store(y + i, exclusive ? F32{} : load(x + i, rest...), rest...); });
  for (x += exclusive ? 0 : stride; --rows > 0; x += stride, y += stride) {
    for_each_vector(columns, [=](Index i, auto... rest) {
      store(y + stride + i, load(y + i, rest...) + load(x + i, rest...), rest...);
    });
  }
}

}  // namespace

extern const ReduceKernels reduce_kernels = {rows,          columns,          column_squares, picked_rows,
                                             place_in_rows, place_in_columns, running_sums};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
