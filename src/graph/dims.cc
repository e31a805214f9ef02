#include "graph/dims.h"

#include "base/error.h"

namespace slipstream {

Dims::Dims(std::initializer_list<Index> values) {
  for (const Index value : values) push_back(value);
}

Dims Dims::filled(int size, Index value) {
  Dims dims;
  for (int axis = 0; axis < size; ++axis) dims.push_back(value);
  return dims;
}

void Dims::insert(int axis, Index value) {
  require(size_ < kMaxRank, "a tensor has more than ", kMaxRank, " axes");
  for (int later = size_++; later > axis; --later) values_[later] = values_[later - 1];
  values_[axis] = value;
}

void Dims::erase(int axis) {
  for (--size_; axis < size_; ++axis) values_[axis] = values_[axis + 1];
}

Index elements(const Dims& shape, int first_axis, int end_axis) {
  Index count = 1;
  for (int axis = first_axis; axis < end_axis; ++axis) count = checked_multiply(count, shape[axis]);
  return count;
}

Index elements(const Dims& shape) { return elements(shape, 0, shape.size()); }

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  Index stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = checked_multiply(stride, shape[axis]);
  }
  return strides;
}

Dims with_rank(const Dims& shape, int rank) {
  Dims padded = shape;
  while (padded.size() < rank) padded.insert(0, 1);
  return padded;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = with_rank(a, b.size());
  const Dims other = with_rank(b, a.size());
  for (int axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == result[axis], "shapes ", a, " and ", b, " do not broadcast");
  }
  return result;
}

Dims broadcast_strides(const Dims& shape, const Dims& to) {
  const Dims padded = with_rank(shape, to.size());
  Dims strides = dense_strides(padded);
  for (int axis = 0; axis < padded.size(); ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

Dims permuted(const Dims& values, const Dims& permutation) {
  Dims result;
  for (const Index axis : permutation) result.push_back(values[axis]);
  return result;
}

Dims axes_between(Index first, Index end) {
  Dims axes;
  for (Index axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

int normalized_axis(Index axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for a tensor of rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Dims& dims) {
  std::string out = "[";
  for (const Index value : dims) out += text(out.size() > 1 ? ", " : "", value);
  return out + "]";
}

}  // namespace slipstream
