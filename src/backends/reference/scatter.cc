#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/reference/fingerprint.h"
#include "backends/reference/kernel.h"
#include "backends/reference/wrapping.h"
#include "graph/item_updates.h"

namespace slipstream::reference {
namespace {

using ops::SegmentReduce;

// Puts element i of `from` at `offsets[i]` of `to`. A single element goes to all of them.
void place(const Array& from, const Integers& offsets, const Array& to) {
  const Index width = to.width(), step = from.count() == 1 ? 0 : width;
  for (Index i = 0; i < std::ssize(offsets); ++i)
    std::memcpy(to.data + offsets[i] * width, from.data + i * step, width);
}

void fill(const Array& value, const Array& to) { copy_runs(value, Integers(to.count()), 1, to); }

void copy(const Array& from, const Array& to) { copy_runs(from, {0}, to.count(), to); }

// Where `count` tuples of coordinates, each for the first `depth` axes of `shape`, point.
Integers offsets_of(const Array& indices, Index count, Index depth, const Dims& shape) {
  const Integers coordinates = read_integers(indices);
  const Dims strides = dense_strides(shape);
  Integers offsets(count);
  for (Index i = 0; i < count * depth; ++i) {
    const Index axis = i % depth, index = coordinates[i];
    require(index >= 0 && index < shape[axis], "index ", index, " is out of range for axis ", axis, " of ", shape);
    offsets[i / depth] += index * strides[axis];
  }
  return offsets;
}

// Combines run i of `values` into the result at `offsets[i]`, unless that is negative.
template <class T>
std::vector<T> combine(SegmentReduce::Kind kind, const std::vector<T>& values, const Integers& offsets, Index size,
                       T lowest, T highest) {
  const T start = kind == SegmentReduce::min   ? highest
                  : kind == SegmentReduce::max ? lowest
                  : kind == SegmentReduce::sum ? 0
                                               : 1;
  std::vector<T> result(size, start);
  const Index run = offsets.empty() ? 0 : std::ssize(values) / std::ssize(offsets);
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (offsets[i / run] < 0) continue;
    T& total = result[offsets[i / run] + i % run];
    if (std::isnan(values[i])) total = values[i];
    total = kind == SegmentReduce::sum       ? add(total, values[i])
            : kind == SegmentReduce::product ? multiply(total, values[i])
            : kind == SegmentReduce::min     ? std::min(total, values[i])
                                             : std::max(total, values[i]);
  }
  return result;
}

void combine(SegmentReduce::Kind kind, const Array& from, const Integers& offsets, const Array& to) {
  if (is_floating(to.type)) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    return write_stored(to, combine(kind, read_stored(from), offsets, to.count(), -kLargest, kLargest));
  }
  write_integers(to, combine<Index>(kind, read_integers(from), offsets, to.count(), INT32_MIN, INT32_MAX));
}

void run(const ops::DynamicUpdateSlice& /*op*/, const Operands& o) {
  const Dims &shape = o.out().shape, &update = o.in(1).shape, strides = dense_strides(shape);
  Integers start = read_integers(o.in(2));
  if (updates_item(shape, o.in(2).shape)) {
    require(start[0] >= 0 && start[0] < shape[0], "index ", start[0], " is out of range for a list of ", shape[0]);
    start.resize(shape.size());
  }
  Index first = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    first += std::clamp<Index>(start[axis], 0, shape[axis] - update[axis]) * strides[axis];
  }
  copy(o.in(0), o.out());
  place(o.in(1), strided_offsets(update, strides, first), o.out());
}

void run(const ops::ScatterNd& /*op*/, const Operands& o) {
  const Dims& indices = o.in(0).shape;
  const Integers offsets = offsets_of(o.in(0), elements(indices, 0, indices.size() - 1), indices.back(), o.out().shape);
  combine(SegmentReduce::sum, o.in(1), offsets, o.out());
}

float combined(ops::Scatter::Kind kind, float a, float b) {
  if (kind == ops::Scatter::add || kind == ops::Scatter::mul) return kind == ops::Scatter::add ? a + b : a * b;
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return kind == ops::Scatter::min ? std::min(a, b) : std::max(a, b);
}

void run(const ops::Scatter& op, const Operands& o) {
  const Array &updates = o.in(2), &y = o.out();
  const Dims spanned = op.spanned_axes, strides = dense_strides(updates.shape);
  const Integers coordinates = read_integers(o.in(1));
  copy(o.in(0), y);
  for (Index i = 0; i < updates.count(); ++i) {
    Dims target = Dims::filled(y.shape.size(), 0);
    Index tuple = 0;
    for (int axis = 0, next = 0; axis < strides.size(); ++axis) {
      const Index position = i / strides[axis] % updates.shape[axis];
      if (next < spanned.size() && op.window_axes[next] == axis) {
        target[spanned[next++]] = position;
      } else {
        tuple = tuple * updates.shape[axis] + position;
      }
    }
    for (int k = 0; k < op.indexed_axes.size(); ++k)
      target[op.indexed_axes[k]] += std::min(coordinates[tuple * op.indexed_axes.size() + k], y.count());
    Index offset = 0;
    for (int axis = 0; axis < target.size() && offset >= 0; ++axis)
      offset = target[axis] >= 0 && target[axis] < y.shape[axis] ? offset * y.shape[axis] + target[axis] : -1;
    if (offset < 0) continue;
    if (op.kind == ops::Scatter::replace) {
      std::memcpy(y.data + offset * y.width(), updates.data + i * y.width(), y.width());
    } else {
      y.as<float>()[offset] = combined(op.kind, y.as<float>()[offset], updates.as<float>()[i]);
    }
  }
}

void run(const ops::SparseToDense& /*op*/, const Operands& o) {
  const Dims &indices = o.in(0).shape, &shape = o.out().shape;
  fill(o.in(2), o.out());
  place(o.in(1), offsets_of(o.in(0), indices.empty() ? 1 : indices[0], shape.size(), shape), o.out());
}

void run(const SegmentReduce& op, const Operands& o) {
  const Dims& shape = o.out().shape;
  Integers offsets = read_integers(o.in(1));
  for (Index& id : offsets) {
    require(id < shape[0], "segment id ", id, " is out of range for ", shape[0], " segments");
    id = id < 0 ? -1 : id * elements(shape, 1, shape.size());
  }
  combine(op.kind, o.in(0), offsets, o.out());
}

void run(const ops::ReverseSequence& op, const Operands& o) {
  const Dims &shape = o.out().shape, strides = dense_strides(shape);
  const Integers lengths = read_integers(o.in(1));
  const Index steps = shape[op.sequence_axis], step_stride = strides[op.sequence_axis];
  for (const Index length : lengths) {
    require(length >= 0 && length <= steps, "a length of ", length, " is out of range for ", steps, " steps");
  }
  Integers offsets(o.out().count());
  for (Index i = 0; i < std::ssize(offsets); ++i) {
    const Index step = i / step_stride % steps, length = lengths[i / strides[op.batch_axis] % shape[op.batch_axis]];
    offsets[i] = step < length ? i + (length - 1 - 2 * step) * step_stride : i;
  }
  copy_runs(o.in(), offsets, 1, o.out());
}

void run(const ops::SetDiagonal& /*op*/, const Operands& o) {
  if (o.has(0)) {
    copy(o.in(0), o.out());
  } else {
    std::memset(o.out().data, 0, o.out().bytes());
  }
  Dims strides = dense_strides(o.out().shape);
  strides.erase(strides.size() - 1);
  ++strides.back();
  place(o.in(1), strided_offsets(o.in(1).shape, strides), o.out());
}

void run(const ops::Dilate& op, const Operands& o) {
  Dims strides = dense_strides(o.out().shape);
  for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= o.in().shape[axis] > 1 ? op.factors[axis] : 1;
  fill(o.in(1), o.out());
  place(o.in(0), strided_offsets(o.in().shape, strides), o.out());
}

void run(const ops::HashtableLookup& /*op*/, const Operands& o) {
  const Integers keys = read_integers(o.in(1));
  require(std::is_sorted(keys.begin(), keys.end()), "the keys of a hash table must be sorted");
  const Index row = elements(o.out().shape, 1, o.out().shape.size());
  Integers offsets, hits;
  for (const Index wanted : read_integers(o.in(0))) {
    const auto found = std::lower_bound(keys.begin(), keys.end(), wanted);
    hits.push_back(found != keys.end() && *found == wanted ? 1 : 0);
    offsets.push_back(hits.back() != 0 ? (found - keys.begin()) * row : -1);
  }
  std::fill_n(o.out().data, o.out().bytes(), std::byte{0});
  copy_runs(o.in(2), offsets, row, o.out());
  write_integers(o.out(1), hits);
}

bool projection_bit(float seed, const Array& input, const Reals& weights) {
  const Index row_bytes = input.bytes() / std::ssize(weights);
  std::vector<std::byte> key(sizeof seed + row_bytes);
  std::memcpy(key.data(), &seed, sizeof seed);
  double score = 0;
  for (Index row = 0; row < std::ssize(weights); ++row) {
    std::copy_n(input.data + row * row_bytes, row_bytes, key.begin() + sizeof seed);
    score += weights[row] * static_cast<double>(static_cast<int64_t>(fingerprint(key)));
  }
  return score > 0;
}

void run(const ops::LshProjection& op, const Operands& o) {
  const Array& seeds = o.in(0);
  const Reals weights = o.has(2) ? read_reals(o.in(2)) : Reals(o.in(1).shape[0], 1);
  Integers bits(seeds.count());
  for (Index i = 0; i < std::ssize(bits); ++i) bits[i] = projection_bit(seeds.as<float>()[i], o.in(1), weights) ? 1 : 0;
  if (!op.sparse) return write_integers(o.out(), bits);
  // Each hash's own number goes above its bits, so that no two hashes share a value.
  Integers hashes(seeds.shape[0]);
  for (Index hash = 0; hash < std::ssize(hashes); ++hash) {
    hashes[hash] = hash;
    for (Index bit = 0; bit < seeds.shape[1]; ++bit)
      hashes[hash] = 2 * hashes[hash] + bits[hash * seeds.shape[1] + bit];
  }
  write_integers(o.out(), hashes);
}

constexpr Kernel kScatterKernels[] = {
    kernel<ops::DynamicUpdateSlice, run>("dynamic_update_slice"),
    kernel<ops::ScatterNd, run>("scatter_nd"),
    kernel<ops::Scatter, run>("scatter"),
    kernel<ops::SparseToDense, run>("sparse_to_dense"),
    kernel<SegmentReduce, run>("segment_reduce"),
    kernel<ops::ReverseSequence, run>("reverse_sequence"),
    kernel<ops::SetDiagonal, run>("set_diagonal"),
    kernel<ops::Dilate, run>("dilate"),
    kernel<ops::HashtableLookup, run>("hashtable_lookup"),
    kernel<ops::LshProjection, run>("lsh_projection"),
};

}  // namespace

std::span<const Kernel> scatter_kernels() { return kScatterKernels; }

}  // namespace slipstream::reference
