// The primitives in plain C++. This file defines what each means; the other instruction sets' must agree with it.
#pragma once

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Whether `dot_quads` exists.
constexpr bool kHasByteDot = kLanes == 16;

template <class V, class Lane>
inline V each_lane(Lane lane) {
  V result = {};
  for (int i = 0; i < static_cast<int>(sizeof(V) / sizeof(result[0])); ++i) result[i] = lane(i);
  return result;
}

// a x b + c, with one rounding where the processor can.
inline F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
// A NaN in x passes through, and a NaN bound is ignored.
inline F32 at_least(F32 x, F32 bound) { return bound > x ? bound : x; }
inline F32 at_most(F32 x, F32 bound) { return bound < x ? bound : x; }
inline F32 sqrt(F32 x) {
  return each_lane<F32>([&](int i) { return __builtin_sqrtf(x[i]); });
}
// To the nearest integer, ties to even.
inline F32 round_even(F32 x) {
  return each_lane<F32>([&](int i) { return __builtin_nearbyintf(x[i]); });
}
// Likewise. The result is unspecified for NaN and beyond the range of int32.
inline I32 round_to_int(F32 x) {
  return each_lane<I32>([&](int i) {
    return __builtin_fabsf(x[i]) < 0x1p31F ? static_cast<int32_t>(__builtin_nearbyintf(x[i])) : INT32_MIN;
  });
}

#ifdef SLIPSTREAM_VECTORS_EMULATED512
#define SLIPSTREAM_HAS_FLOAT_TABLES
// By the low five bits of each number.
inline F32 pick_of_32(const float* table, I32 numbers) {
  return each_lane<F32>([&](int i) { return table[numbers[i] & 31]; });
}
#endif

inline F32 load_halves(const Half* from) {
  return each_lane<F32>([&](int i) { return slipstream::to_float(from[i]); });
}
// Rounds to nearest, ties to even.
inline void store_halves(Half* to, F32 x) {
  for (int i = 0; i < kLanes; ++i) to[i] = to_half(x[i]);
}
// kLanes of int8, uint8 or int16.
template <class T>
inline I32 load_widened(const T* from) {
  return each_lane<I32>([&](int i) { return from[i]; });
}
// 2 x kLanes of int8 or uint8.
template <class T>
inline I16 load_as_shorts(const T* from) {
  return each_lane<I16>([&](int i) { return from[i]; });
}
// kLanes of int8, uint8 or int16. The values must fit.
template <class T>
inline void store_narrowed(T* to, I32 x) {
  for (int i = 0; i < kLanes; ++i) to[i] = static_cast<T>(x[i]);
}
// Twice as many, `low` first.
template <class T>
inline void store_narrowed(T* to, I32 low, I32 high) {
  store_narrowed(to, low);
  store_narrowed(to + kLanes, high);
}

// The first `bytes` of a vector; the rest is loaded as zero and not touched in memory.
inline U8 load_bytes(const void* from, Index bytes) {
  U8 result = {};
  __builtin_memcpy(&result, from, bytes);
  return result;
}
inline void store_bytes(void* to, U8 x, Index bytes) { __builtin_memcpy(to, &x, bytes); }
// The same in whole lanes.
inline I32 load_words(const void* from, Index count) { return as<I32>(load_bytes(from, 4 * count)); }

// Lane i gets byte i of each of the four. Only sets with byte dot products need this and the next five.
inline U8 load_quads(const std::byte* a, const std::byte* b, const std::byte* c, const std::byte* d) {
  const std::byte* const lines[] = {a, b, c, d};
  return each_lane<U8>([&](int i) { return static_cast<uint8_t>(lines[i % 4][i / 4]); });
}

// A vector in equal parts, from `offset` bytes after each address.
template <int kParts>
inline U8 load_parts(const std::byte* const (&from)[kParts], Index offset) {
  constexpr int kBytes = kVectorBytes / kParts;
  return each_lane<U8>([&](int i) { return static_cast<uint8_t>(from[i / kBytes][offset + i % kBytes]); });
}

// Each block of 16 bytes gets the lanes of that block of the four vectors, plus `offset`, saturated to bytes.
template <class T>
inline U8 pack_by_blocks(const I32 (&x)[4], I16 offset) {
  constexpr int64_t kLowest = std::is_signed_v<T> ? -128 : 0;
  return each_lane<U8>([&](int i) {
    const int64_t value = int64_t{x[i / 4 % 4][i / 16 * 4 + i % 4]} + offset[0];
    return static_cast<uint8_t>(value < kLowest ? kLowest : (value > kLowest + 255 ? kLowest + 255 : value));
  });
}

// Reads only the bytes from `begin` to `end`, which may lie beyond the vector.
inline U8 load_some_bytes(const void* from, Index begin, Index end, U8 others) {
  return each_lane<U8>([&](int i) { return i >= begin && i < end ? static_cast<const uint8_t*>(from)[i] : others[i]; });
}

// `count` of its bytes from the `first` on.
inline void store_some_bytes(void* to, U8 x, int first, Index count) {
  __builtin_memcpy(to, reinterpret_cast<const std::byte*>(&x) + first, count);
}

// A quarter of a vector's bytes, repeated.
inline U8 load_four_times(const std::byte* from) {
  return each_lane<U8>([&](int i) { return static_cast<uint8_t>(from[i % kLanes]); });
}

// The lanes whose bits are set, moved to the front, and then zeros.
inline I32 keep_lanes(I32 x, uint64_t bits) {
  I32 kept = {};
  for (int i = 0, count = 0; i < kLanes; ++i) {
    if ((bits >> i & 1) != 0) kept[count++] = x[i];
  }
  return kept;
}

// A bit for each lane that is 0. Arm has no use for it.
inline uint64_t zero_lanes(I32 x) {
  uint64_t bits = 0;
  for (int i = 0; i < kLanes; ++i) bits |= uint64_t{x[i] == 0} << i;
  return bits;
}

// Adds to each lane the two products of its 16-bit halves. Sums wrap around.
inline I32 dot_pairs(I32 sums, I16 a, I16 b) {
  return as<I32>(as<U32>(sums) + each_lane<U32>([&](int i) {
                   return static_cast<uint32_t>(a[2 * i] * b[2 * i]) +
                          static_cast<uint32_t>(a[2 * i + 1] * b[2 * i + 1]);
                 }));
}
// Adds to each lane the four products of its bytes: unsigned in `a`, signed in `b`.
inline I32 dot_quads(I32 sums, U8 a, U8 b) {
  return as<I32>(as<U32>(sums) + each_lane<U32>([&](int i) {
                   int32_t sum = 0;
                   for (int k = 4 * i; k < 4 * i + 4; ++k) sum += a[k] * static_cast<int8_t>(b[k]);
                   return static_cast<uint32_t>(sum);
                 }));
}
inline I32 dot_stored_quads(I32 sums, U8 a, const int8_t* b) { return dot_quads(sums, a, load_raw<U8>(b)); }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
