// The operators that become a Slice.
#include <algorithm>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void take(ops::Slice& slice, Index begin, Index step, Index extent) {
  slice.begin.push_back(extent > 0 ? begin : 0);
  slice.step.push_back(extent > 1 ? step : 1);
  slice.extent.push_back(extent);
}

// Without operands, the struct is taken as it is.
void infer(Shaping& s, ops::Slice& op) {
  const Dims& x = s.shape();
  if (s.has(1)) {
    const Dims begin = s.dims(1), size = s.dims(2);
    require(begin.size() == x.size() && size.size() == x.size(), "a slice from ", begin, " of size ", size,
            " does not fit the shape ", x);
    op = {};
    for (int axis = 0; axis < x.size(); ++axis) {
      require(begin[axis] >= 0 && begin[axis] <= x[axis] && size[axis] >= -1 && size[axis] <= x[axis] - begin[axis],
              "a slice from ", begin, " of size ", size, " does not fit the shape ", x);
      take(op, begin[axis], 1, size[axis] == -1 ? x[axis] - begin[axis] : size[axis]);
    }
  }
  require(op.extent.size() == x.size(), "a slice of size ", op.extent, " does not fit the shape ", x);
  s.set_shape(op.extent);
}

bool has_bit(int mask, size_t bit) { return (static_cast<uint32_t>(mask) >> bit & 1) != 0; }

// As in Python: negative positions count from the end, and positions out of range are moved to the edge.
void take_range(ops::Slice& slice, const ops::StridedSlice& op, size_t entry, Index extent, Index begin, Index end,
                Index step) {
  require(step != 0, "a slice has the stride 0");
  const Index low = step > 0 ? 0 : -1, high = step > 0 ? extent : extent - 1;
  const auto place = [&](Index position) { return std::clamp(position < 0 ? position + extent : position, low, high); };
  begin = has_bit(op.begin_mask, entry) ? (step > 0 ? low : high) : place(begin);
  if (has_bit(op.shrink_axis_mask, entry)) {
    require(begin >= 0 && begin < extent, "index ", begin, " is out of range for an axis of extent ", extent);
    return take(slice, begin, 1, 1);
  }
  end = op.end_is_offset ? std::clamp(checked_add(begin, end), low, high) : place(end);
  if (has_bit(op.end_mask, entry)) end = step > 0 ? high : low;
  step = std::clamp(step, -extent - 1, extent + 1);
  take(slice, begin, step, ceil_div(std::max<Index>(step > 0 ? end - begin : begin - end, 0), std::abs(step)));
}

void infer(Shaping& s, ops::StridedSlice& op) {
  const Dims& x = s.shape();
  const std::vector<Index> begin = s.integers(1), end = s.integers(2), step = s.integers(3);
  const size_t entries = begin.size();
  require(end.size() == entries && step.size() == entries && entries <= 32,
          "a slice's begins, ends and strides differ in number, or are too many");
  int named_axes = 0;
  for (size_t entry = 0; entry < entries; ++entry) {
    if (!has_bit(op.ellipsis_mask | op.new_axis_mask, entry)) ++named_axes;
  }
  require(named_axes <= x.size(), "a slice names ", named_axes, " axes of the shape ", x);

  ops::Slice slice;
  Dims y;
  const auto take_whole = [&](int axes) {
    for (; axes > 0; --axes) {
      y.push_back(x[slice.extent.size()]);
      take(slice, 0, 1, y.back());
    }
  };
  for (size_t entry = 0; entry < entries; ++entry) {
    if (has_bit(op.ellipsis_mask, entry)) {
      take_whole(x.size() - named_axes);
    } else if (has_bit(op.new_axis_mask, entry)) {
      y.push_back(1);
    } else {
      take_range(slice, op, entry, x[slice.extent.size()], begin[entry], end[entry], step[entry]);
      if (!has_bit(op.shrink_axis_mask, entry)) y.push_back(slice.extent.back());
    }
  }
  take_whole(x.size() - slice.extent.size());
  s.set_shape(y);
  s.node.op = slice;
}

void infer(Shaping& s, ops::Reverse& /*op*/) {
  const Dims& x = s.shape();
  Dims reversed = Dims::filled(x.size(), 0);
  for (const Index axis : s.integers(1)) reversed[normalized_axis(axis, x.size())] = 1;
  ops::Slice slice;
  for (int axis = 0; axis < x.size(); ++axis) {
    take(slice, reversed[axis] * (x[axis] - 1), 1 - 2 * reversed[axis], x[axis]);
  }
  s.set_shape(x);
  s.node.op = slice;
}

constexpr Rule kSlicingRules[] = {
    rule<ops::Slice, infer>(1),
    rule<ops::StridedSlice, infer>(1),
    rule<ops::Reverse, infer>(1),
};

}  // namespace

std::span<const Rule> slicing_rules() { return kSlicingRules; }

}  // namespace slipstream::shapes
