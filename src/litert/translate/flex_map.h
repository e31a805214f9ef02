#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace slipstream::litert {

// Reads the FlexBuffers map in which custom and composite operators keep their attributes. The bytes come from the
// model, so every read is checked: damage, or a value of the wrong kind, throws an Error. A missing key gives nothing.
class FlexMap {
 public:
  explicit FlexMap(std::span<const uint8_t> bytes);  // No bytes make an empty map. They must outlive it.

  std::optional<Index> integer(std::string_view key) const;  // Also reads a bool.
  std::optional<double> real(std::string_view key) const;    // Also reads an integer.
  std::optional<std::string_view> string(std::string_view key) const;
  std::optional<std::vector<Index>> integers(std::string_view key) const;

 private:
  struct Value {
    Index place;
    Index width;  // Of what is stored at `place`: the value itself, or an offset to it.
    int type;
    Index target_width;
  };

  std::optional<Value> find(std::string_view key) const;
  Value value_at(Index place, Index width, Index type_place) const;
  Value direct(const Value& value) const;
  Index to_integer(const Value& value, std::string_view key) const;
  uint64_t read(Index place, Index width) const;
  Index length(Index place, Index width) const;
  Index follow(Index place, Index width) const { return place - length(place, width); }

  std::span<const uint8_t> bytes_;
  Index values_ = 0, value_width_ = 1, keys_ = 0, key_width_ = 1, size_ = 0;
};

}  // namespace slipstream::litert
