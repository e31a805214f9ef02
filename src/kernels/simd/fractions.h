// Products of fixed-point fractions: the high half of twice the product, with ties upwards, as Arm's SQRDMULH gives it.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The two may not both be -1.
SLIPSTREAM_INLINE I16 multiply_fractions(I16 a, I16 b) {
#if defined(SLIPSTREAM_VECTORS_AVX512BW)
  return as<I16>(_mm512_mulhrs_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(SLIPSTREAM_VECTORS_AVX2)
  return as<I16>(_mm256_mulhrs_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(SLIPSTREAM_NEON)
  return vqrdmulhq_s16(a, b);
#elif defined(SLIPSTREAM_SSE2)
  const U16 high = as<U16>(_mm_mulhi_epi16(as<__m128i>(a), as<__m128i>(b))), low = as<U16>(a) * as<U16>(b);
  return as<I16>(high + high + (((low >> 14) + 1) >> 1));
#else
  return each_lane<I16>([&](int i) { return static_cast<int16_t>((a[i] * b[i] + (1 << 14)) >> 15); });
#endif
}

// The second may not be negative.
SLIPSTREAM_INLINE I32 multiply_fractions(I32 a, I32 b) {
#if defined(SLIPSTREAM_NEON)
  return vqrdmulhq_s32(a, b);
#elif defined(SLIPSTREAM_VECTORS_AVX512BW) || defined(SLIPSTREAM_VECTORS_AVX2) || defined(SLIPSTREAM_SSE2)
  using U64 = uint64_t __attribute__((vector_size(kVectorBytes)));
  // Of the low words. GCC would make three multiplications of each.
  const auto product = [](U64 x, U64 y) SLIPSTREAM_INLINE_LAMBDA {
#if defined(SLIPSTREAM_VECTORS_AVX512BW)
    return as<U64>(_mm512_maskz_mul_epi32(0xFF, as<__m512i>(x), as<__m512i>(y)));
#elif defined(SLIPSTREAM_VECTORS_AVX2)
    return as<U64>(_mm256_mul_epi32(as<__m256i>(x), as<__m256i>(y)));
#else
    // Adding 2^31 makes the first unsigned.
    return as<U64>(_mm_mul_epu32(as<__m128i>(x ^ (1U << 31)), as<__m128i>(y))) - ((y & UINT32_MAX) << 31);
#endif
  };
  const U64 even = product(as<U64>(a), as<U64>(b)) + (1U << 30);
  const U64 odd = product(as<U64>(a) >> 32, as<U64>(b) >> 32) + (1U << 30);
  return shuffle<PickByBit<1, false> >(as<I32>(even >> 31), as<I32>(odd << 1));
#else
  return each_lane<I32>([&](int i) { return static_cast<int32_t>((int64_t{a[i]} * b[i] + (1 << 30)) >> 31); });
#endif
}

// The size must be 0 where the sign is.
SLIPSTREAM_INLINE I32 with_sign_of(I32 size, I32 sign) {
#ifdef SLIPSTREAM_VECTORS_AVX2
  return as<I32>(_mm256_sign_epi32(as<__m256i>(size), as<__m256i>(sign)));
#else
  return sign < 0 ? -size : size;
#endif
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
