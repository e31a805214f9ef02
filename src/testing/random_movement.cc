#include "testing/random_movement.h"

#include <utility>

namespace slipstream::testing {
namespace {

using Integers = std::vector<int32_t>;

int32_t pick(TestGraph& t, Index min, Index max) { return static_cast<int32_t>(t.pick(min, max)); }

TensorId transpose(TestGraph& t, TensorId x) {
  const Dims shape = t.graph[x].shape;
  Integers order;
  for (int axis = 0; axis < shape.size(); ++axis) order.insert(order.begin() + pick(t, 0, axis), axis);
  return t.add(ops::Transpose{}, {x, t.integers(order)});
}

// Joins two axes, or splits a factor, perhaps 1, off one.
TensorId reshape(TestGraph& t, TensorId x) {
  Dims shape = t.graph[x].shape;
  const int axis = pick(t, 0, shape.size() - 1);
  if (shape.size() == 1 || (shape.size() < 5 && pick(t, 0, 1) == 0)) {
    Index factor = pick(t, 1, 4);
    if (shape[axis] % factor != 0) factor = 1;
    shape[axis] /= factor;
    shape.insert(axis + pick(t, 0, 1), factor);
  } else {
    shape[axis == 0 ? 1 : axis - 1] *= shape[axis];
    shape.erase(axis);
  }
  return t.add(ops::Reshape{shape}, {x});
}

TensorId slice(TestGraph& t, TensorId x) {
  const Dims shape = t.graph[x].shape;
  Integers begin, end, step;
  for (const Index extent : shape) {
    const bool whole = pick(t, 0, 1) == 0;
    const int32_t first = whole ? 0 : pick(t, 0, extent / 2), last = pick(t, whole ? extent - 1 : first, extent - 1);
    step.push_back(t.one_of({1, 1, 1, 1, 1, 2, -1, -3}));
    begin.push_back(step.back() > 0 ? first : last);
    end.push_back(step.back() > 0 ? last + 1 : static_cast<int32_t>(first - 1 - extent));
  }
  return t.add(ops::StridedSlice{}, {x, t.integers(begin), t.integers(end), t.integers(step)});
}

TensorId split(TestGraph& t, TensorId x) {
  const Dims shape = t.graph[x].shape;
  const int axis = pick(t, 0, shape.size() - 1);
  const Tensor like = {t.graph[x].type, {}, t.graph[x].quantization};
  if (shape[axis] == 1 || (shape.size() > 1 && shape[axis] <= 3)) {
    if (shape.size() == 1) return reshape(t, x);
    return t.add_many(ops::Unpack{axis}, {x}, std::vector(shape[axis], like)).back();
  }
  const Integers sizes = {pick(t, 1, shape[axis] - 1), -1};
  return t.add_many(ops::Split{}, {x, t.integers({axis}, {}), t.integers(sizes)}, {like, like})[pick(t, 0, 1)];
}

TensorId pad(TestGraph& t, TensorId x) {
  const Dims shape = t.graph[x].shape;
  const auto mode = t.one_of({ops::Pad::constant, ops::Pad::constant, ops::Pad::reflect, ops::Pad::symmetric});
  Integers amounts;
  for (const Index extent : shape) {
    const Index room =
        mode == ops::Pad::constant ? 3 : std::min<Index>(3, extent - (mode == ops::Pad::reflect ? 1 : 0));
    const Index most = pick(t, 0, 1) * room;
    amounts.insert(amounts.end(), {pick(t, 0, most), pick(t, 0, most)});
  }
  const Tensor like = t.graph[x];
  const bool has_value = mode == ops::Pad::constant && pick(t, 0, 1) == 0;
  const TensorId value = has_value ? t.input(like.type, {}, like.quantization) : kNoTensor;
  return t.add(ops::Pad{mode}, {x, value, t.integers(amounts, {shape.size(), 2})});
}

TensorId join(TestGraph& t, TensorId x) {
  Dims shape = t.graph[x].shape;
  const Tensor like = t.graph[x];
  const int axis = pick(t, 0, shape.size() - 1);
  const bool packs = shape.size() < 5 && pick(t, 0, 2) == 0;
  if (!packs) shape[axis] = pick(t, 0, 5);
  const TensorId other = pick(t, 0, 2) == 0 ? t.constant(like.type, shape, like.quantization)
                                            : t.input(like.type, shape, like.quantization);
  std::vector<TensorId> parts = {other, x};
  if (pick(t, 0, 1) == 0) parts.insert(parts.begin(), x);
  return packs ? t.add(ops::Pack{axis + pick(t, 0, 1)}, parts) : t.add(ops::Concat{axis}, parts);
}

TensorId repeat(TestGraph& t, TensorId x) {
  const Dims shape = t.graph[x].shape;
  const bool tiles = pick(t, 0, 1) == 0;
  Integers operand;
  for (const Index extent : shape) {
    operand.push_back(tiles ? pick(t, 1, 2) : extent == 1 ? pick(t, 1, 3) : static_cast<int32_t>(extent));
  }
  return t.add(tiles ? Op{ops::Tile{}} : Op{ops::Broadcast{}}, {x, t.integers(operand)});
}

}  // namespace

Dims random_shape(TestGraph& test, int most_axes, Index most_elements) {
  Dims shape;
  for (Index axes = test.pick(1, most_axes); axes > 0; --axes) {
    const Index most = std::min(most_elements, axes == 1 ? most_elements : test.one_of<Index>({1, 4, 4, 12, 40}));
    const Index extent = test.pick(std::max<Index>(1, most / 3), most);
    shape.insert(pick(test, 0, shape.size()), extent);
    most_elements /= extent;
  }
  return shape;
}

TensorId add_random_movement(TestGraph& test, TensorId x, Index grow_below) {
  constexpr TensorId (*kMoves[])(TestGraph&, TensorId) = {
      transpose, transpose, transpose, reshape, reshape, slice, split, pad, join, repeat,
  };
  constexpr Index kGrowing = 3;
  return kMoves[test.pick(0, std::ssize(kMoves) - 1 - (test.graph[x].count() < grow_below ? 0 : kGrowing))](test, x);
}

}  // namespace slipstream::testing
