// Byte arithmetic that some instruction sets have a shortcut for.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

using U16 = uint16_t __attribute__((vector_size(kVectorBytes)));

// Like dot_quads, for bytes of `b` in [-8, 7]. Up to eight calls may share their `partial` sums, which are in a form of
// their own until `total_of_small_quads` has them.
SLIPSTREAM_INLINE I32 dot_small_quads(I32 partial, U8 a, U8 b) {
  if constexpr (kHasByteDot) return dot_quads(partial, a, b);
#ifdef SLIPSTREAM_ISA_AVX2
  I32 products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(partial), "=&x"(products) : "x"(a), "x"(b));
  return partial;
#else
  const I16 even = as<I16>(as<U16>(a) & 255) * (as<I16>(as<U16>(b) << 8) >> 8);
  return as<I32>(as<I16>(partial) + even + as<I16>(as<U16>(a) >> 8) * (as<I16>(b) >> 8));
#endif
}

SLIPSTREAM_INLINE I32 total_of_small_quads(I32 partial) {
  if constexpr (kHasByteDot) return partial;
#ifdef SLIPSTREAM_ISA_AVX2
  return as<I32>(_mm256_madd_epi16(as<__m256i>(partial), _mm256_set1_epi16(1)));
#else
  return dot_pairs(I32{}, as<I16>(partial), I16{} + 1);
#endif
}

// Each byte's entry in a table of 256.
SLIPSTREAM_INLINE U8 look_up(const uint8_t* table, U8 x) {
  U8 result = {};
#if defined(SLIPSTREAM_ISA_AVX2) || defined(SLIPSTREAM_ISA_AVX512)
  // A shuffle reads 16 entries, and gives 0 where the index has its top bit set: as it has after this saturating
  // addition, unless it lies in the current 16.
  SLIPSTREAM_UNROLL for (int first = 0; first < 256; first += 16) {
    const auto entries = load_raw<__m128i>(table + first);
#ifdef SLIPSTREAM_ISA_AVX2
    const __m256i index = _mm256_adds_epu8(as<__m256i>(x), _mm256_set1_epi8(0x70));
    result |= as<U8>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), index));
#else
    const __m512i index = _mm512_adds_epu8(as<__m512i>(x), _mm512_set1_epi8(0x70));
    result |= as<U8>(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(entries), index));
#endif
    x -= 16;
    asm("" : "+x"(x), "+x"(result));  // Or the compiler derives sixteen constants and spills them.
  }
#elif defined(SLIPSTREAM_NEON)
  // A look-up reads 64 entries, and leaves a lane as it is where the index lies beyond them.
  SLIPSTREAM_UNROLL for (int first = 0; first < 256; first += 64, x -= 64) {
    result = vqtbx4q_u8(result, vld1q_u8_x4(table + first), x);
  }
#else
  uint8_t lanes[kVectorBytes];
  store_raw(lanes, x);
  for (uint8_t& lane : lanes) lane = table[lane];
  result = load_raw<U8>(lanes);
#endif
  return result;
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
