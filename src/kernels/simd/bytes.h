// Byte arithmetic that some instruction sets have a shortcut for.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Like dot_quads, for bytes of `b` in [-8, 7]. Up to eight calls may share their `partial` sums, which are in a form of
// their own until `total_of_small_quads` has them.
SLIPSTREAM_INLINE I32 dot_small_quads(I32 partial, U8 a, U8 b) {
  if constexpr (kHasByteDot) return dot_quads(partial, a, b);
#ifdef SLIPSTREAM_HAS_BYTE_PAIRS
  I32 products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(partial), "=&v"(products) : "v"(a), "v"(b));
  return partial;
#else
  const I16 even = as<I16>(as<U16>(a) & 255) * (as<I16>(as<U16>(b) << 8) >> 8);
  return as<I32>(as<I16>(partial) + even + as<I16>(as<U16>(a) >> 8) * (as<I16>(b) >> 8));
#endif
}

// The same from nothing.
SLIPSTREAM_INLINE I32 first_small_quads(U8 a, U8 b) {
#ifdef SLIPSTREAM_HAS_BYTE_PAIRS
  I32 products;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
  return products;
#else
  return dot_small_quads(I32{}, a, b);
#endif
}

SLIPSTREAM_INLINE I32 total_of_small_quads(I32 partial) {
  if constexpr (kHasByteDot) return partial;
#ifdef SLIPSTREAM_HAS_BYTE_PAIRS
  return widen_pairs(as<I16>(partial));
#else
  return dot_pairs(I32{}, as<I16>(partial), I16{} + 1);
#endif
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
