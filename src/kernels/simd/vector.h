// What kernels are written in. Each source in kernels/isa includes this and is compiled once per instruction set.
//
// Such a source must define and instantiate functions only in its own namespace. The linker keeps one copy of an
// inline function from any other, std::min included, and could hand the AVX-512 copy to a portable caller.
#pragma once

#include <type_traits>

#include "kernels/simd/types.h"
#include SLIPSTREAM_PRIMITIVES

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr float kInfinity = __builtin_inff();

// Arm's byte products take signed activations, and x86's unsigned ones.
#ifdef SLIPSTREAM_NEON
constexpr bool kSignedBytes = true;
#else
constexpr bool kSignedBytes = false;
#endif

// For scalars and integer vectors.
template <class T>
SLIPSTREAM_INLINE constexpr T least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
SLIPSTREAM_INLINE constexpr T greatest(T a, T b) {
  return a > b ? a : b;
}

SLIPSTREAM_INLINE F32 splat(float x) { return x - F32{}; }  // Adding to zero would lose the sign of -0.
SLIPSTREAM_INLINE I32 splat(int32_t x) { return x + I32{}; }
#ifndef SLIPSTREAM_HAS_LOAD_SPLAT
SLIPSTREAM_INLINE F32 load_splat(const void* from) { return splat(load_raw<float>(from)); }
#endif
// For a loaded vector that is used several times, which GCC would have each x86 instruction load anew.
SLIPSTREAM_INLINE F32 in_register(F32 x) {
#if defined(SLIPSTREAM_VECTORS_AVX2) || defined(SLIPSTREAM_VECTORS_AVX512BW)
  asm("" : "+v"(x));
#endif
  return x;
}
SLIPSTREAM_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }
SLIPSTREAM_INLINE F32 abs(F32 x) { return as<F32>(as<I32>(x) & INT32_MAX); }
SLIPSTREAM_INLINE F32 with_sign_of(F32 size, F32 sign) { return as<F32>(as<I32>(size) | (as<I32>(sign) & INT32_MIN)); }
SLIPSTREAM_INLINE F32 clamp(F32 x, F32 min, F32 max) { return at_most(at_least(x, min), max); }
SLIPSTREAM_INLINE I32 is_nan(F32 x) { return x != x; }  // NOLINT(misc-redundant-expression)
// A NaN in either operand gives NaN.
#ifndef SLIPSTREAM_HAS_MAXIMUM
SLIPSTREAM_INLINE F32 maximum(F32 a, F32 b) { return as<F32>(as<I32>(at_least(a, b)) | is_nan(b)); }
SLIPSTREAM_INLINE F32 minimum(F32 a, F32 b) { return as<F32>(as<I32>(at_most(a, b)) | is_nan(b)); }
#endif

// kLanes values of int8, uint8, int16 or int32.
template <class T>
SLIPSTREAM_INLINE I32 load_ints(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return load_raw<I32>(from);
  } else {
    return load_widened(from);
  }
}

// The values must fit the type.
template <class T>
SLIPSTREAM_INLINE void store_ints(T* to, I32 x) {
  if constexpr (sizeof(T) == 4) {
    store_raw(to, x);
  } else {
    store_narrowed(to, x);
  }
}

// kLanes values of float, Half or those integers, as floats.
template <class T>
SLIPSTREAM_INLINE F32 load(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return load_raw<F32>(from);
  } else if constexpr (std::is_same_v<T, Half>) {
    return load_halves(from);
  } else {
    return to_float(load_ints(from));
  }
}

// Halves and integers are rounded to nearest, ties to even. Integers must fit.
template <class T>
SLIPSTREAM_INLINE void store(T* to, F32 x) {
  if constexpr (std::is_same_v<T, float>) {
    store_raw(to, x);
  } else if constexpr (std::is_same_v<T, Half>) {
    store_halves(to, x);
  } else {
    store_ints(to, round_to_int(x));
  }
}

#ifndef SLIPSTREAM_HAS_PARTIAL_NARROWING
// Up to eight bytes, from pieces that may overlap. They meet in a register: read back from memory, they would stall.
SLIPSTREAM_INLINE uint64_t load_word(const uint8_t* from, Index bytes) {
  if (bytes >= 4) return load_raw<uint32_t>(from) | uint64_t{load_raw<uint32_t>(from + bytes - 4)} << 8 * (bytes - 4);
  if (bytes >= 2) return load_raw<uint16_t>(from) | uint64_t{from[bytes - 1]} << 8 * (bytes - 1);
  return bytes == 1 ? from[0] : 0;
}

template <class T>
SLIPSTREAM_INLINE I32 load_widened(const T* from, Index count) {
  T lanes[kVectorBytes / sizeof(T)];
  const auto* first = reinterpret_cast<const uint8_t*>(from);
  const Index bytes = count * Index{sizeof(T)};
  if constexpr (kLanes * sizeof(T) <= 8) {
    store_raw(lanes, load_word(first, bytes));
  } else if constexpr (kLanes * sizeof(T) == 16) {
    typedef uint64_t Words __attribute__((vector_size(16)));  // NOLINT(modernize-use-using)
    store_raw(lanes, bytes <= 8 ? Words{load_word(first, bytes)}
                                : Words{load_raw<uint64_t>(first), load_word(first + 8, bytes - 8)});
  } else {
    store_raw(lanes, load_bytes(from, bytes));
  }
  return load_widened(lanes);
}

template <class T>
SLIPSTREAM_INLINE void store_narrowed(T* to, I32 x, Index count) {
  T lanes[kVectorBytes / sizeof(T)] = {};
  store_narrowed(lanes, x);
  copy_few<kLanes * sizeof(T) / 2>(to, lanes, count * Index{sizeof(T)});
}
#endif

// The same for the first `count` lanes, 0 to kLanes. The other lanes load as zero.
template <class T>
SLIPSTREAM_INLINE I32 load_ints(const T* from, Index count) {
  if constexpr (sizeof(T) == 4) {
    return load_words(from, count);
  } else {
    return load_widened(from, count);
  }
}

template <class T>
SLIPSTREAM_INLINE void store_ints(T* to, I32 x, Index count) {
  if constexpr (sizeof(T) == 4) {
    store_bytes(to, as<U8>(x), 4 * count);
  } else {
    store_narrowed(to, x, count);
  }
}

template <class T>
SLIPSTREAM_INLINE F32 load(const T* from, Index count) {
  if constexpr (std::is_same_v<T, float>) {
    return as<F32>(load_words(from, count));
  } else if constexpr (std::is_integral_v<T>) {
    return to_float(load_ints(from, count));
  } else {
    T lanes[kVectorBytes / sizeof(T)];
    store_raw(lanes, load_bytes(from, count * Index{sizeof(T)}));
    return load(lanes);
  }
}

template <class T>
SLIPSTREAM_INLINE void store(T* to, F32 x, Index count) {
  if constexpr (std::is_same_v<T, float>) {
    store_bytes(to, as<U8>(x), 4 * count);
  } else if constexpr (std::is_same_v<T, Half>) {
    Half lanes[kLanes];
    store_halves(lanes, x);
    copy_few<kLanes>(to, lanes, 2 * count);
  } else {
    store_ints(to, round_to_int(x), count);
  }
}

// Calls `body(position)` for each whole vector of `count` elements and `body(position, rest)` for a partial last one.
// A body of the form `[&](Index i, auto... rest) { store(y + i, load(x + i, rest...), rest...); }` serves both.
template <class Body>
SLIPSTREAM_INLINE void for_each_vector(Index count, Body body) {
  Index position = 0;
  for (; position + kLanes <= count; position += kLanes) body(position);
  if (position < count) body(position, count - position);
}

template <class Lane, int... kIndices>
SLIPSTREAM_INLINE constexpr I32 make_lanes(Lane lane) {
  if constexpr (sizeof...(kIndices) == kLanes) {
    return I32{lane(kIndices)...};
  } else {
    return make_lanes<Lane, kIndices..., static_cast<int>(sizeof...(kIndices))>(lane);
  }
}

// 0, 1, 2...
SLIPSTREAM_INLINE I32 lane_numbers() {
  return make_lanes([](int lane) { return lane; });
}

// Lane i of the result is lane Pick::lane(i) of `a` followed by `b`. For vectors of any element type.
template <class Pick, class V, int... kIndices>
SLIPSTREAM_INLINE V shuffle(V a, V b) {
  if constexpr (sizeof...(kIndices) == sizeof(V) / sizeof(a[0])) {
    return __builtin_shufflevector(a, b, Pick::lane(kIndices)...);
  } else {
    return shuffle<Pick, V, kIndices..., static_cast<int>(sizeof...(kIndices))>(a, b);
  }
}

// The lower or the upper halves of both, lane by lane in turns.
template <int kHalf>
struct Interleaved {
  static constexpr int lane(int i) { return kHalf * kLanes / 2 + i / 2 + i % 2 * kLanes; }
};

template <int kDistance>
struct SwapLanes {
  static constexpr int lane(int i) { return i ^ kDistance; }
};

template <int kDistance, bool kCrossed>
struct PickByBit {
  static constexpr int lane(int i) { return ((i & kDistance) != 0 ? kLanes : 0) + (kCrossed ? i ^ kDistance : i); }
};

// Adds lanes that are kDistance apart. Those of `a` go where that bit is clear, and those of `b` where it is set.
template <int kDistance, class V>
SLIPSTREAM_INLINE V fold_two(V a, V b) {
  return shuffle<PickByBit<kDistance, false>>(a, b) + shuffle<PickByBit<kDistance, true>>(a, b);
}

// The first four lanes are the sums of the lanes of each vector.
template <class V>
SLIPSTREAM_INLINE V sum_lanes_of_four(const V* x) {
  V sums = fold_two<2>(fold_two<1>(x[0], x[1]), fold_two<1>(x[2], x[3]));
  if constexpr (kLanes > 8) sums += shuffle<SwapLanes<8 % kLanes>>(sums, sums);
  if constexpr (kLanes > 4) sums += shuffle<SwapLanes<4 % kLanes>>(sums, sums);
  return sums;
}

// Combines all lanes, as a tree.
template <int kDistance = kLanes / 2, class V, class Combine>
SLIPSTREAM_INLINE auto fold_lanes(V x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return fold_lanes<kDistance / 2>(combine(x, shuffle<SwapLanes<kDistance>>(x, x)), combine);
  }
}

template <class V>
SLIPSTREAM_INLINE auto sum_lanes(V x) {
  return fold_lanes(x, [](V a, V b) { return a + b; });
}

// Of a comparison's result.
SLIPSTREAM_INLINE bool all_lanes(I32 truths) {
#ifdef SLIPSTREAM_NEON
  return sum_lanes(truths) == -kLanes;
#else
  return zero_lanes(truths) == 0;
#endif
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
