#include <algorithm>

#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

// y[i, j, ...] = x[first + i * strides[0] + j * strides[1] + ...], with y seen as having `shape`.
void copy_strided(const Operands& o, Dims shape, const Dims& strides, Index first = 0) {
  Index run = 1;
  while (!shape.empty() && (strides[shape.size() - 1] == run || shape.back() == 1)) {
    run *= shape.back();
    shape.erase(shape.size() - 1);
  }
  copy_runs(o.in(), strided_offsets(shape, strides, first), run, o.out());
}

void copy_transposed(const Operands& o, const Dims& shape, const Dims& permutation) {
  copy_strided(o, permuted(shape, permutation), permuted(dense_strides(shape), permutation));
}

// Fills each run of y, from `run_axis` on, from the run of x whose coordinates `locate` makes of its own. A run whose
// source lies outside x is left as it is.
template <class Locate>
void copy_located(const Operands& o, int run_axis, const Locate& locate) {
  const Dims &from = o.in().shape, &to = o.out().shape;
  const Dims strides = dense_strides(from);
  Integers offsets(elements(to, 0, run_axis));
  Dims place = Dims::filled(run_axis, 0);
  for (Index& offset : offsets) {
    const Dims source = locate(place);
    for (int axis = 0; axis < run_axis && offset >= 0; ++axis) {
      offset = source[axis] >= 0 && source[axis] < from[axis] ? offset + source[axis] * strides[axis] : -1;
    }
    for (int axis = run_axis - 1; axis >= 0 && ++place[axis] == to[axis]; --axis) place[axis] = 0;
  }
  copy_runs(o.in(), offsets, elements(to, run_axis, to.size()), o.out());
}

// The first of the trailing axes on which x and y agree.
int first_unchanged_axis(const Operands& o) {
  int axis = o.in().shape.size();
  while (axis > 0 && o.in().shape[axis - 1] == o.out().shape[axis - 1]) --axis;
  return axis;
}

void fill_with_zero(const Array& y) { write_reals(y, Reals(y.count())); }

template <class T>
void copy_bytes(const T& /*op*/, const Operands& o) {
  std::copy_n(o.in().data, o.in().bytes(), o.out().data);
}

void run(const ops::Transpose& op, const Operands& o) { copy_transposed(o, o.in().shape, op.permutation); }

void run(const ops::Slice& op, const Operands& o) {
  Dims strides = dense_strides(o.in().shape);
  Index first = 0;
  for (int axis = 0; axis < strides.size(); ++axis) {
    first += op.begin[axis] * strides[axis];
    strides[axis] *= op.step[axis];
  }
  copy_strided(o, op.extent, strides, first);
}

// Copies `rows` runs of `run` elements, whose starts are `first + row * stride` on either side.
struct Rows {
  const Array& array;
  Index first, stride;
};
void copy_rows(const Rows& from, const Rows& to, Index rows, Index run) {
  const auto copy = [&](const auto* source, auto* target, Index width) {
    for (Index row = 0; row < rows; ++row) {
      std::copy_n(source + (from.first + row * from.stride) * width, run * width,
                  target + (to.first + row * to.stride) * width);
    }
  };
  if (!is_packed(from.array.type)) return copy(from.array.data, to.array.data, from.array.width());
  Integers values = read_integers(to.array);
  copy(read_integers(from.array).data(), values.data(), 1);
  write_integers(to.array, values);
}

template <class T>
void join(const T& op, const Operands& o) {
  const Array& y = o.out();
  const Index rows = elements(y.shape, 0, op.axis);
  Index first = 0;
  for (Array part : o.inputs) {
    Buffer requantized;
    if (is_quantized(part) && is_quantized(y) && part.quantization != y.quantization) {
      const Reals values = read_reals(part);
      requantized = Buffer(part.bytes());
      part.data = requantized.data();
      part.quantization = y.quantization;
      write_reals(part, values);
    }
    const Index run = part.count() / rows;
    copy_rows({part, 0, run}, {y, first, y.count() / rows}, rows, run);
    first += run;
  }
}

template <class T>
void separate(const T& op, const Operands& o) {
  const Array& x = o.in();
  const Index rows = elements(x.shape, 0, op.axis);
  Index first = 0;
  for (const Array& part : o.outputs) {
    const Index run = part.count() / rows;
    copy_rows({x, first, x.count() / rows}, {part, 0, run}, rows, run);
    first += run;
  }
}

void run(const ops::Pad& op, const Operands& o) {
  if (o.has(1)) {
    copy_runs(o.in(1), Integers(o.out().count()), 1, o.out());
  } else {
    fill_with_zero(o.out());
  }
  const Index edge = op.mode == ops::Pad::symmetric ? 1 : 0;  // Whether the edge is repeated.
  copy_located(o, first_unchanged_axis(o), [&](Dims place) {
    for (int axis = 0; axis < place.size(); ++axis) {
      const Index last = o.in().shape[axis] - 1;
      place[axis] -= op.before[axis];
      if (op.mode == ops::Pad::constant) continue;
      if (place[axis] < 0) place[axis] = -place[axis] - edge;
      if (place[axis] > last) place[axis] = 2 * last - place[axis] + edge;
    }
    return place;
  });
}

void run(const ops::Broadcast& /*op*/, const Operands& o) {
  copy_strided(o, o.out().shape, broadcast_strides(o.in().shape, o.out().shape));
}

void run(const ops::Tile& /*op*/, const Operands& o) {
  copy_located(o, first_unchanged_axis(o), [&](Dims place) {
    for (int axis = 0; axis < place.size(); ++axis) place[axis] %= o.in().shape[axis];
    return place;
  });
}

void run(const ops::DepthToSpace& op, const Operands& o) {
  const Dims& x = o.in().shape;
  copy_transposed(o, {x[0], x[1], x[2], op.block, op.block, o.out().shape[3]}, {0, 1, 3, 2, 4, 5});
}

void run(const ops::SpaceToDepth& op, const Operands& o) {
  const Dims& y = o.out().shape;
  copy_transposed(o, {y[0], y[1], op.block, y[2], op.block, o.in().shape[3]}, {0, 1, 3, 2, 4, 5});
}

// The larger batch is [place in the block..., image].
void run(const ops::SpaceToBatch& op, const Operands& o) {
  fill_with_zero(o.out());
  const Index images = o.in().shape[0];
  copy_located(o, op.block.size() + 1, [&](Dims place) {
    Index in_block = place[0] / images;
    place[0] %= images;
    for (int axis = op.block.size() - 1; axis >= 0; --axis) {
      place[axis + 1] = place[axis + 1] * op.block[axis] + in_block % op.block[axis] - op.before[axis];
      in_block /= op.block[axis];
    }
    return place;
  });
}

void run(const ops::BatchToSpace& op, const Operands& o) {
  copy_located(o, op.block.size() + 1, [&](Dims place) {
    Index in_block = 0;
    for (int axis = 0; axis < op.block.size(); ++axis) {
      const Index uncropped = place[axis + 1] + op.before[axis];
      in_block = in_block * op.block[axis] + uncropped % op.block[axis];
      place[axis + 1] = uncropped / op.block[axis];
    }
    place[0] += in_block * o.out().shape[0];
    return place;
  });
}

constexpr Kernel kMovementKernels[] = {
    kernel<ops::Reshape, copy_bytes>("reshape"),
    kernel<ops::Bitcast, copy_bytes>("bitcast"),
    kernel<ops::Transpose, run>("transpose"),
    kernel<ops::Slice, run>("slice"),
    kernel<ops::Concat, join>("concat"),
    kernel<ops::Pack, join>("pack"),
    kernel<ops::Split, separate>("split"),
    kernel<ops::Unpack, separate>("unpack"),
    kernel<ops::Pad, run>("pad"),
    kernel<ops::Broadcast, run>("broadcast"),
    kernel<ops::Tile, run>("tile"),
    kernel<ops::DepthToSpace, run>("depth_to_space"),
    kernel<ops::SpaceToDepth, run>("space_to_depth"),
    kernel<ops::SpaceToBatch, run>("space_to_batch"),
    kernel<ops::BatchToSpace, run>("batch_to_space"),
};

}  // namespace

std::span<const Kernel> movement_kernels() { return kMovementKernels; }

}  // namespace slipstream::reference
