#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "graph/ops.h"

namespace slipstream {

template <class T, class... Ts>
constexpr size_t index_among(const std::variant<Ts...>* /*variant*/) {
  constexpr bool kMatches[] = {std::is_same_v<T, Ts>...};
  size_t index = 0;
  while (!kMatches[index]) ++index;
  return index;
}

// What `Op::index()` gives for an operator.
template <class T>
constexpr size_t kOpIndex = index_among<T>(static_cast<const Op*>(nullptr));

// Finds the row for an operator among families' tables. A row names its operator in a member `op_index`.
template <class Row>
class OpTable {
 public:
  OpTable(std::initializer_list<std::span<const Row>> families) {
    for (const std::span<const Row> family : families) {
      for (const Row& row : family) rows_[row.op_index] = &row;
    }
  }

  const Row* find(const Op& op) const { return rows_[op.index()]; }

 private:
  std::array<const Row*, std::variant_size_v<Op>> rows_ = {};
};

}  // namespace slipstream
