#include "kernels/normalize.h"

#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Folds `term(position, rest...)` over a row, in four chains so that none waits for another.
template <class Term, class Combine>
SLIPSTREAM_INLINE float fold_row(Index count, float neutral, Term term, Combine combine) {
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
  return fold_lanes(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])), combine);
}

template <class Term>
SLIPSTREAM_INLINE float sum_row(Index count, Term term) {
  return fold_row(count, 0, term, [](F32 a, F32 b) { return a + b; });
}

// Rows shorter than a vector share their exponentials' vectors.
void softmax_of_short_rows(const float* x, Index rows, Index columns, float beta, float* y) {
  for (Index first = 0; first < rows * columns; first += columns) {
    float largest = -kInfinity;
    for (Index i = first; i < first + columns; ++i) largest = greatest(x[i] * beta, largest);
    for (Index i = first; i < first + columns; ++i) y[i] = x[i] * beta - largest;
  }
  for_each_vector(rows * columns, [=](Index i, auto... rest) { store(y + i, exp(load(y + i, rest...)), rest...); });
  for (Index first = 0; first < rows * columns; first += columns) {
    float sum = 0;
    for (Index i = first; i < first + columns; ++i) sum += y[i];
    const float share = 1 / sum;
    for (Index i = first; i < first + columns; ++i) y[i] *= share;
  }
}

void softmax(const float* x, Index rows, Index columns, float beta, bool takes_log, float* y) {
  if (columns < kLanes && !takes_log) return softmax_of_short_rows(x, rows, columns, beta, y);
  for (Index row = 0; row < rows; ++row, x += columns, y += columns) {
    const auto scaled = [=](Index i, auto... rest) { return load(x + i, rest...) * beta; };
    const float largest = fold_row(columns, -kInfinity, scaled, [](F32 a, F32 b) { return at_least(a, b); });
    const float sum = sum_row(columns, [=](Index i, auto... rest) {
      const F32 shifted = scaled(i, rest...) - largest, weight = exp(shifted);
      store(y + i, takes_log ? shifted : weight, rest...);
      return weight;
    });
    const F32 factor = splat(takes_log ? 1 : 1 / sum), offset = takes_log ? -log(splat(sum)) : F32{};
    for_each_vector(columns,
                    [=](Index i, auto... rest) { store(y + i, fma(load(y + i, rest...), factor, offset), rest...); });
  }
}

// Each stage covers a few rows before the next begins, so that the rows hide one another's latency.
void normalize(const RowNorm& given, const float* x, Index rows, Index columns, float* y) {
  const RowNorm norm = given;
  constexpr Index kGroup = 4;
  for (Index first = 0; first < rows; first += kGroup, x += kGroup * columns, y += kGroup * columns) {
    const Index group = least(kGroup, rows - first);
    float means[kGroup] = {}, factors[kGroup];
    for (Index row = 0; norm.centered && row < group; ++row) {
      const float* values = x + row * columns;
      const float sum = sum_row(columns, [=](Index i, auto... rest) { return load(values + i, rest...); });
      means[row] = sum / static_cast<float>(columns);
    }
    for (Index row = 0; row < group; ++row) {
      const float squares = sum_row(columns, [values = x + row * columns, mean = means[row]](Index i, auto... rest) {
        const F32 deviation = load(values + i, rest...) - mean;
        return deviation * deviation;
      });
      factors[row] = 1 / greatest(norm.floor, __builtin_sqrtf(squares / norm.divisor + norm.epsilon));
    }
    for (Index row = 0; row < group; ++row) {
      const F32 mean = splat(means[row]), factor = splat(factors[row]);
      for_each_vector(columns, [=](Index i, auto... rest) {
        F32 value = (load(x + row * columns + i, rest...) - mean) * factor;
        if (norm.gain != nullptr) value *= load(norm.gain + i, rest...);
        if (norm.bias != nullptr) value += load(norm.bias + i, rest...);
        store(y + row * columns + i, value, rest...);
      });
    }
  }
}

}  // namespace

extern const NormalizeKernels normalize_kernels = {softmax, normalize};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
