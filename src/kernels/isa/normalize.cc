#include "kernels/normalize.h"

#include "kernels/isa/lane_folds.h"
#include "kernels/isa/planes.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// In byte_softmax.cc.
void softmax_to_bytes(const ByteSoftmax& how, const void* x, Index rows, void* y, float* scratch);

namespace {

// Folds `term(position, rest...)` over a row down to one vector, in four chains so that none waits for another.
template <class Term, class Combine>
SLIPSTREAM_INLINE F32 fold_terms(Index count, float neutral, Term term, Combine combine) {
  F32 chains[4] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    SLIPSTREAM_UNROLL for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(i + j * kLanes));
  }
  for (; i + kLanes <= count; i += kLanes) chains[0] = combine(chains[0], term(i));
  if (i < count) {
    const I32 inside = lane_numbers() < static_cast<int32_t>(count - i);
    chains[1] = combine(chains[1], inside ? term(i, count - i) : splat(neutral));
  }
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

constexpr auto kSum = [](F32 a, F32 b) { return a + b; };
constexpr auto kLarger = [](F32 a, F32 b) { return at_least(a, b); };

template <class Term>
SLIPSTREAM_INLINE float sum_row(Index count, Term term) {
  return sum_lanes(fold_terms(count, 0, term, kSum));
}

// y = e^exponent(x), perhaps in place, for exponents up to 0. Returns the sum of the results.
SLIPSTREAM_INLINE float exponentiate(const float* x, Index count, float* y, auto exponent) {
  F32 sum = {};
  Index done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    F32 four[4];
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] = exponent(load(x + done + v * kLanes));
    exp_of_negatives(four);
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) store(y + done + v * kLanes, four[v]);
    sum += four[0] + four[1] + (four[2] + four[3]);
  }
  for_each_vector(count - done, [&](Index i, auto... rest) {
    F32 one[] = {exponent(load(x + done + i, rest...))};
    exp_of_negatives(one);
    store(y + done + i, one[0], rest...);
    sum += lane_numbers() < static_cast<int32_t>(count - done - i) ? one[0] : F32{};
  });
  return sum_lanes(sum);
}

void exponentiate(float* y, Index count) {
  exponentiate(y, count, y, [](F32 value) { return value; });
}

// y = map(x) over a row of at least a vector, perhaps in place. The last vector overlaps the one before.
SLIPSTREAM_INLINE void map_row(const float* x, Index columns, float* y, auto map) {
  const F32 last = map(load(x + columns - kLanes));
  for (Index i = 0; i < columns - kLanes; i += kLanes) store(y + i, map(load(x + i)));
  store(y + columns - kLanes, last);
}

SLIPSTREAM_INLINE F32 largest_by_lane(const float* x, Index columns, float beta) {
  return fold_terms(
      columns, -kInfinity, [=](Index i, auto... rest) { return load(x + i, rest...) * beta; }, kLarger);
}

SLIPSTREAM_INLINE float largest_of(const float* x, Index columns, float beta) {
  return fold_lanes(largest_by_lane(x, columns, beta), kLarger);
}

// The sums of `term(row, position, rest...)` over each of four rows, which share their sums across lanes.
SLIPSTREAM_INLINE void sum_four_rows(Index columns, auto term, float* sums) {
  F32 chains[4] = {};
  for_each_vector(columns, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) {
      F32 value = term(r, i, rest...);
      ((value = lane_numbers() < static_cast<int32_t>(rest) ? value : F32{}), ...);
      chains[r] += value;
    }
  });
  const F32 totals = sum_lanes_of_four(chains);
  __builtin_memcpy(sums, &totals, 4 * sizeof(float));
}

// sums[row] = the sum over a row of `term(value, offsets[row])`. Both arrays have room for a multiple of four rows.
SLIPSTREAM_INLINE void sum_rows(const float* x, Index rows, Index columns, const float* offsets, auto term,
                                float* sums) {
  if (columns > 32 * kLanes) {
    for (Index row = 0; row < rows; ++row, x += columns) {
      sums[row] = sum_row(columns, [=, offset = splat(offsets[row])](Index i, auto... rest) {
        return term(load(x + i, rest...), offset);
      });
    }
    return;
  }
  for (Index first = 0; first < rows; first += 4) {
    const float* values[4];
    F32 own[4];
    SLIPSTREAM_UNROLL for (int r = 0; r < 4; ++r) {
      values[r] = x + least(first + r, rows - 1) * columns;
      own[r] = splat(offsets[first + r]);
    }
    sum_four_rows(
        columns, [&](int r, Index i, auto... rest) { return term(load(values[r] + i, rest...), own[r]); },
        sums + first);
  }
}

// The shape of one call must not decide the order of a sum, or threads would change results. So planes add in the order
// of plain loops, which take few rows.
bool suits_planes(Index rows, Index columns) { return columns <= kMostPlanes && rows >= kLanes / 2; }

SLIPSTREAM_INLINE void divide_planes_by_sums(float* planes, Index columns) {
  F32 sum = {};
  for (Index i = 0; i < columns; ++i) sum += load(planes + i * kPlane);
  const F32 share = 1.0F / sum;
  for (Index i = 0; i < columns; ++i) store(planes + i * kPlane, load(planes + i * kPlane) * share);
}

// Leaves what the exponentials take.
SLIPSTREAM_INLINE void shift_planes(float* planes, Index columns, float beta) {
  F32 largest = splat(-kInfinity);
  for (Index i = 0; i < columns; ++i) largest = at_least(largest, load(planes + i * kPlane) * beta);
  for (Index i = 0; i < columns; ++i) store(planes + i * kPlane, load(planes + i * kPlane) * beta - largest);
}

void softmax_by_planes(const float* x, Index rows, Index columns, float beta, float* y) {
  map_by_planes(x, rows, columns, y, [=](float* planes) {
    shift_planes(planes, columns, beta);
    for (Index i = 0; i < columns; ++i) {
      F32 one[] = {load(planes + i * kPlane)};
      exp_of_negatives(one);
      store(planes + i * kPlane, one[0]);
    }
    divide_planes_by_sums(planes, columns);
  });
}

void log_softmax_by_planes(const float* x, Index rows, Index columns, float beta, float* y) {
  map_by_planes(x, rows, columns, y, [=](float* planes) {
    shift_planes(planes, columns, beta);
    F32 sum = {};
    for (Index i = 0; i < columns; ++i) sum += exp(load(planes + i * kPlane));
    const F32 offset = log(sum);
    for (Index i = 0; i < columns; ++i) store(planes + i * kPlane, load(planes + i * kPlane) - offset);
  });
}

void divide_by_sums(float* y, Index rows, Index columns) {
  leave_trail();
  if (suits_planes(rows, columns))
    return map_by_planes(y, rows, columns, y, [=](float* planes) { divide_planes_by_sums(planes, columns); });
  if (columns <= kMostPlanes) {
    for (float* row = y; row < y + rows * columns; row += columns) {
      float sum = 0;
      for (Index i = 0; i < columns; ++i) sum += row[i];
      const float share = 1 / sum;
      for (Index i = 0; i < columns; ++i) row[i] *= share;
    }
    return;
  }
  constexpr Index kGroup = 16;
  for (Index first = 0; first < rows; first += kGroup, y += kGroup * columns) {
    const Index group = least(kGroup, rows - first);
    const float none[kGroup] = {};
    float sums[kGroup];
    sum_rows(
        y, group, columns, none, [](F32 value, F32 /*offset*/) { return value; }, sums);
    for (Index row = 0; row < group; ++row)
      map_row(y + row * columns, columns, y + row * columns,
              [share = 1 / sums[row]](F32 value) { return value * share; });
  }
}

void softmax_of_long_rows(const float* x, Index rows, Index columns, float beta, float* y) {
  for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
    const float largest = largest_of(x, columns, beta);
    const float share = 1 / exponentiate(x, columns, y, [=](F32 value) { return value * beta - largest; });
    map_row(y, columns, y, [=](F32 value) { return value * share; });
  }
}

// Rows share the logarithms' vector, as far as they stay in the first-level cache together.
void log_softmax(const float* x, Index rows, Index columns, float beta, float* y) {
  const Index group = columns > 512 ? 1 : kLanes;
  for (Index first = 0; first < rows; first += group, x += group * columns, y += group * columns) {
    const Index count = least(group, rows - first);
    const F32 largest = fold_each(
        count, [=](Index row) { return largest_by_lane(x + row * columns, columns, beta); }, kLarger);
    const auto shifted = [&](Index row, Index i, auto... rest) {
      return load(x + row * columns + i, rest...) * beta - largest[row];
    };
    const auto powers = [&](Index row) {
      return fold_terms(
          columns, 0, [&](Index i, auto... rest) { return exp(shifted(row, i, rest...)); }, kSum);
    };
    const F32 offsets = log(fold_each(count, powers, kSum));
    for (Index row = 0; row < count; ++row) {
      map_row(x + row * columns, columns, y + row * columns,
              [=, shift = largest[row], offset = offsets[row]](F32 value) { return value * beta - shift - offset; });
    }
  }
}

// Each stage covers all rows before the next begins, so that the rows hide one another's latency, and share their
// exponentials' vectors.
void softmax(const float* x, Index rows, Index columns, float beta, bool takes_log, float* y) {
  if (takes_log) return (columns <= kMostPlanes ? log_softmax_by_planes : log_softmax)(x, rows, columns, beta, y);
  if (suits_planes(rows, columns)) return softmax_by_planes(x, rows, columns, beta, y);
  if (columns >= 32 * kLanes) return softmax_of_long_rows(x, rows, columns, beta, y);
  for (Index first = 0; first < rows * columns && columns < kLanes; first += columns) {
    float largest = -kInfinity;
    for (Index i = first; i < first + columns; ++i) largest = greatest(x[i] * beta, largest);
    for (Index i = first; i < first + columns; ++i) y[i] = x[i] * beta - largest;
  }
  for (Index first = 0; first < rows * columns && columns >= kLanes; first += columns) {
    map_row(x + first, columns, y + first,
            [=, largest = largest_of(x + first, columns, beta)](F32 value) { return value * beta - largest; });
  }
  exponentiate(y, rows * columns);
  divide_by_sums(y, rows, columns);
}

template <class T>
void exponentiate_bytes(const T* x, Index count, float gain, float* y) {
  leave_trail();
  constexpr int32_t kOrigin = (std::is_signed_v<T> ? 127 : 255) - kByteOriginDepth;
  const F32 factor = splat(gain * 1.44269504F);
  const auto steps = [=](Index i, auto... rest) { return to_float(load_ints(x + i, rest...) - kOrigin); };
  Index done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    F32 four[4];
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] = steps(done + v * kLanes);
    two_to_products(four, factor);
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) store(y + done + v * kLanes, four[v]);
  }
  for_each_vector(count - done, [=](Index i, auto... rest) {
    F32 one[] = {steps(done + i, rest...)};
    two_to_products(one, factor);
    store(y + done + i, one[0], rest...);
  });
}

void softmax_of_bytes(const void* x, Storage storage, Index rows, Index columns, float gain, float* y) {
  storage == Storage::i8 ? exponentiate_bytes(static_cast<const int8_t*>(x), rows * columns, gain, y)
                         : exponentiate_bytes(static_cast<const uint8_t*>(x), rows * columns, gain, y);
  divide_by_sums(y, rows, columns);
}

// Each stage covers a few rows before the next begins, so that the rows hide one another's latency.
template <bool kIsAffine>
void normalize_rows(const RowNorm norm, const float* x, Index rows, Index columns, float* y) {
  constexpr Index kGroup = 32;
  for (Index first = 0; first < rows; first += kGroup, x += kGroup * columns, y += kGroup * columns) {
    const Index group = least(kGroup, rows - first);
    float means[kGroup] = {}, factors[kGroup] = {};
    if (norm.centered) {
      sum_rows(
          x, group, columns, factors, [](F32 value, F32 /*offset*/) { return value; }, means);
      for (Index i = 0; i < group; i += kLanes) store(means + i, load(means + i) / static_cast<float>(columns));
    }
    sum_rows(
        x, group, columns, means, [](F32 value, F32 mean) { return (value - mean) * (value - mean); }, factors);
    for (Index i = 0; i < group; i += kLanes) {
      store(factors + i, 1.0F / at_least(sqrt(load(factors + i) / norm.divisor + norm.epsilon), splat(norm.floor)));
    }
    for (Index row = 0; row < group; ++row) {
      const F32 mean = splat(means[row]), factor = splat(factors[row]);
      for_each_vector(columns, [=](Index i, auto... rest) {
        F32 value = (load(x + row * columns + i, rest...) - mean) * factor;
        if (kIsAffine && norm.gain != nullptr) value *= load(norm.gain + i, rest...);
        if (kIsAffine && norm.bias != nullptr) value += load(norm.bias + i, rest...);
        store(y + row * columns + i, value, rest...);
      });
    }
  }
}

void normalize(const RowNorm& norm, const float* x, Index rows, Index columns, float* y) {
  if (norm.gain == nullptr && norm.bias == nullptr) return normalize_rows<false>(norm, x, rows, columns, y);
  normalize_rows<true>(norm, x, rows, columns, y);
}

void local_response(const LocalResponse& given, const float* x, Index rows, Index columns, float* y) {
  constexpr Index kPiece = 256, kMargin = LocalResponse::kMostRadius;
  const LocalResponse norm = given;
  float squares[kPiece + 2 * kMargin + 2 * kLanes] = {};
  for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
    for (Index first = 0; first < columns; first += kPiece) {
      const Index count = least(kPiece, columns - first), before = least<Index>(norm.radius, first);
      const Index known = before + least(count + norm.radius, columns - first);
      float* const start = squares + kMargin - before;
      for (Index i = 0; i < norm.radius && first == 0; i += kLanes) store(start - i - kLanes, F32{});
      for (Index i = known; i < before + count + norm.radius; i += kLanes) store(start + i, F32{});
      for_each_vector(known, [=](Index i, auto... rest) {
        const F32 value = load(x + first - before + i, rest...);
        store(start + i, value * value);
      });
      for_each_vector(count, [&](Index i, auto... rest) {
        F32 sum = {};
        for (Index k = -norm.radius; k <= norm.radius; ++k) sum += load(squares + kMargin + i + k);
        const F32 base = fma(sum, splat(norm.alpha), splat(norm.bias));
        const F32 factor = norm.beta == 0.5F ? 1.0F / sqrt(base) : exp(log(base) * -norm.beta);
        store(y + first + i, load(x + first + i, rest...) * factor, rest...);
      });
    }
  }
}

}  // namespace

extern const NormalizeKernels normalize_kernels = {softmax, softmax_of_bytes, softmax_to_bytes, normalize,
                                                   local_response};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
