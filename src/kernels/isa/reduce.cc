#include "kernels/reduce.h"

#include "kernels/isa/folds.h"
#include "kernels/simd/stored.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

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

void row_squares(const float* x, const float* centres, Index rows, Index columns, float* y) {
  for (Index first = 0; first < rows; first += kLanes) {
    const auto sum_by_lane = [=](Index row) SLIPSTREAM_INLINE_LAMBDA {
      const float* values = x + (first + row) * columns;
      const auto square = [=, centre = splat(centres[first + row])](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
        F32 deviation = load(values + i, rest...) - centre;
        ((deviation = lane_numbers() < static_cast<int32_t>(rest) ? deviation : F32{}), ...);
        return deviation * deviation;
      };
      F32 sum = {};
      Index done = 0;
      for (; done + kStrip * kLanes <= columns; done += kStrip * kLanes)
        sum += square(done) + square(done + kLanes) + (square(done + 2 * kLanes) + square(done + 3 * kLanes));
      for_each_vector(columns - done, [&](Index i, auto... rest) { sum += square(done + i, rest...); });
      return sum;
    };
    const Index count = least<Index>(kLanes, rows - first);
    store(y + first, fold_each(count, sum_by_lane, [](F32 a, F32 b) { return a + b; }), count);
  }
}

void column_squares(const QuantizedSquares& squares, Storage type, const void* x, const float* centres, Index rows,
                    Index columns, Index stride, bool resume, float* y) {
  if (type == Storage::f32) {
    return fold_columns<Fold::sum>(static_cast<const float*>(x), rows, columns, stride, resume, y,
                                   [centres](F32 values, Index column, auto... rest) {
                                     const F32 deviation = values - load(centres + column, rest...);
                                     return deviation * deviation;
                                   });
  }
  const auto term = [squares, centres](F32 values, Index column, auto... rest) {
    const F32 deviation = (values - squares.zero_point) * squares.scale - load(centres + column, rest...);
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

extern const ReduceKernels reduce_kernels = {rows,        columns,       row_squares,      column_squares,
                                             picked_rows, place_in_rows, place_in_columns, running_sums};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
