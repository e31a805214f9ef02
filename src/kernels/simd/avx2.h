// The primitives of generic.h for AVX2 with FMA and F16C, and for AVX-VNNI.
#pragma once

#include <immintrin.h>

#include <type_traits>

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

SLIPSTREAM_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
SLIPSTREAM_INLINE F32 at_least(F32 x, F32 bound) { return _mm256_max_ps(bound, x); }
SLIPSTREAM_INLINE F32 at_most(F32 x, F32 bound) { return _mm256_min_ps(bound, x); }
SLIPSTREAM_INLINE F32 sqrt(F32 x) { return _mm256_sqrt_ps(x); }
SLIPSTREAM_INLINE F32 round_even(F32 x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
SLIPSTREAM_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm256_cvtps_epi32(x)); }

SLIPSTREAM_INLINE F32 load_halves(const Half* from) { return _mm256_cvtph_ps(load_raw<__m128i>(from)); }
SLIPSTREAM_INLINE void store_halves(Half* to, F32 x) { store_raw(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from) {
  if constexpr (sizeof(T) == 2) {
    return as<I32>(_mm256_cvtepi16_epi32(load_raw<__m128i>(from)));
  } else {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(from));
    return as<I32>(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
  }
}

template <class T>
SLIPSTREAM_INLINE I16 load_as_shorts(const T* from) {
  const auto bytes = load_raw<__m128i>(from);
  return as<I16>(std::is_signed_v<T> ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes));
}

template <class T>
SLIPSTREAM_INLINE __m128i narrow_shorts(__m128i low, __m128i high) {
  return std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x) {
  const auto words = as<__m256i>(x);
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  if constexpr (sizeof(T) == 2) {
    store_raw(to, shorts);
  } else {
    _mm_storel_epi64(reinterpret_cast<__m128i_u*>(to), narrow_shorts<T>(shorts, shorts));
  }
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 low, I32 high) {
  const __m256i shorts = _mm256_packs_epi32(as<__m256i>(low), as<__m256i>(high));  // Packs within each half.
  if constexpr (sizeof(T) == 2) {
    store_raw(to, _mm256_permute4x64_epi64(shorts, 0xD8));
  } else {
    const __m128i bytes = narrow_shorts<T>(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    store_raw(to, _mm_shuffle_epi32(bytes, 0xD8));
  }
}

template <class T>
SLIPSTREAM_INLINE U8 pack_by_blocks(const I32 (&x)[4], I16 offset) {
  const auto shorts = [&](int i) {
    return _mm256_adds_epi16(_mm256_packs_epi32(as<__m256i>(x[i]), as<__m256i>(x[i + 1])), as<__m256i>(offset));
  };
  return as<U8>(std::is_signed_v<T> ? _mm256_packs_epi16(shorts(0), shorts(2))
                                    : _mm256_packus_epi16(shorts(0), shorts(2)));
}

#define SLIPSTREAM_PACKS_BYTES
// The lanes of four vectors in order, plus `offset`, saturated to bytes.
template <class T>
SLIPSTREAM_INLINE U8 pack_bytes(const I32 (&x)[4], I16 offset) {
  const I32 words = as<I32>(pack_by_blocks<T>(x, offset));
  return as<U8>(__builtin_shufflevector(words, words, 0, 4, 1, 5, 2, 6, 3, 7));
}

// Stores the half or quarter of a vector that has this number.
template <int kQuarters>
SLIPSTREAM_INLINE void store_part(void* to, U8 x, int part) {
  const __m128i half =
      part * kQuarters < 2 ? _mm256_castsi256_si128(as<__m256i>(x)) : _mm256_extracti128_si256(as<__m256i>(x), 1);
  if (kQuarters == 2) return store_raw(to, half);
  part % 2 == 0 ? _mm_storel_epi64(static_cast<__m128i_u*>(to), half)
                : _mm_storeh_pi(static_cast<__m64*>(to), as<__m128>(half));
}

SLIPSTREAM_INLINE U8 load_bytes(const void* from, Index bytes) {
  U8 result = {};
  copy_few<16>(&result, from, bytes);
  return result;
}
// A masked store is slower than this on AMD.
SLIPSTREAM_INLINE void store_bytes(void* to, U8 x, Index bytes) { copy_few<16>(to, &x, bytes); }

// Here from the start of either half, and at least half a vector.
SLIPSTREAM_INLINE void store_some_bytes(void* to, U8 x, int first, Index count) {
  if (first != 0 || count == 16) return store_part<2>(to, x, first / 16);
  count == kVectorBytes ? store_raw(to, x) : store_bytes(to, x, count);
}

template <int kParts>
SLIPSTREAM_INLINE U8 load_parts(const std::byte* const (&from)[kParts], Index offset) {
  if constexpr (kParts == 1) return load_raw<U8>(from[0] + offset);
  return as<U8>(_mm256_set_m128i(load_raw<__m128i>(from[kParts - 1] + offset), load_raw<__m128i>(from[0] + offset)));
}

SLIPSTREAM_INLINE I32 load_words(const void* from, Index count) {
  const I32 wanted = I32{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count);
  return as<I32>(_mm256_maskload_ps(static_cast<const float*>(from), as<__m256i>(wanted)));
}

SLIPSTREAM_INLINE uint64_t zero_lanes(I32 x) { return static_cast<uint32_t>(_mm256_movemask_ps(as<F32>(x == 0))); }

#ifdef __AVXVNNI__
constexpr bool kHasByteDot = true;

SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));  // GCC copies the sums around the intrinsic.
  return sums;
}
SLIPSTREAM_INLINE I32 dot_quads(I32 sums, U8 a, U8 b) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
}
SLIPSTREAM_INLINE I32 dot_stored_quads(I32 sums, U8 a, const int8_t* b) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "m"(*reinterpret_cast<const int8_t(*)[kVectorBytes]>(b)));
  return sums;
}
#else
constexpr bool kHasByteDot = false;

// Left to themselves, compilers start several products before adding any, and spill a tile that needs all registers.
SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  I32 products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
}
I32 dot_quads(I32 sums, U8 a, U8 b);  // Named only in discarded branches.

// For SLIPSTREAM_HAS_BYTE_PAIRS.
SLIPSTREAM_INLINE I16 add_byte_pairs(U8 positive, U8 with_sign) {
  return as<I16>(_mm256_maddubs_epi16(as<__m256i>(positive), as<__m256i>(with_sign)));
}
SLIPSTREAM_INLINE I32 widen_pairs(I16 x) { return as<I32>(_mm256_madd_epi16(as<__m256i>(x), _mm256_set1_epi16(1))); }
SLIPSTREAM_INLINE I16 add_saturating(I16 a, I16 b) {
  return as<I16>(_mm256_adds_epi16(as<__m256i>(a), as<__m256i>(b)));
}
SLIPSTREAM_INLINE U8 abs_of_signed(U8 x) { return as<U8>(_mm256_abs_epi8(as<__m256i>(x))); }
SLIPSTREAM_INLINE I16 abs(I16 x) { return as<I16>(_mm256_abs_epi16(as<__m256i>(x))); }
SLIPSTREAM_INLINE uint64_t byte_signs(I16 x) { return static_cast<uint32_t>(_mm256_movemask_epi8(as<__m256i>(x))); }
#endif

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
