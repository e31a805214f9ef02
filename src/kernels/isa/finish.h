// Applies an Epilogue to a tile and stores it.
#pragma once

#include "kernels/isa/form.h"
#include "kernels/simd/math.h"

// TileRows::residual is set only when it will be read, which GCC cannot follow.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Where column 0 of each row of a tile is. A tile that is short of rows repeats the address of its last one: rows are
// stored last to first, so the real one wins.
struct TileRows {
  static constexpr int kMost = 8;
  std::byte* out[kMost];
  const std::byte* residual[kMost];
};

// Rows that are evenly spaced need no list.
struct EvenAddresses {
  std::byte* first;
  Index step;

  SLIPSTREAM_INLINE std::byte* operator[](int row) const { return first + row * step; }
};

struct EvenRows {
  EvenAddresses out, residual;
};

template <class Pointer>
struct OffsetList {
  const Pointer* list;
  Index offset;

  SLIPSTREAM_INLINE Pointer operator[](int row) const { return list[row] + offset; }
};

template <class Pointer>
SLIPSTREAM_INLINE OffsetList<Pointer> offset_by(const Pointer* list, Index bytes) {
  return {list, bytes};
}

SLIPSTREAM_INLINE EvenAddresses offset_by(EvenAddresses addresses, Index bytes) {
  addresses.first += bytes;
  // Or the compiler works out every row's address for every kind of storage ahead of the loop, and spills them all.
  asm volatile("" : "+r"(addresses.first), "+r"(addresses.step));
  return addresses;
}

template <class T, int kCount>
SLIPSTREAM_INLINE void clamp_bytes(U8 (&bytes)[kCount], const ByteBounds& bounds) {
  const auto min = as<Bytes<T>>(splat(bounds.min)), max = as<Bytes<T>>(splat(bounds.max));
  SLIPSTREAM_UNROLL for (U8& each : bytes) each = as<U8>(least(greatest(as<Bytes<T>>(each), min), max));
}

#ifdef SLIPSTREAM_PACKS_BYTES
// Whether a tile's bytes are narrowed four vectors at a time, which saturates.
template <int kVectors, class... Count>
constexpr bool kPacksBytes = kVectors <= kRegisters / 8 && (sizeof...(Count) == 0 || kLanes == 16);

// Each vector of bytes takes as many rows as fit.
template <class T, int kRows, int kVectors, int kGroups>
SLIPSTREAM_INLINE void pack_tile(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, U8 (&groups)[kGroups]) {
  constexpr int kGroup = 4 / kVectors;
  const I16 offsets = I16{} + static_cast<int16_t>(epilogue.offset);
  SLIPSTREAM_UNROLL for (int first = (kGroups - 1) * kGroup; first >= 0; first -= kGroup) {
    const int count = least(kGroup, kRows - first);
    I32 four[4];
    SLIPSTREAM_UNROLL for (int i = 0; i < 4; ++i) four[i] =
        round_to_int(tile[first + i / kVectors % count][i % kVectors]);
    groups[first / kGroup] = pack_bytes<T>(four, offsets);
  }
  if (epilogue.byte_bounds.apply) [[unlikely]]
    clamp_bytes<T>(groups, epilogue.byte_bounds);
}

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void store_packed(F32 (&tile)[kRows][kVectors], const auto& addresses, const Epilogue& epilogue,
                                    auto... last) {
  constexpr int kGroup = 4 / kVectors, kGroups = (kRows - 1) / kGroup + 1;
  U8 groups[kGroups];
  if (epilogue.storage == Storage::i8) {
    pack_tile<int8_t>(tile, epilogue, groups);
  } else {
    pack_tile<uint8_t>(tile, epilogue, groups);
  }
  SLIPSTREAM_UNROLL for (int first = (kGroups - 1) * kGroup; first >= 0; first -= kGroup) {
    const int count = least(kGroup, kRows - first);
    const U8 bytes = groups[first / kGroup];
    if constexpr (kLanes == 16 && kGroup > 1 && kRows % kGroup == 0 && sizeof...(last) == 0 &&
                  requires { addresses.step; }) {
      if (addresses.step == kVectors * kLanes) {  // Taking a vector apart costs turns of the multipliers.
        store_raw(addresses[first], bytes);
        continue;
      }
    }
    SLIPSTREAM_UNROLL for (int r = count - 1; r >= 0; --r) {
      if constexpr (sizeof...(last) == 0) {
        store_part<kVectors>(addresses[first + r], bytes, r);
      } else {
        store_some_bytes(addresses[first + r], bytes, r * kVectors * kLanes, (kVectors - 1) * kLanes + last...);
      }
    }
  }
}
#else
template <int kVectors, class... Count>
constexpr bool kPacksBytes = false;
#endif

template <class T, int kRows, int kVectors, class... Count>
SLIPSTREAM_INLINE void store_tile(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows,
                                  Index column, Count... count) {
  const int32_t offset = epilogue.offset;
  const auto whole = [&](F32 x) { return sizeof(T) == 1 ? round_to_int(x) + offset : round_to_int(x); };
  const auto addresses = offset_by(rows.out, column * Index{sizeof(T)});
  SLIPSTREAM_UNROLL for (int r = kRows - 1; r >= 0; --r) {
    T* out = reinterpret_cast<T*>(addresses[r]);
    const auto store_one = [&](int v, auto... some) SLIPSTREAM_INLINE_LAMBDA {
      if constexpr (std::is_same_v<T, float>) {
        store(out + v * kLanes, tile[r][v], some...);
      } else {
        store_ints(out + v * kLanes, whole(tile[r][v]), some...);
      }
    };
    if constexpr (std::is_same_v<T, float> || kVectors % 2 != 0 || sizeof...(count) > 0) {
      SLIPSTREAM_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store_one(v);
      store_one(kVectors - 1, count...);
    } else {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; v += 2)
          store_narrowed(out + v * kLanes, whole(tile[r][v]), whole(tile[r][v + 1]));
    }
  }
}

template <int kRows, int kVectors, class... Count>
SLIPSTREAM_INLINE void store_bytes_of(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows,
                                      Index column, Count... count) {
  if constexpr (kPacksBytes<kVectors, Count...>) {
    store_packed(tile, offset_by(rows.out, column), epilogue, count...);
  } else if (epilogue.storage == Storage::i8) {
    store_tile<int8_t>(tile, epilogue, rows, column, count...);
  } else {
    store_tile<uint8_t>(tile, epilogue, rows, column, count...);
  }
}

template <Form kForm, int kRows, int kVectors>
SLIPSTREAM_INLINE void add_residual(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows,
                                    Index column, Index available) {
  const float* const weights = epilogue.residual_weights;
  const auto weight_of = [=](int v) SLIPSTREAM_INLINE_LAMBDA {
    return does(kForm, kWeighsResidual, weights != nullptr) ? load(weights + column + v * kLanes) : splat(1.0F);
  };
  const auto add = [](F32& sum, F32 x, F32 weight) SLIPSTREAM_INLINE_LAMBDA {
    sum = (kForm & kWeighsResidual) != 0 ? fma(x, weight, sum) : sum + x;
  };
  const auto addresses = offset_by(rows.residual, 4 * column);
  const auto start = [&](int r) { return reinterpret_cast<const float*>(addresses[r]); };
  if (available >= kVectors * kLanes) {
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
      const F32 weight = weight_of(v);
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) add(tile[r][v], load(start(r) + v * kLanes), weight);
    }
    return;
  }
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Index count = least<Index>(available - v * kLanes, kLanes);
    if (count <= 0) break;
    const F32 weight = weight_of(v);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) add(tile[r][v], load(start(r) + v * kLanes, count), weight);
  }
}

// All that comes between scaling a tile and storing it, but a last residual.
template <Form kForm, int kRows, int kVectors>
SLIPSTREAM_INLINE void activate(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows, Index column,
                                Index residuals) {
  if (const float* bias = epilogue.bias; does(kForm, kBiases, bias != nullptr)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] += load(bias + column + v * kLanes);
  }
  if (does(kForm, kAddsFirst, residuals > 0 && !epilogue.residual_is_last))
    add_residual<kForm>(tile, epilogue, rows, column, residuals);
  if (const float* slope = epilogue.slope; does(kForm, kSlopes, slope != nullptr)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = prelu(tile[r][v], load(slope + column + v * kLanes));
  }
  if (does(kForm, kHardSwish, epilogue.hard_swish)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = hard_swish(tile[r][v]);
  }
  if (does(kForm, kRaises, epilogue.min > -kInfinity)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = at_least(tile[r][v], splat(epilogue.min));
  }
  if (does(kForm, kLowers, epilogue.max < kInfinity)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] = at_most(tile[r][v], splat(epilogue.max));
  }
}

// A tile may be given the `count` of the columns that exist in its last vector.
template <Form kForm = kAnyForm, int kRows, int kVectors, class... Count>
SLIPSTREAM_INLINE void finish(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows, Index column,
                              Count... count) {
  if (const float* scale = epilogue.scale; does(kForm, kScales, scale != nullptr)) {
    SLIPSTREAM_EACH_IN_TILE tile[r][v] *= load(scale + column + v * kLanes);
  }
  if (!kPacksBytes<kVectors, Count...> || !does(kForm, kSaturates, epilogue.saturates)) {
    const Index residuals = kForm == kAnyForm ? epilogue.residual_columns - column : kVectors * kLanes;
    activate<kForm>(tile, epilogue, rows, column, residuals);
    if (does(kForm, kToFloats, epilogue.storage == Storage::f32)) {
      if (does(kForm, kAddsLast, epilogue.residual_is_last && residuals > 0))
        add_residual<kForm>(tile, epilogue, rows, column, residuals);
      if (does(kForm, kRounds, epilogue.rounds)) {
        SLIPSTREAM_EACH_IN_TILE tile[r][v] = round_even(tile[r][v]);
      }
      return store_tile<float>(tile, epilogue, rows, column, count...);
    }
    if (does(kForm, kToShorts, epilogue.storage == Storage::i16))
      return store_tile<int16_t>(tile, epilogue, rows, column, count...);
  }
  store_bytes_of(tile, epilogue, rows, column, count...);
}

// The same out of line, for tiles that are too rare to deserve their own copy: one vector of each row, `stride` apart.
template <int kRows, class Rows>
[[gnu::noinline]] void finish_column(const F32* sums, int stride, const Epilogue& epilogue, const Rows& rows,
                                     Index column, Index count) {
  F32 tile[kRows][1];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) tile[r][0] = sums[r * stride];
  if (count >= kLanes) {
    finish(tile, epilogue, rows, column);
  } else {
    finish(tile, epilogue, rows, column, count);
  }
}

// The next three take a tile that may reach beyond the column at `end`, by less than a vector.
template <int kRows, int kVectors, class Rows>
SLIPSTREAM_INLINE void finish_by_columns(const F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const Rows& rows,
                                         Index column, Index end) {
  for (int v = 0; v < kVectors; ++v, column += kLanes)
    finish_column<kRows>(&tile[0][v], kVectors, epilogue, rows, column, end - column);
}

// Does nothing, and returns false, where a partial vector would be slow.
template <int kRows, int kVectors>
SLIPSTREAM_INLINE bool finish_at_once(F32 (&tile)[kRows][kVectors], const Epilogue& epilogue, const auto& rows,
                                      Index column, Index end) {
  // At 512 bits many layers end with a partial vector, and masks cost nothing.
  if constexpr (kLanes == 16 && kRows > 1) {
    finish(tile, epilogue, rows, column, least<Index>(end - column - (kVectors - 1) * kLanes, kLanes));
  } else if (column + kVectors * kLanes <= end) {
    finish(tile, epilogue, rows, column);
  } else {
    return false;
  }
  return true;
}

// For tiles whose sums take so long that they can share this code.
template <int kRows, int kVectors, class Rows>
[[gnu::noinline]] void finish_spilled(const F32 (&spilled)[kRows][kVectors], const Epilogue& epilogue, const Rows& rows,
                                      Index column, Index end) {
  leave_trail();
  F32 tile[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE tile[r][v] = spilled[r][v];
  if (!finish_at_once(tile, epilogue, rows, column, end)) finish_by_columns(spilled, epilogue, rows, column, end);
}

// A tile of one row, which may reach beyond the column at `end`.
template <int kVectors>
SLIPSTREAM_INLINE void finish_row(F32 (&tile)[1][kVectors], const Epilogue& epilogue, const EvenRows& row, Index column,
                                  Index end) {
  if (column + kVectors * kLanes <= end) return finish(tile, epilogue, row, column);
  F32 spilled[kVectors];
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) spilled[v] = tile[0][v];
  for (const F32* sum = spilled; column < end; column += kLanes, ++sum)
    finish_column<1>(sum, 0, epilogue, row, column, end - column);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
