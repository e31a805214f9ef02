#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/index.h"

namespace slipstream::fuzz {

using Input = std::span<const uint8_t>;

// Reads a fuzzer's input as a series of decisions. After its end they are pseudo-random, so that even a short input
// describes something whole.
class Choices {
 public:
  explicit Choices(Input input) : rest_(input) {
    for (const uint8_t byte : input.first(std::min<size_t>(input.size(), 4))) state_ = state_ * 257 + byte;
  }

  Index pick(Index min, Index max) {
    if (max <= min) return min;
    uint64_t value = 0;
    for (auto span = static_cast<uint64_t>(max - min); span > 0; span >>= 8) value = value << 8 | next_byte();
    return min + static_cast<Index>(value % (static_cast<uint64_t>(max - min) + 1));
  }
  int small(Index min, Index max) { return static_cast<int>(pick(min, max)); }
  bool one_in(Index count) { return pick(1, count) == count; }

  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[pick(0, std::ssize(values) - 1)];
  }
  template <class Container>
  auto& among(Container& values) {
    return values[pick(0, std::ssize(values) - 1)];
  }

  // Numbers that checks tend to miss.
  int32_t wild_integer() {
    if (one_in(2)) return small(-3, 9);
    return one_of({17, 100, 255, 256, -129, 4096, 65535, 65536, 1 << 24, 1 << 30, INT32_MAX - 1, INT32_MAX, INT32_MIN});
  }
  float wild_real() {
    return one_of({0.F, -0.F, -1.F, 1e-45F, 2e-38F, 1e-20F, 1e-9F, 0.5F, 256.F, 1e9F, 1e20F, 3e38F, -3e38F,
                   __builtin_inff(), -__builtin_inff(), __builtin_nanf("")});
  }

  // Up to `most` bytes of the input itself.
  std::string bytes(Index most) {
    const auto wanted = static_cast<size_t>(pick(0, most));
    const Input taken = rest_.first(std::min(wanted, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return {taken.begin(), taken.end()};
  }

  // For bulk data, which uses none of the input.
  uint32_t noise() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>(state_ >> 32);
  }

 private:
  uint8_t next_byte() {
    if (rest_.empty()) return noise() >> 24;
    const uint8_t byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte;
  }

  Input rest_;
  uint64_t state_ = 1;
};

}  // namespace slipstream::fuzz
