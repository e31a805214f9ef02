// The vector types of the instruction set being compiled. Arithmetic, comparisons, `?:`, indexing and
// __builtin_shufflevector work on them directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/half.h"
#include "base/index.h"
#include "base/leave_trail.h"

#define SLIPSTREAM_INLINE [[gnu::always_inline]] inline
#define SLIPSTREAM_INLINE_LAMBDA __attribute__((always_inline))
// Loops over a tile must be unrolled before the compiler will keep its array in registers. Emulated vectors fit none,
// and would only take long to compile.
#ifdef SLIPSTREAM_VECTORS_EMULATED512
#define SLIPSTREAM_UNROLL
#else
#define SLIPSTREAM_UNROLL _Pragma("GCC unroll 36")
#endif
#define SLIPSTREAM_EACH_IN_TILE \
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v)

// The set from which this one borrows all but its integer matrix kernels: see cmake/kernels.cmake.
#ifndef SLIPSTREAM_BASE_ISA
#define SLIPSTREAM_BASE_ISA SLIPSTREAM_ISA
#endif

// These sets multiply bytes only in pairs, into shorts that can saturate.
#if defined(SLIPSTREAM_ISA_AVX2) || defined(SLIPSTREAM_ISA_AVX512BW)
#define SLIPSTREAM_HAS_BYTE_PAIRS
#endif

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Each vector type, with the header of its primitives. A set that borrows from another has that one's.
#if defined(SLIPSTREAM_VECTORS_AVX512BW)
#define SLIPSTREAM_PRIMITIVES "kernels/simd/avx512.h"
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(SLIPSTREAM_VECTORS_EMULATED512)
#define SLIPSTREAM_PRIMITIVES "kernels/simd/generic.h"
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(SLIPSTREAM_VECTORS_AVX2)
#define SLIPSTREAM_PRIMITIVES "kernels/simd/avx2.h"
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__x86_64__)
#define SLIPSTREAM_SSE2
#define SLIPSTREAM_PRIMITIVES "kernels/simd/sse2.h"
constexpr int kLanes = 4, kRegisters = 16;
#elif defined(__aarch64__) && !defined(SLIPSTREAM_VECTORS_PORTABLE)
#define SLIPSTREAM_NEON
#define SLIPSTREAM_PRIMITIVES "kernels/simd/neon.h"
constexpr int kLanes = 4, kRegisters = 32;
#else
#define SLIPSTREAM_PRIMITIVES "kernels/simd/generic.h"
constexpr int kLanes = 4, kRegisters = 16;
#endif
constexpr int kVectorBytes = 4 * kLanes;

using F32 = float __attribute__((vector_size(kVectorBytes)));
using I32 = int32_t __attribute__((vector_size(kVectorBytes)));
using U32 = uint32_t __attribute__((vector_size(kVectorBytes)));
using I16 = int16_t __attribute__((vector_size(kVectorBytes)));
using U16 = uint16_t __attribute__((vector_size(kVectorBytes)));
using U8 = uint8_t __attribute__((vector_size(kVectorBytes)));
using I8 = int8_t __attribute__((vector_size(kVectorBytes)));
template <class T>
using Bytes = std::conditional_t<std::is_signed_v<T>, I8, U8>;

template <class To, class From>
SLIPSTREAM_INLINE To as(From bits) {
  return __builtin_bit_cast(To, bits);
}

// A whole vector or scalar, at any alignment.
template <class V>
SLIPSTREAM_INLINE V load_raw(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
SLIPSTREAM_INLINE void store_raw(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Copies up to 64 bytes without a call, as two pieces that may overlap.
template <int kPiece = 32>
SLIPSTREAM_INLINE void copy_few(void* to, const void* from, Index bytes) {
  if (bytes >= kPiece) {
    const Index last = (bytes - kPiece) & (2 * kPiece - 1);  // The mask only tells the compiler the range.
    __builtin_memcpy(to, from, kPiece);
    __builtin_memcpy(static_cast<char*>(to) + last, static_cast<const char*>(from) + last, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_few<kPiece / 2>(to, from, bytes);
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
