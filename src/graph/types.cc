#include "graph/types.h"

#include <cstdint>

namespace slipstream {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
  IntegerRange range;
};

constexpr TypeFacts kFacts[] = {
    {"float32", 32, {0, 0}},
    {"float16", 16, {0, 0}},
    {"float64", 64, {0, 0}},
    {"int4", 4, {-8, 7}},
    {"int8", 8, {INT8_MIN, INT8_MAX}},
    {"uint8", 8, {0, UINT8_MAX}},
    {"int16", 16, {INT16_MIN, INT16_MAX}},
    {"uint16", 16, {0, UINT16_MAX}},
    {"int32", 32, {INT32_MIN, INT32_MAX}},
    {"uint32", 32, {0, UINT32_MAX}},
    {"int64", 64, {INT64_MIN, INT64_MAX}},
    {"uint64", 64, {0, INT64_MAX}},
    {"bool", 8, {0, 1}},
    {"complex64", 64, {0, 0}},
    {"int2", 2, {-2, 1}},
};

const TypeFacts& facts(DType type) { return kFacts[static_cast<int>(type)]; }

}  // namespace

std::string_view to_string(DType type) { return facts(type).name; }

int bit_width(DType type) { return facts(type).bits; }

Index byte_size(DType type, Index count) { return checked_add(checked_multiply(count, bit_width(type)), 7) / 8; }

bool is_floating(DType type) { return type == DType::f32 || type == DType::f16 || type == DType::f64; }

IntegerRange integer_range(DType type) { return facts(type).range; }

}  // namespace slipstream
