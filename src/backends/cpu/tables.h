#pragma once

#include <vector>

#include "base/prefetch.h"

namespace slipstream::cpu {

// Gathers Step::tables: a layer's own fields, and its arrays by channel. They must stay where they are.
struct Tables {
  std::vector<ByteSpan> regions;

  template <class T>
  void add(const T* first, size_t count = 1) {
    regions.push_back(std::as_bytes(std::span(first, count)));
  }
  template <class... T>
  void add_arrays(const std::vector<T>&... arrays) {
    (add(arrays.data(), arrays.size()), ...);
  }
};

}  // namespace slipstream::cpu
