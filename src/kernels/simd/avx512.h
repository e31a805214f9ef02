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
#define SLIPSTREAM_HAS_MAXIMUM
SLIPSTREAM_INLINE F32 maximum(F32 a, F32 b) {
  return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
}
SLIPSTREAM_INLINE F32 minimum(F32 a, F32 b) {
  return _mm512_mask_min_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
}
SLIPSTREAM_INLINE F32 sqrt(F32 x) { return _mm512_sqrt_ps(x); }
SLIPSTREAM_INLINE F32 round_even(F32 x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
SLIPSTREAM_INLINE I32 round_to_int(F32 x) { return as<I32>(_mm512_cvtps_epi32(x)); }

#define SLIPSTREAM_HAS_EXPONENT_STEPS
// x - floor(x), which is 0 for an infinity.
SLIPSTREAM_INLINE F32 above_floor(F32 x) { return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
SLIPSTREAM_INLINE F32 times_two_to_floor(F32 x, F32 power) { return _mm512_scalef_ps(x, power); }

#define SLIPSTREAM_HAS_FLOAT_TABLES
// By the low five bits of each number.
SLIPSTREAM_INLINE F32 pick_of_32(const float* table, I32 numbers) {
  return _mm512_permutex2var_ps(load_raw<F32>(table), as<__m512i>(numbers), load_raw<F32>(table + kLanes));
}

SLIPSTREAM_INLINE F32 load_halves(const Half* from) { return _mm512_cvtph_ps(load_raw<__m256i>(from)); }
SLIPSTREAM_INLINE void store_halves(Half* to, F32 x) {
  store_raw(to, _mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
}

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

template <class T>
SLIPSTREAM_INLINE U8 pack_by_blocks(const I32 (&x)[4], I16 offset) {
  const auto shorts = [&](int i) {
    return _mm512_adds_epi16(_mm512_packs_epi32(as<__m512i>(x[i]), as<__m512i>(x[i + 1])), as<__m512i>(offset));
  };
  return as<U8>(std::is_signed_v<T> ? _mm512_packs_epi16(shorts(0), shorts(2))
                                    : _mm512_packus_epi16(shorts(0), shorts(2)));
}

#define SLIPSTREAM_PACKS_BYTES
// The lanes of four vectors in order, plus `offset`, saturated to bytes.
template <class T>
SLIPSTREAM_INLINE U8 pack_bytes(const I32 (&x)[4], I16 offset) {
  const I32 words = as<I32>(pack_by_blocks<T>(x, offset));
  return as<U8>(__builtin_shufflevector(words, words, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
}

template <int kParts>
SLIPSTREAM_INLINE U8 load_parts(const std::byte* const (&from)[kParts], Index offset) {
  if constexpr (kParts == 1) {
    __m512i bits = load_raw<__m512i>(from[0] + offset);
    asm("" : "+v"(bits));  // Or each shuffle would load it again.
    return as<U8>(bits);
  } else if constexpr (kParts == 2) {
    return as<U8>(_mm512_inserti64x4(_mm512_castsi256_si512(load_raw<__m256i>(from[0] + offset)),
                                     load_raw<__m256i>(from[1] + offset), 1));
  } else {
    __m512i bits = _mm512_broadcast_i32x4(load_raw<__m128i>(from[0] + offset));
    SLIPSTREAM_UNROLL for (int i = 1; i < kParts; ++i) bits =
        _mm512_mask_broadcast_i32x4(bits, 15 << 4 * i, load_raw<__m128i>(from[i] + offset));
    return as<U8>(bits);
  }
}

// Stores the part with this number, of a vector that holds as many parts of kQuarters quarters as fit.
template <int kQuarters>
SLIPSTREAM_INLINE void store_part(void* to, U8 x, int part) {
  const auto bits = as<__m512i>(x);
  if constexpr (kQuarters == 4) {
    store_raw(to, x);
  } else if constexpr (kQuarters == 1) {
    store_raw(to, part == 0   ? _mm512_castsi512_si128(bits)
                  : part == 1 ? _mm512_extracti32x4_epi32(bits, 1)
                  : part == 2 ? _mm512_extracti32x4_epi32(bits, 2)
                              : _mm512_extracti32x4_epi32(bits, 3));
  } else {
    store_raw(to, part == 0 ? _mm512_castsi512_si256(bits) : _mm512_extracti32x8_epi32(bits, 1));
    if constexpr (kQuarters == 3) store_raw(static_cast<char*>(to) + 32, _mm512_extracti32x4_epi32(bits, 2));
  }
}

// On AMD, the broadcast of a float takes a turn in a pipe that also multiplies, and that of an integer does not.
#define SLIPSTREAM_HAS_LOAD_SPLAT
SLIPSTREAM_INLINE F32 load_splat(const void* from) {
  F32 lanes;
  asm("vpbroadcastd %1, %0" : "=v"(lanes) : "m"(*static_cast<const std::byte(*)[4]>(from)));
  return lanes;
}

SLIPSTREAM_INLINE U8 load_quads(const std::byte* a, const std::byte* b, const std::byte* c, const std::byte* d) {
  const auto join = [](const std::byte* low, const std::byte* high) {
    return _mm512_castsi256_si512(_mm256_set_m128i(load_raw<__m128i>(high), load_raw<__m128i>(low)));
  };
  constexpr I32 kWords = {0, 4, 16, 20, 1, 5, 17, 21, 2, 6, 18, 22, 3, 7, 19, 23};
  const __m512i words = _mm512_permutex2var_epi32(join(a, b), as<__m512i>(kWords), join(c, d));
  return as<U8>(_mm512_shuffle_epi8(words, _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400)));
}

SLIPSTREAM_INLINE U8 load_four_times(const std::byte* from) {
  return as<U8>(_mm512_broadcast_i32x4(load_raw<__m128i>(from)));
}

SLIPSTREAM_INLINE I32 keep_lanes(I32 x, uint64_t bits) {
  return as<I32>(_mm512_maskz_compress_epi32(static_cast<__mmask16>(bits), as<__m512i>(x)));
}

// Without a choice, which GCC would leave inside a loop.
SLIPSTREAM_INLINE uint64_t first_bits(Index count) { return (uint64_t{count < 64} << (count & 63)) - 1; }

SLIPSTREAM_INLINE U8 load_bytes(const void* from, Index bytes) {
  return as<U8>(_mm512_maskz_loadu_epi8(first_bits(bytes), from));
}
SLIPSTREAM_INLINE void store_bytes(void* to, U8 x, Index bytes) {
  _mm512_mask_storeu_epi8(to, first_bits(bytes), as<__m512i>(x));
}
SLIPSTREAM_INLINE U8 load_some_bytes(const void* from, Index begin, Index end, U8 others) {
  const auto before = [](Index byte) { return byte > 0 ? first_bits(byte) : 0; };
  return as<U8>(_mm512_mask_loadu_epi8(as<__m512i>(others), before(end) & ~before(begin), from));
}
SLIPSTREAM_INLINE void store_some_bytes(void* to, U8 x, int first, Index count) {
  _mm512_mask_storeu_epi8(static_cast<char*>(to) - first, first_bits(count) << first, as<__m512i>(x));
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
SLIPSTREAM_INLINE I32 dot_stored_quads(I32 sums, U8 a, const int8_t* b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "m"(*reinterpret_cast<const int8_t(*)[kVectorBytes]>(b)));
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
