#include "litert/host.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <typeinfo>

#include "base/error.h"

namespace slipstream::litert {

const char* cause_of(const std::exception& error) {
  return typeid(error) == typeid(std::bad_alloc) ? "out of memory" : error.what();
}

abi::IntArray* new_int_array(std::span<const int> values) {
  auto* array = static_cast<abi::IntArray*>(std::malloc(sizeof(abi::IntArray) + values.size_bytes()));
  if (array == nullptr) throw std::bad_alloc();
  array->size = static_cast<int>(values.size());
  std::copy(values.begin(), values.end(), reinterpret_cast<int*>(array + 1));
  return array;
}

abi::IntArray* new_int_array(const Dims& shape) {
  int extents[kMaxRank];
  for (int axis = 0; axis < shape.size(); ++axis) {
    require(shape[axis] <= INT32_MAX, "the shape ", shape, " is too large for the host");
    extents[axis] = static_cast<int>(shape[axis]);
  }
  return new_int_array(std::span<const int>(extents, shape.size()));
}

}  // namespace slipstream::litert
