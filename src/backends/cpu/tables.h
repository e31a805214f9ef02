#pragma once

#include <vector>

#include "kernels/gemm.h"

namespace slipstream::cpu {

// The small pieces of memory that a step reads on every call: its own fields, and arrays by channel. After a pause
// between calls each is a miss to main memory, so the step before asks for them all at once.
struct Tables {
  std::vector<kernels::Upcoming> spans;

  template <class T>
  void add(const T* first, size_t count = 1) {
    if (count > 0)
      spans.push_back({reinterpret_cast<const std::byte*>(first), reinterpret_cast<const std::byte*>(first + count)});
  }
  template <class... T>
  void add_arrays(const std::vector<T>&... arrays) {
    (add(arrays.data(), arrays.size()), ...);
  }
};

}  // namespace slipstream::cpu
