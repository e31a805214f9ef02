// The primitives of generic.h for AArch64, with or without the dot-product extensions.
#pragma once

#include <arm_neon.h>

#include <type_traits>

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

SLIPSTREAM_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
// The inner step replaces a NaN bound, and leaves the loop when the bound is fixed.
SLIPSTREAM_INLINE F32 at_least(F32 x, F32 bound) { return vmaxq_f32(x, vmaxnmq_f32(bound, F32{} - __builtin_inff())); }
SLIPSTREAM_INLINE F32 at_most(F32 x, F32 bound) { return vminq_f32(x, vminnmq_f32(bound, F32{} + __builtin_inff())); }
#define SLIPSTREAM_HAS_MAXIMUM
SLIPSTREAM_INLINE F32 maximum(F32 a, F32 b) { return vmaxq_f32(a, b); }
SLIPSTREAM_INLINE F32 minimum(F32 a, F32 b) { return vminq_f32(a, b); }
SLIPSTREAM_INLINE F32 sqrt(F32 x) { return vsqrtq_f32(x); }
SLIPSTREAM_INLINE F32 round_even(F32 x) { return vrndnq_f32(x); }
SLIPSTREAM_INLINE I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }

SLIPSTREAM_INLINE F32 load_halves(const Half* from) { return vcvt_f32_f16(load_raw<float16x4_t>(from)); }
SLIPSTREAM_INLINE void store_halves(Half* to, F32 x) { store_raw(to, vcvt_f16_f32(x)); }

template <class T>
SLIPSTREAM_INLINE I16 widen_bytes(uint8x8_t bytes) {
  return std::is_signed_v<T> ? as<I16>(vmovl_s8(as<int8x8_t>(bytes))) : as<I16>(vmovl_u8(bytes));
}

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from) {
  if constexpr (sizeof(T) == 2) {
    return vmovl_s16(load_raw<int16x4_t>(from));
  } else {
    return vmovl_s16(vget_low_s16(widen_bytes<T>(as<uint8x8_t>(vdup_n_f32(load_raw<float>(from))))));
  }
}

template <class T>
SLIPSTREAM_INLINE I16 load_as_shorts(const T* from) {
  return widen_bytes<T>(load_raw<uint8x8_t>(from));
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x) {
  const int16x4_t shorts = vmovn_s32(x);
  if constexpr (sizeof(T) == 2) {
    store_raw(to, shorts);
  } else {
    store_raw(to, as<int32x2_t>(vuzp1_s8(as<int8x8_t>(shorts), as<int8x8_t>(shorts)))[0]);
  }
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 low, I32 high) {
  const int16x8_t shorts = vuzp1q_s16(as<int16x8_t>(low), as<int16x8_t>(high));
  if constexpr (sizeof(T) == 2) {
    store_raw(to, shorts);
  } else {
    store_raw(to, vmovn_s16(shorts));
  }
}

SLIPSTREAM_INLINE U8 load_bytes(const void* from, Index bytes) {
  U8 result = {};
  copy_few<8>(&result, from, bytes);
  return result;
}
SLIPSTREAM_INLINE void store_bytes(void* to, U8 x, Index bytes) { copy_few<8>(to, &x, bytes); }

// Lane by lane: a wide load of what narrow stores have just written would wait for them to reach the cache.
template <class T>
SLIPSTREAM_INLINE I32 load_few(const T* from, Index count) {
  I32 result = {};
  SLIPSTREAM_UNROLL for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) result[lane] = load_raw<T>(from + lane);
  }
  return result;
}

SLIPSTREAM_INLINE I32 load_words(const void* from, Index count) {
  return count >= kLanes ? load_raw<I32>(from) : load_few(static_cast<const int32_t*>(from), count);
}

#define SLIPSTREAM_HAS_PARTIAL_NARROWING
template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from, Index count) {
  return count >= kLanes ? load_widened(from) : load_few(from, count);
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x, Index count) {
  if (count >= kLanes) return store_narrowed(to, x);
  SLIPSTREAM_UNROLL for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) store_raw(to + lane, static_cast<T>(x[lane]));
  }
}

SLIPSTREAM_INLINE I32 dot_pairs(I32 sums, I16 a, I16 b) {
  return vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}

#ifdef __ARM_FEATURE_DOTPROD
constexpr bool kHasByteDot = true;

// Both are signed here: see kSignedBytes.
SLIPSTREAM_INLINE I32 dot_quads(I32 sums, U8 a, U8 b) { return vdotq_s32(sums, as<int8x16_t>(a), as<int8x16_t>(b)); }
#else
constexpr bool kHasByteDot = false;

I32 dot_quads(I32 sums, U8 a, U8 b);  // Named only in discarded branches.
#endif

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
