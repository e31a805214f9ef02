#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/reference/products.h"
#include "backends/reference/wrapping.h"

namespace slipstream::reference {
namespace {

using ops::Reduce;
using Row = std::span<double>;

template <class T>
T combine(Reduce::Kind kind, T so_far, T value) {
  if (kind == Reduce::sum || kind == Reduce::mean) return add(so_far, value);
  if (kind == Reduce::product) return multiply(so_far, value);
  if (std::isnan(value)) return value;
  return kind == Reduce::min || kind == Reduce::all ? std::min(so_far, value) : std::max(so_far, value);
}

template <class T>
std::vector<T> reduce(const Reduce& op, const std::vector<T>& x, const Dims& shape, T lowest, T highest) {
  Dims kept = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((op.axes >> axis & 1) != 0) kept[axis] = 1;
  }
  T start = op.kind == Reduce::product ? 1 : 0;
  if (op.kind == Reduce::min || op.kind == Reduce::all) start = highest;
  if (op.kind == Reduce::max || op.kind == Reduce::any) start = lowest;
  std::vector<T> y(elements(kept), start);
  const Integers targets = strided_offsets(shape, broadcast_strides(kept, shape));
  for (size_t i = 0; i < x.size(); ++i) y[targets[i]] = combine(op.kind, y[targets[i]], x[i]);
  const Index terms = std::ssize(x) / std::ssize(y);
  if (op.kind == Reduce::mean && (terms > 0 || std::is_floating_point_v<T>)) {
    for (T& value : y) value /= static_cast<T>(terms);
  }
  return y;
}

void run(const Reduce& op, const Operands& o) {
  const Array& x = o.in();
  if (x.is_exact()) {
    const IntegerRange range = integer_range(x.type);
    return write_integers(o.out(), reduce(op, read_integers(x), x.shape, range.min, range.max));
  }
  // The extreme of no values is finite in LiteRT.
  const double highest = x.count() > 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<float>::max();
  write_reals(o.out(), reduce(op, read_reals(x), x.shape, -highest, highest));
}

void run(const ops::ArgReduce& op, const Operands& o) {
  const Reals x = read_stored(o.in());
  const Dims& shape = o.in().shape;
  const Index extent = shape[op.axis], inner = elements(shape, op.axis + 1, shape.size());
  Integers y(o.out().count());
  for (Index i = 0; i < std::ssize(y); ++i) {
    const double* line = &x[i / inner * extent * inner + i % inner];
    for (Index place = 1; place < extent; ++place) {
      const double value = line[place * inner], best = line[y[i] * inner];
      if (op.kind == ops::ArgReduce::max ? value > best : value < best) y[i] = place;
    }
  }
  write_integers(o.out(), y);
}

template <class T>
std::vector<T> accumulate(const ops::CumulativeSum& op, std::vector<T> values, const Dims& shape) {
  const Index extent = shape[op.axis], inner = elements(shape, op.axis + 1, shape.size());
  for (Index line = 0; line < std::ssize(values) / extent; ++line) {
    T sum = 0;
    for (Index step = 0; step < extent; ++step) {
      T& value = values[(line / inner * extent + (op.reverse ? extent - 1 - step : step)) * inner + line % inner];
      const T before = sum;
      sum = add(sum, value);
      value = op.exclusive ? before : sum;
    }
  }
  return values;
}

void run(const ops::CumulativeSum& op, const Operands& o) {
  if (o.in().is_exact()) return write_integers(o.out(), accumulate(op, read_integers(o.in()), o.in().shape));
  write_reals(o.out(), accumulate(op, read_reals(o.in()), o.in().shape));
}

// Ties go to the earlier element, and NaN counts as the smallest.
void run(const ops::TopK& /*op*/, const Operands& o) {
  const Reals reals = read_stored(o.in());
  const Integers exact = o.in().is_exact() ? read_integers(o.in()) : Integers(reals.size());
  const auto larger = [&](Index a, Index b) {
    if (std::isnan(reals[a]) || std::isnan(reals[b])) return !std::isnan(reals[a]);
    return reals[a] > reals[b] || exact[a] > exact[b];
  };
  const Index length = o.in().shape.back(), k = o.out().shape.back();
  Integers order(length), offsets;
  for (Index first = 0; first < std::ssize(reals); first += length) {
    std::iota(order.begin(), order.end(), first);
    std::stable_sort(order.begin(), order.end(), larger);
    offsets.insert(offsets.end(), order.begin(), order.begin() + k);
  }
  copy_runs(o.in(), offsets, 1, o.out(0));
  for (Index& offset : offsets) offset %= length;
  write_integers(o.out(1), offsets);
}

template <class Transform>
void transform_rows(const Operands& o, const Transform& transform) {
  Reals values = read_reals(o.in());
  const size_t length = o.in().shape.back();
  for (size_t first = 0; first < values.size(); first += length) transform(Row(&values[first], length));
  write_reals(o.out(), values);
}

void softmax(Row row, const ops::Softmax& op) {
  for (double& value : row) value *= op.beta;
  const double largest = *std::max_element(row.begin(), row.end());
  double sum = 0;
  for (const double value : row) sum += std::exp(value - largest);
  for (double& value : row) value = op.log ? value - largest - std::log(sum) : std::exp(value - largest) / sum;
}

void run(const ops::Softmax& op, const Operands& o) {
  transform_rows(o, [&](Row row) { softmax(row, op); });
}

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

void run(const ops::Normalize& op, const Operands& o) {
  const Index length = o.in().shape.back();
  const Reals gain = o.has(1) ? read_reals(o.in(1)) : Reals(length, 1);
  const Reals bias = o.has(2) ? read_reals(o.in(2)) : Reals(length, 0);
  transform_rows(o, [&](Row row) {
    if (op.kind == ops::Normalize::layer) {
      const double mean = std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(length);
      for (double& value : row) value -= mean;
    }
    const double squares = sum_of_squares(row);
    const double divisor = op.kind == ops::Normalize::l2
                               ? std::max<double>(std::sqrt(squares), op.epsilon)
                               : std::sqrt(squares / static_cast<double>(length) + op.epsilon);
    for (Index i = 0; i < length; ++i) row[i] = row[i] / divisor * gain[i] + bias[i];
  });
}

void run(const ops::LocalResponseNorm& op, const Operands& o) {
  transform_rows(o, [&](Row row) {
    const Reals x(row.begin(), row.end());
    for (Index c = 0; c < std::ssize(x); ++c) {
      const Index first = std::max<Index>(c - op.radius, 0), end = std::min<Index>(c + op.radius + 1, std::ssize(x));
      row[c] *= std::pow(op.bias + op.alpha * sum_of_squares({x.begin() + first, x.begin() + end}), -op.beta);
    }
  });
}

void run(const ops::Attention& op, const Operands& o) {
  const Dims key_order = permuted(head_order(op.key), {0, 1, 3, 2});
  const Reals query = transposed(read_reals(o.in(0)), o.in(0).shape, head_order(op.query));
  const Reals key = transposed(read_reals(o.in(1)), o.in(1).shape, key_order);
  const Reals value = transposed(read_reals(o.in(2)), o.in(2).shape, head_order(op.value));
  const Dims k = permuted(o.in(1).shape, key_order), shape = permuted(o.out().shape, head_order(op.output));
  const Index depth = k[2], keys = k[3], width = shape[3];

  const Reals mask = o.has(3) ? read_reals(o.in(3)) : Reals(1);
  const Dims mask_strides = broadcast_strides(o.has(3) ? o.in(3).shape : Dims{}, {shape[0], shape[1], shape[2], keys});
  const Integers mask_rows = strided_offsets({shape[0], shape[1], shape[2]}, mask_strides);

  Reals y(o.out().count());
  for (Index row = 0; row < std::ssize(mask_rows); ++row) {
    const Index shared_head = row / shape[2] / (shape[1] / k[1]);
    Reals scores(keys);
    add_vector_times_matrix(scores.data(), keys, &query[row * depth], depth, &key[shared_head * depth * keys], keys);
    for (Index i = 0; i < keys; ++i) {
      scores[i] *= op.scale;
      if (op.logit_cap > 0) scores[i] = op.logit_cap * std::tanh(scores[i] / op.logit_cap);
      scores[i] += mask[mask_rows[row] + i * mask_strides[3]];
    }
    softmax(scores, {});
    add_vector_times_matrix(&y[row * width], width, scores.data(), keys, &value[shared_head * keys * width], width);
  }
  write_reals(o.out(), transposed(y, shape, head_order(op.output)));
}

constexpr Kernel kReductionKernels[] = {
    kernel<Reduce, run>("reduce"),
    kernel<ops::ArgReduce, run>("arg_reduce"),
    kernel<ops::CumulativeSum, run>("cumulative_sum"),
    kernel<ops::TopK, run>("top_k"),
    kernel<ops::Softmax, run>("softmax"),
    kernel<ops::Normalize, run>("normalize"),
    kernel<ops::LocalResponseNorm, run>("local_response_norm"),
    kernel<ops::Attention, run>("attention"),
};

}  // namespace

std::span<const Kernel> reduction_kernels() { return kReductionKernels; }

}  // namespace slipstream::reference
