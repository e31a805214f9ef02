// The primitives of generic.h for AVX-512 (F, BW, DQ, VL), with or without VNNI.
#pragma once

// GCC 12 warns about the deliberately undefined operands inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <type_traits>

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

SLIPSTREAM_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
SLIPSTREAM_INLINE F32 at_least(F32 x, F32 bound) { return _mm512_max_ps(bound, x); }
SLIPSTREAM_INLINE F32 at_most(F32 x, F32 bound) { return _mm512_min_ps(bound, x); }
SLIPSTREAM_INLINE F32 sqrt(F32 x) { return _mm512_sqrt_ps(x); }
SLIPSTREAM_INLINE F32 round_even(F32 x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
SLIPSTREAM_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm512_cvtps_epi32(x)); }

SLIPSTREAM_INLINE F32 load_halves(const Half* from) { return _mm512_cvtph_ps(load_raw<__m256i>(from)); }

template <class T>
SLIPSTREAM_INLINE I32 widen(__m256i packed) {
  if constexpr (sizeof(T) == 2) return as<I32>(_mm512_cvtepi16_epi32(packed));
  const __m128i bytes = _mm256_castsi256_si128(packed);
  return as<I32>(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from) {
  if constexpr (sizeof(T) == 2) return widen<T>(load_raw<__m256i>(from));
  const auto bytes = load_raw<__m128i>(from);
  return as<I32>(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

template <class T>
SLIPSTREAM_INLINE I16 load_as_shorts(const T* from) {
  const auto bytes = load_raw<__m256i>(from);
  return as<I16>(std::is_signed_v<T> ? _mm512_cvtepi8_epi16(bytes) : _mm512_cvtepu8_epi16(bytes));
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x) {
  if constexpr (sizeof(T) == 2) {
    store_raw(to, _mm512_cvtepi32_epi16(as<__m512i>(x)));
  } else {
    store_raw(to, _mm512_cvtepi32_epi8(as<__m512i>(x)));
  }
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 low, I32 high) {
  store_narrowed(to, low);
  store_narrowed(to + kLanes, high);
}

SLIPSTREAM_INLINE uint64_t first_bits(Index count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

SLIPSTREAM_INLINE U8 load_bytes(const void* from, Index bytes) {
  return as<U8>(_mm512_maskz_loadu_epi8(first_bits(bytes), from));
}
SLIPSTREAM_INLINE void store_bytes(void* to, U8 x, Index bytes) {
  _mm512_mask_storeu_epi8(to, first_bits(bytes), as<__m512i>(x));
}
SLIPSTREAM_INLINE I32 load_words(const void* from, Index count) {
  return as<I32>(_mm512_maskz_loadu_epi32(static_cast<__mmask16>((1U << count) - 1), from));
}

SLIPSTREAM_INLINE uint64_t zero_lanes(I32 x) { return _mm512_testn_epi32_mask(as<__m512i>(x), as<__m512i>(x)); }

// Partial narrow loads and stores that stay in registers.
#define SLIPSTREAM_HAS_PARTIAL_NARROWING

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from, Index count) {
  return widen<T>(_mm256_maskz_loadu_epi8(static_cast<__mmask32>(first_bits(count * Index{sizeof(T)})), from));
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x, Index count) {
  const auto wanted = static_cast<__mmask16>((1U << count) - 1);
  if constexpr (sizeof(T) == 2) {
    _mm256_mask_storeu_epi16(to, wanted, _mm512_cvtepi32_epi16(as<__m512i>(x)));
  } else {
    _mm_mask_storeu_epi8(to, wanted, _mm512_cvtepi32_epi8(as<__m512i>(x)));
  }
}

#ifdef __AVX512VNNI__
constexpr bool kHasByteDot = true;

// GCC copies the sums around the intrinsics, and then spills a full tile.
SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
SLIPSTREAM_INLINE I32 dot_quads(I32 sums, U8 a, U8 b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
#else
constexpr bool kHasByteDot = false;

// Left to themselves, compilers start several products before adding any, and spill a tile that needs all registers.
SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  I32 products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
  return sums;
}
I32 dot_quads(I32 sums, U8 a, U8 b);  // Named only in discarded branches.

// For SLIPSTREAM_HAS_BYTE_PAIRS.
SLIPSTREAM_INLINE I16 add_byte_pairs(U8 positive, U8 with_sign) {
  return as<I16>(_mm512_maddubs_epi16(as<__m512i>(positive), as<__m512i>(with_sign)));
}
SLIPSTREAM_INLINE I32 widen_pairs(I16 x) { return as<I32>(_mm512_madd_epi16(as<__m512i>(x), _mm512_set1_epi16(1))); }
SLIPSTREAM_INLINE I16 add_saturating(I16 a, I16 b) {
  return as<I16>(_mm512_adds_epi16(as<__m512i>(a), as<__m512i>(b)));
}
SLIPSTREAM_INLINE U8 abs_of_signed(U8 x) { return as<U8>(_mm512_abs_epi8(as<__m512i>(x))); }
SLIPSTREAM_INLINE I16 abs(I16 x) { return as<I16>(_mm512_abs_epi16(as<__m512i>(x))); }
SLIPSTREAM_INLINE uint64_t byte_signs(I16 x) { return _mm512_movepi8_mask(as<__m512i>(x)); }
#endif

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
