#pragma once

#include <vector>

#include "kernels/gemm.h"

namespace slipstream::cpu {

// The small pieces of memory that a step reads on every call: its own fields, and arrays by channel. After a pause
// between calls each is a miss to main memory, so the step before reads them all at once. They must stay where they
// are.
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

// Those that a chain fetches. The list is in one piece, so that the chain before can fetch it in turn.
struct NextTables {
  Index count = 0;
  kernels::Upcoming spans[63];
};

}  // namespace slipstream::cpu
