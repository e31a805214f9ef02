#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>

#include "base/index.h"

namespace slipstream {

constexpr int kMaxRank = 8;

// One number per axis: a shape, strides, a permutation... Growing past kMaxRank throws.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<Index> values);
  static Dims filled(int size, Index value);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index& operator[](Index axis) { return values_[axis]; }
  Index operator[](Index axis) const { return values_[axis]; }
  Index& back() { return values_[size_ - 1]; }
  Index back() const { return values_[size_ - 1]; }
  Index* begin() { return values_; }
  Index* end() { return values_ + size_; }
  const Index* begin() const { return values_; }
  const Index* end() const { return values_ + size_; }

  void push_back(Index value) { insert(size_, value); }
  void insert(int axis, Index value);
  void erase(int axis);

  friend bool operator==(const Dims& a, const Dims& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

 private:
  Index values_[kMaxRank] = {};
  int size_ = 0;
};

// These throw on overflow.
Index elements(const Dims& shape);
Index elements(const Dims& shape, int first_axis, int end_axis);

Dims dense_strides(const Dims& shape);                       // In elements, row-major.
Dims with_rank(const Dims& shape, int rank);                 // Prepends axes of extent 1.
Dims broadcast(const Dims& a, const Dims& b);                // NumPy's rule; throws if they do not match.
Dims broadcast_strides(const Dims& shape, const Dims& to);   // Per axis of `to`; 0 where `shape` is repeated.
Dims permuted(const Dims& values, const Dims& permutation);  // result[i] = values[permutation[i]]
Dims axes_between(Index first, Index end);                   // first, first + 1, and so on up to but without end.
int normalized_axis(Index axis, int rank);                   // Negative axes count from the end; throws out of range.

std::string to_string(const Dims& dims);

}  // namespace slipstream
