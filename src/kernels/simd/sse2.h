// The primitives of generic.h for any x86-64.
#pragma once

#include <emmintrin.h>

#include <type_traits>

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr bool kHasByteDot = false;

SLIPSTREAM_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
SLIPSTREAM_INLINE F32 at_least(F32 x, F32 bound) { return _mm_max_ps(bound, x); }
SLIPSTREAM_INLINE F32 at_most(F32 x, F32 bound) { return _mm_min_ps(bound, x); }
SLIPSTREAM_INLINE F32 sqrt(F32 x) { return _mm_sqrt_ps(x); }
SLIPSTREAM_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm_cvtps_epi32(x)); }

SLIPSTREAM_INLINE F32 round_even(F32 x) {
  const I32 sign = as<I32>(x) & INT32_MIN;
  const F32 size = as<F32>(as<I32>(x) ^ sign);
  const F32 rounded = (size + 0x1p23F) - 0x1p23F;  // From 2^23 on, floats are whole already.
  return as<F32>(as<I32>(size < 0x1p23F ? rounded : size) | sign);
}

template <class T>
SLIPSTREAM_INLINE __m128i widen_low_bytes(__m128i bytes) {
  if constexpr (std::is_signed_v<T>) return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  return _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from) {
  const __m128i shorts = sizeof(T) == 2 ? _mm_cvtsi64_si128(load_raw<int64_t>(from))
                                        : widen_low_bytes<T>(_mm_cvtsi32_si128(load_raw<int32_t>(from)));
  return as<I32>(_mm_unpacklo_epi16(shorts, shorts)) >> 16;
}

template <class T>
SLIPSTREAM_INLINE I16 load_as_shorts(const T* from) {
  return as<I16>(widen_low_bytes<T>(_mm_cvtsi64_si128(load_raw<int64_t>(from))));
}

SLIPSTREAM_INLINE F32 load_halves(const Half* from) {
  const I32 bits = load_widened(reinterpret_cast<const int16_t*>(from));
  const I32 size = bits & 0x7FFF;
  const I32 normal = ((size << 13) + ((127 - 15) << 23)) | ((size >= 0x7C00) & 0x7F800000);
  const I32 subnormal = as<I32>(__builtin_convertvector(size, F32) * 0x1p-24F);
  return as<F32>((size < 0x400 ? subnormal : normal) | (bits & INT32_MIN));
}

template <class T>
SLIPSTREAM_INLINE __m128i narrow(I32 low, I32 high) {
  const __m128i shorts = _mm_packs_epi32(as<__m128i>(low), as<__m128i>(high));
  if constexpr (sizeof(T) == 2) return shorts;
  return std::is_signed_v<T> ? _mm_packs_epi16(shorts, shorts) : _mm_packus_epi16(shorts, shorts);
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x) {
  const __m128i narrowed = narrow<T>(x, x);
  __builtin_memcpy(to, &narrowed, kLanes * sizeof(T));
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 low, I32 high) {
  const __m128i narrowed = narrow<T>(low, high);
  __builtin_memcpy(to, &narrowed, 2 * sizeof(T) * kLanes);
}

SLIPSTREAM_INLINE void store_halves(Half* to, F32 x) {
  const F32 size = at_most(as<F32>(as<I32>(x) & INT32_MAX), F32{} + 65536.0F);  // Which becomes infinity.
  const U32 bits = as<U32>(size);
  const I32 normal = as<I32>(bits + 0xFFFU + (bits >> 13 & 1U) - (112U << 23)) >> 13;
  // Beside a half, a float's last place is that of a subnormal float16, so the sum does the rounding.
  const I32 subnormal = as<I32>(size + 0.5F) - as<I32>(F32{} + 0.5F);
  const I32 magnitude = size < 0x1p-14F ? subnormal : (size <= 65536.0F ? normal : I32{} + 0x7E00);
  store_narrowed(reinterpret_cast<int16_t*>(to), magnitude | (as<I32>(x) >> 31 << 15));
}

SLIPSTREAM_INLINE U8 load_bytes(const void* from, Index bytes) {
  U8 result = {};
  copy_few<8>(&result, from, bytes);
  return result;
}
SLIPSTREAM_INLINE void store_bytes(void* to, U8 x, Index bytes) { copy_few<8>(to, &x, bytes); }

// In registers: a wide load of what narrow stores have just written would wait for them to reach the cache.
SLIPSTREAM_INLINE I32 load_words(const void* from, Index count) {
  if (count >= kLanes) return load_raw<I32>(from);
  const auto* words = static_cast<const int32_t*>(from);
  const __m128i odd = _mm_cvtsi32_si128(count % 2 != 0 ? load_raw<int32_t>(words + count - 1) : 0);
  return as<I32>(count < 2 ? odd : _mm_unpacklo_epi64(_mm_cvtsi64_si128(load_raw<int64_t>(words)), odd));
}

SLIPSTREAM_INLINE uint64_t zero_lanes(I32 x) { return static_cast<uint32_t>(_mm_movemask_ps(as<F32>(x == 0))); }

SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  return as<I32>(_mm_add_epi32(as<__m128i>(sums), _mm_madd_epi16(as<__m128i>(a), as<__m128i>(b))));
}
I32 dot_quads(I32 sums, U8 a, U8 b);  // Named only in discarded branches.

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
