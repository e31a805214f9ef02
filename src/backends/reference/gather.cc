#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

Index checked_index(Index index, Index extent) {
  require(index >= 0 && index < extent, "index ", index, " is out of range for an axis of extent ", extent);
  return index;
}

void run(const ops::Gather& op, const Operands& o) {
  const Dims& x = o.in().shape;
  const Integers indices = read_integers(o.in(1));
  const Index extent = x[op.axis], run = elements(x, op.axis + 1, x.size());
  const Index per_batch = elements(o.in(1).shape, op.batch_dims, o.in(1).shape.size());
  Integers offsets;
  for (Index outer = 0; outer < elements(x, 0, op.axis); ++outer) {
    const Index batch = outer / elements(x, op.batch_dims, op.axis);
    for (Index i = 0; i < per_batch; ++i) {
      offsets.push_back((outer * extent + checked_index(indices[batch * per_batch + i], extent)) * run);
    }
  }
  copy_runs(o.in(), offsets, run, o.out());
}

void run(const ops::GatherNd& /*op*/, const Operands& o) {
  const Dims &x = o.in().shape, &shape = o.in(1).shape;
  const Dims strides = dense_strides(x);
  const Integers indices = read_integers(o.in(1));
  const auto depth = static_cast<int>(shape.back());
  Integers offsets(elements(shape, 0, shape.size() - 1));
  for (Index i = 0; i < std::ssize(indices); ++i) {
    offsets[i / depth] += checked_index(indices[i], x[i % depth]) * strides[i % depth];
  }
  copy_runs(o.in(), offsets, elements(x, depth, x.size()), o.out());
}

void run(const ops::EmbeddingLookup& /*op*/, const Operands& o) {
  const Array& table = o.in();
  if (table.type == o.out().type) return run(ops::Gather{}, o);
  const Index length = elements(table.shape, 1, table.shape.size());
  std::vector<float> row(length);
  Reals y;
  for (const Index index : read_integers(o.in(1))) {
    widen_to_float({table.data, table.type, table.shape, table.quantization},
                   checked_index(index, table.shape[0]) * length, length, row.data());
    y.insert(y.end(), row.begin(), row.end());
  }
  write_stored(o.out(), y);
}

void run(const ops::OneHot& op, const Operands& o) {
  const Integers indices = read_integers(o.in());
  const Dims& y = o.out().shape;
  const Index depth = y[op.axis], inner = elements(y, op.axis + 1, y.size());
  Integers on(o.out().count(), -1);
  for (Index i = 0; i < std::ssize(on); ++i) {
    if (indices[i / inner / depth * inner + i % inner] == i / inner % depth) on[i] = 0;
  }
  copy_runs(o.in(2), Integers(on.size()), 1, o.out());
  copy_runs(o.in(1), on, 1, o.out());
}

constexpr Kernel kGatherKernels[] = {
    kernel<ops::Gather, run>("gather"),
    kernel<ops::GatherNd, run>("gather_nd"),
    kernel<ops::EmbeddingLookup, run>("embedding_lookup"),
    kernel<ops::OneHot, run>("one_hot"),
};

}  // namespace

std::span<const Kernel> gather_kernels() { return kGatherKernels; }

}  // namespace slipstream::reference
