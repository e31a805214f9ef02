// Element types, and how integers stand for real numbers.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/half.h"
#include "base/index.h"

namespace slipstream {

// i4 and i2 are packed into bytes over the flattened tensor, the first in the low bits. boolean is a byte, 0 or 1.
enum class DType : uint8_t { f32, f16, f64, i4, i8, u8, i16, u16, i32, u32, i64, u64, boolean, complex64, i2 };

constexpr bool is_packed(DType type) { return type == DType::i4 || type == DType::i2; }

std::string_view to_string(DType type);
int bit_width(DType type);
Index byte_size(DType type, Index count = 1);  // Throws on overflow.
bool is_floating(DType type);

struct IntegerRange {
  Index min, max;
};
IntegerRange integer_range(DType type);  // For integer types; u64 is cut to what an Index holds.

// Scales that vary within a tensor. With `block_size` 0 there is one for each index of `axis`. Otherwise there is one
// for each run of that many elements of the flattened tensor, and the runs divide the last axis.
struct VaryingScales {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  // One per scale, or empty if all are zero.
  int axis = 0;
  Index block_size = 0;
  // Instead of `scales`, those of blocks as a model stores them, where they lie. As floats they would add a fifth to
  // int4 weights. They are finite.
  std::span<const Half> halves = {};

  Index count() const { return halves.empty() ? std::ssize(scales) : std::ssize(halves); }
  float at(Index position) const { return halves.empty() ? scales[position] : to_float(halves[position]); }
  // Equal scales in the same form have equal bytes.
  std::string_view bytes() const {
    const auto all = halves.empty() ? std::as_bytes(std::span(scales)) : std::as_bytes(halves);
    return {reinterpret_cast<const char*>(all.data()), all.size()};
  }
};

// real = scale x (stored - zero_point)
struct Quantization {
  float scale = 0;  // 0 if the tensor is not quantised; the first scale if they vary.
  int32_t zero_point = 0;
  std::shared_ptr<const VaryingScales> varying = nullptr;

  explicit operator bool() const { return scale != 0 || varying; }
  float scale_at(Index position) const { return varying ? varying->at(position) : scale; }
  Index scale_count() const { return varying ? varying->count() : 1; }
  int32_t zero_point_at(Index position) const {
    if (!varying) return zero_point;
    return varying->zero_points.empty() ? 0 : varying->zero_points[position];
  }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

}  // namespace slipstream
