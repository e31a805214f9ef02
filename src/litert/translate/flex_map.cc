#include "litert/translate/flex_map.h"

#include <bit>
#include <cstring>

#include "base/error.h"

namespace slipstream::litert {
namespace {

enum FlexType {
  kNull = 0,
  kInt = 1,
  kUint = 2,
  kFloat = 3,
  kString = 5,
  kIndirectInt = 6,
  kIndirectFloat = 8,
  kMap = 9,
  kVector = 10,
  kVectorOfInt = 11,
  kVectorOfUint = 12,
  kBool = 26,
};

void require_intact(bool condition) { require(condition, "its attributes are not a valid FlexBuffers map"); }

}  // namespace

FlexMap::FlexMap(std::span<const uint8_t> bytes) : bytes_(bytes) {
  if (bytes.empty()) return;
  const Index end = std::ssize(bytes);
  const Index root_width = bytes.back();
  const Value root = value_at(end - 2 - root_width, root_width, end - 2);
  require_intact(root.type == kMap);
  values_ = follow(root.place, root.width);
  value_width_ = root.target_width;
  size_ = length(values_ - value_width_, value_width_);
  key_width_ = length(values_ - 2 * value_width_, value_width_);
  keys_ = follow(values_ - 3 * value_width_, value_width_);
}

uint64_t FlexMap::read(Index place, Index width) const {
  require_intact((width == 1 || width == 2 || width == 4 || width == 8) && place >= 0 &&
                 place + width <= std::ssize(bytes_));
  uint64_t value = 0;
  std::memcpy(&value, bytes_.data() + place, width);
  return value;
}

// A size or an offset, neither of which can exceed the buffer's size.
Index FlexMap::length(Index place, Index width) const {
  const uint64_t value = read(place, width);
  require_intact(value <= bytes_.size());
  return static_cast<Index>(value);
}

FlexMap::Value FlexMap::value_at(Index place, Index width, Index type_place) const {
  const auto packed = static_cast<int>(read(type_place, 1));
  return {place, width, packed >> 2, Index{1} << (packed & 3)};
}

FlexMap::Value FlexMap::direct(const Value& value) const {
  if (value.type < kIndirectInt || value.type > kIndirectFloat) return value;
  return {follow(value.place, value.width), value.target_width, value.type - kIndirectInt + kInt, 0};
}

std::optional<FlexMap::Value> FlexMap::find(std::string_view key) const {
  for (Index entry = 0; entry < size_; ++entry) {
    const Index name = follow(keys_ + entry * key_width_, key_width_);
    Index matched = 0;
    while (matched < std::ssize(key) && read(name + matched, 1) == static_cast<uint8_t>(key[matched])) ++matched;
    if (matched < std::ssize(key) || read(name + matched, 1) != 0) continue;
    const Value value = value_at(values_ + entry * value_width_, value_width_, values_ + size_ * value_width_ + entry);
    if (value.type != kNull) return direct(value);
  }
  return std::nullopt;
}

Index FlexMap::to_integer(const Value& value, std::string_view key) const {
  require(value.type == kInt || value.type == kUint || value.type == kBool, "attribute ", key, " is not an integer");
  const uint64_t bits = read(value.place, value.width);
  const Index unused = value.type == kInt ? 64 - 8 * value.width : 0;
  return static_cast<Index>(bits << unused) >> unused;
}

std::optional<Index> FlexMap::integer(std::string_view key) const {
  const auto value = find(key);
  if (!value) return std::nullopt;
  return to_integer(*value, key);
}

std::optional<double> FlexMap::real(std::string_view key) const {
  const auto value = find(key);
  if (!value) return std::nullopt;
  if (value->type != kFloat) return static_cast<double>(to_integer(*value, key));
  require_intact(value->width >= 4);
  const uint64_t bits = read(value->place, value->width);
  return value->width == 8 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits));
}

std::optional<std::string_view> FlexMap::string(std::string_view key) const {
  const auto value = find(key);
  if (!value) return std::nullopt;
  require(value->type == kString, "attribute ", key, " is not a string");
  const Index start = follow(value->place, value->width);
  const Index size = length(start - value->target_width, value->target_width);
  require_intact(start + size <= std::ssize(bytes_));
  return std::string_view(reinterpret_cast<const char*>(bytes_.data()) + start, size);
}

std::optional<std::vector<Index>> FlexMap::integers(std::string_view key) const {
  const auto value = find(key);
  if (!value) return std::nullopt;
  require(value->type >= kVector && value->type <= kVectorOfUint, "attribute ", key, " is not a list of integers");
  const Index start = follow(value->place, value->width);
  const Index width = value->target_width;
  const Index size = length(start - width, width);
  std::vector<Index> result;
  for (Index i = 0; i < size; ++i) {
    const Value element = value->type == kVector
                              ? direct(value_at(start + i * width, width, start + size * width + i))
                              : Value{start + i * width, width, value->type == kVectorOfInt ? kInt : kUint, 0};
    result.push_back(to_integer(element, key));
  }
  return result;
}

}  // namespace slipstream::litert
