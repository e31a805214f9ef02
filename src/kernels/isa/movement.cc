#include "kernels/movement.h"

#include "kernels/simd/stored.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

using std::byte;

// Calls `body(move)`, where `move(to, from)` copies `bytes` with no test of their number.
template <int kPiece = 1, class Body>
SLIPSTREAM_INLINE void with_mover(Index bytes, Body body) {
  constexpr Index kWorthACall = 1024;
  if constexpr (kPiece == 2 * kVectorBytes) {
    if (bytes >= kWorthACall) return body([bytes](byte* to, const byte* from) { __builtin_memcpy(to, from, bytes); });
    body([last = bytes - kVectorBytes](byte* to, const byte* from) {
      for (Index i = 0; i < last; i += kVectorBytes) store_raw(to + i, load_raw<U8>(from + i));
      store_raw(to + last, load_raw<U8>(from + last));
    });
  } else if (bytes == kPiece) {
    body([](byte* to, const byte* from) { __builtin_memcpy(to, from, kPiece); });
  } else if (kPiece > 1 && bytes < 2 * kPiece) {
    body([last = bytes - kPiece](byte* to, const byte* from) {
      __builtin_memcpy(to, from, kPiece);
      __builtin_memcpy(to + last, from + last, kPiece);
    });
  } else {
    with_mover<2 * kPiece>(bytes, body);
  }
}

struct EvenLanes {
  // The second vector is loaded one lane early, so that it ends with the last word wanted.
  static constexpr int lane(int i) { return 2 * i + (2 * i >= kLanes ? 1 : 0); }
};

void copy_every_other_word(const CopyBlock block, const byte* from, byte* to) {
  for (Index row = 0; row < block.rows; ++row, from += block.from_row, to += block.to_row) {
    for (Index next = 0; next < block.columns; next += kLanes) {
      const Index column = least(next, block.columns - kLanes);
      const byte* source = from + 8 * column;
      store_raw(to + 4 * column, shuffle<EvenLanes>(load_raw<F32>(source), load_raw<F32>(source + kVectorBytes - 4)));
    }
  }
}

template <int kCount>
struct Backwards {
  static constexpr int lane(int i) { return kCount - 1 - i; }
};

// For rows of at least a vector. The last one overlaps the one before it.
template <class Vector, int kUnit>
void copy_backwards(const CopyBlock block, const byte* from, byte* to) {
  constexpr int kCount = kVectorBytes / kUnit;
  for (Index row = 0; row < block.rows; ++row, from += block.from_row, to += block.to_row) {
    for (Index next = 0; next < block.columns; next += kCount) {
      const Index column = least(next, block.columns - kCount);
      const auto units = load_raw<Vector>(from - (column + kCount - 1) * kUnit);
      store_raw(to + column * kUnit, shuffle<Backwards<kCount>>(units, units));
    }
  }
}

void copy_by_rows(const CopyBlock& block, const byte* from, byte* to) {
  if (block.from_column == -block.bytes && block.to_column == block.bytes &&
      block.columns * block.bytes >= kVectorBytes) {
    if (block.bytes == 4) return copy_backwards<F32, 4>(block, from, to);
    if (block.bytes == 1) return copy_backwards<U8, 1>(block, from, to);
  }
  if (block.bytes == 4 && block.from_column == 8 && block.to_column == 4 && block.columns >= kLanes) {
    return copy_every_other_word(block, from, to);
  }
  with_mover(block.bytes, [=](auto move) {
    for (Index row = 0; row < block.rows; ++row) {
      const byte* source = from + row * block.from_row;
      byte* target = to + row * block.to_row;
      _Pragma("GCC unroll 2") for (Index column = 0; column < block.columns; ++column) {
        move(target + column * block.to_column, source + column * block.from_column);
      }
    }
  });
}

void copy(const CopyBlock& block, const byte* from, byte* to) {
  constexpr Index kShortRow = 8, kBand = 128;
  if (block.columns >= kShortRow || block.rows <= block.columns || block.bytes >= kVectorBytes) {
    return copy_by_rows(block, from, to);
  }
  // The inner loop runs down the columns of a band that stays in cache.
  CopyBlock band{block.columns, 0, block.bytes, block.from_column, block.from_row, block.to_column, block.to_row};
  for (Index row = 0; row < block.rows; row += kBand) {
    band.columns = least(kBand, block.rows - row);
    copy_by_rows(band, from + row * block.from_row, to + row * block.to_row);
  }
}

void gather(const byte* from, const Index* offsets, Index count, Index bytes, byte* to) {
  with_mover(bytes, [=](auto move) {
    for (Index i = 0; i < count; ++i) move(to + i * bytes, from + offsets[i]);
  });
}

template <class T>
void fill_units(const CopyBlock block, const byte* from, byte* to) {
  typedef T Pattern __attribute__((vector_size(kVectorBytes)));  // NOLINT(modernize-use-using)
  const Index bytes = block.columns * block.bytes;
  for (Index row = 0; row < block.rows; ++row, from += block.from_row, to += block.to_row) {
    const Pattern pattern = Pattern{} + load_raw<T>(from);
    if (bytes < kVectorBytes) {
      // Rows that touch may run on into the next ones, which are written after them.
      const bool has_room = block.to_row == bytes && (block.rows - row) * bytes >= kVectorBytes;
      has_room ? store_raw(to, pattern) : store_bytes(to, as<U8>(pattern), bytes);
      continue;
    }
    for (Index i = 0; i < bytes - kVectorBytes; i += kVectorBytes) store_raw(to + i, pattern);
    store_raw(to + bytes - kVectorBytes, pattern);
  }
}

void fill(const CopyBlock& block, const byte* from, byte* to) {
  if (block.bytes == 1) return fill_units<uint8_t>(block, from, to);
  if (block.bytes == 2) return fill_units<uint16_t>(block, from, to);
  return block.bytes == 4 ? fill_units<uint32_t>(block, from, to) : fill_units<uint64_t>(block, from, to);
}

// Transposes work on 16 bytes at a time, the width within which every processor shuffles cheaply.
template <class T>
struct Transposer {
  typedef T Line __attribute__((vector_size(16)));  // NOLINT(modernize-use-using)
  static constexpr int kSide = 16 / sizeof(T);
  static constexpr Index kUnit = sizeof(T);

  template <int kHalf, int kLength>
  struct Zip {
    static constexpr int lane(int i) { return i % 2 * kLength + i / kSide * kSide + kHalf * kSide / 2 + i % kSide / 2; }
  };

  // Lines that are a tile apart, side by side, as words.
  template <int kTiles>
  SLIPSTREAM_INLINE static auto load_lines(const byte* from, Index stride) {
    if constexpr (kTiles == 1) {
      return load_raw<typename Transposer<uint32_t>::Line>(from);
    } else {
      const auto low = load_lines<kTiles / 2>(from, stride),
                 high = load_lines<kTiles / 2>(from + kTiles / 2 * kSide * stride, stride);
      if constexpr (kTiles == 2) {
        return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
      } else {
        return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
      }
    }
  }

  // Zipping line i with line i + kSide / 2 rotates the bits of each element's index by one.
  template <int kTiles, class Lines>
  SLIPSTREAM_INLINE static void turn(Lines (&lines)[kSide]) {
    Lines zipped[kSide];
    SLIPSTREAM_UNROLL for (int round = 0; round < __builtin_ctz(kSide); ++round) {
      SLIPSTREAM_UNROLL for (int i = 0; i < kSide / 2; ++i) {
        zipped[2 * i] = shuffle<Zip<0, kTiles * kSide>>(lines[i], lines[i + kSide / 2]);
        zipped[2 * i + 1] = shuffle<Zip<1, kTiles * kSide>>(lines[i], lines[i + kSide / 2]);
      }
      SLIPSTREAM_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = zipped[i];
    }
  }

  template <int kTiles>
  SLIPSTREAM_INLINE static void tile(const byte* from, Index from_stride, byte* to, Index to_stride) {
    typedef T Lines __attribute__((vector_size(16 * kTiles)));  // NOLINT(modernize-use-using)
    Lines lines[kSide];
    SLIPSTREAM_UNROLL for (int i = 0; i < kSide; ++i) lines[i] =
        as<Lines>(load_lines<kTiles>(from + i * from_stride, from_stride));
    turn<kTiles>(lines);
    SLIPSTREAM_UNROLL for (int i = 0; i < kSide; ++i) store_raw(to + i * to_stride, lines[i]);
  }

  // Of the sets of the first-level cache, lines that are `stride` apart use one in every so many bytes.
  static constexpr Index kAllSets = 4096;
  SLIPSTREAM_INLINE static Index crowding(Index stride) { return (stride | kAllSets) & -(stride | kAllSets); }

  // A band keeps this many lines in that cache: four in each of the sets that they use.
  SLIPSTREAM_INLINE static Index band_for(Index stride) {
    constexpr Index kMost = 128;
    return greatest<Index>(4 * kSide, least(kMost, 4 * kAllSets / crowding(stride)));
  }

  // Tiles at the edges overlap their neighbours. A band takes several cache lines in a row on the side whose lines lie
  // further apart, since those compete for fewer sets. Words and bytes go in as many tiles at once as a vector
  // holds, for wide stores, unless the many rows of bytes that this loads would crowd the sets more.
  template <bool kBandsOfRows, int kTiles = kUnit == 2 ? 1 : kLanes / 4>
  static void tiles(const CopyBlock block, const byte* from, byte* to) {
    if constexpr (kTiles > 1) {
      const bool is_crowded = kUnit == 1 && crowding(block.from_column) > greatest<Index>(crowding(block.to_row), 512);
      if (block.columns < kTiles * kSide || is_crowded) return tiles<kBandsOfRows, 1>(block, from, to);
    }
    constexpr Index kWide = kTiles * kSide;
    constexpr Index kInner = kBandsOfRows ? kSide : kWide, kOuter = kBandsOfRows ? kWide : kSide;
    const Index banded = kBandsOfRows ? block.rows : block.columns, other = kBandsOfRows ? block.columns : block.rows;
    const Index width = band_for(kBandsOfRows ? block.to_row : block.from_column);
    for (Index band = 0; band < banded; band += width) {
      const Index end = least(banded, band + width);
      for (Index next_outer = 0; next_outer < other; next_outer += kOuter) {
        const Index outer = least(next_outer, other - kOuter);
        for (Index next_inner = band; next_inner < end; next_inner += kInner) {
          const Index inner = least(next_inner, banded - kInner);
          const Index row = kBandsOfRows ? inner : outer, column = kBandsOfRows ? outer : inner;
          tile<kTiles>(from + row * kUnit + column * block.from_column, block.from_column,
                       to + row * block.to_row + column * kUnit, block.to_row);
        }
      }
    }
  }

  // Brings into line `kTo` of the result what it takes from line `kFrom` of the source.
  template <int kPlanes, bool kInterleave, int kTo, int kFrom>
  struct Pick {
    static constexpr int lane(int i) {
      const int place = kTo * kSide + i;
      const int source = kInterleave ? place % kPlanes * kSide + place / kPlanes : i * kPlanes + kTo;
      if (source / kSide == kFrom) return kSide + source % kSide;
      return kFrom == 1 ? source % kSide : i;
    }
  };

  template <int kPlanes, bool kInterleave, int kTo = 0>
  SLIPSTREAM_INLINE static void store_regrouped(const Line* lines, byte* to, Index stride) {
    Line line = shuffle<Pick<kPlanes, kInterleave, kTo, 1>>(lines[0], lines[1]);
    if constexpr (kPlanes > 2) line = shuffle<Pick<kPlanes, kInterleave, kTo, 2>>(line, lines[2]);
    if constexpr (kPlanes > 3) line = shuffle<Pick<kPlanes, kInterleave, kTo, 3>>(line, lines[3]);
    store_raw(to, line);
    if constexpr (kTo + 1 < kPlanes) store_regrouped<kPlanes, kInterleave, kTo + 1>(lines, to + stride, stride);
  }

  // Between a few planes, `stride` apart, and `pixels` dense pixels.
  template <int kPlanes, bool kInterleave>
  static void regroup(Index pixels, Index stride, const byte* from, byte* to) {
    for (Index next = 0; next < pixels; next += kSide) {
      const Index in_plane = least(next, pixels - kSide) * kUnit, in_pixels = in_plane * kPlanes;
      Line lines[kPlanes];
      SLIPSTREAM_UNROLL for (int i = 0; i < kPlanes; ++i) {
        lines[i] = load_raw<Line>(from + (kInterleave ? in_plane + i * stride : in_pixels + i * 16));
      }
      store_regrouped<kPlanes, kInterleave>(lines, to + (kInterleave ? in_pixels : in_plane),
                                            kInterleave ? 16 : stride);
    }
  }

  // The same for more planes, but fewer than a tile has. A line then runs on into the next pixels, which are written
  // after it. The last pixels have nothing to run into, and go one element at a time.
  template <bool kInterleave>
  static void regroup_by_tiles(CopyBlock block, const byte* from, byte* to) {
    Index& pixels = kInterleave ? block.rows : block.columns;
    const Index planes = kInterleave ? block.columns : block.rows;
    const Index from_pixel = kInterleave ? kUnit : block.from_column, to_pixel = kInterleave ? block.to_row : kUnit;
    for (; pixels * planes >= (kSide - 1) * planes + kSide; pixels -= kSide) {
      Line lines[kSide];
      SLIPSTREAM_UNROLL for (int i = 0; i < kSide; ++i) lines[i] =
          load_raw<Line>(from + (kInterleave ? least<Index>(i, planes - 1) : i) * block.from_column);
      turn<1>(lines);
      SLIPSTREAM_UNROLL for (int i = 0; i < kSide; ++i) {
        if (kInterleave || i < planes) store_raw(to + i * block.to_row, lines[i]);
      }
      from += kSide * from_pixel;
      to += kSide * to_pixel;
    }
    copy(block, from, to);
  }

  static void run_thin(const CopyBlock& block, const byte* from, byte* to) {
    if (block.columns < kSide && block.to_row == block.columns * kUnit) return regroup_by_tiles<true>(block, from, to);
    if (block.rows < kSide && block.from_column == block.rows * kUnit) return regroup_by_tiles<false>(block, from, to);
    copy(block, from, to);
  }

  template <int kPlanes = 2>
  static void run(const CopyBlock& block, const byte* from, byte* to) {
    if constexpr (kPlanes > 4 || kPlanes >= kSide) {
      if (block.rows < kSide || block.columns < kSide) return run_thin(block, from, to);
      // Single lines that all go to one set are slow to store, so words are rather loaded that way.
      const bool has_room = kUnit < 4 || band_for(block.from_column) > 4 * kSide;
      const bool in_bands_of_columns = has_room && block.to_row > block.from_column;
      in_bands_of_columns ? tiles<false>(block, from, to) : tiles<true>(block, from, to);
    } else if (block.columns == kPlanes && block.to_row == kPlanes * kUnit && block.rows >= kSide) {
      regroup<kPlanes, true>(block.rows, block.from_column, from, to);
    } else if (block.rows == kPlanes && block.from_column == kPlanes * kUnit && block.columns >= kSide) {
      regroup<kPlanes, false>(block.columns, block.to_row, from, to);
    } else {
      run<kPlanes + 1>(block, from, to);
    }
  }
};

void transpose(const CopyBlock& block, const byte* from, byte* to) {
  if (block.bytes == 1) return Transposer<uint8_t>::run(block, from, to);
  return block.bytes == 2 ? Transposer<uint16_t>::run(block, from, to) : Transposer<uint32_t>::run(block, from, to);
}

template <int kBits>
void widen_fields(const uint8_t* x, Index count, float scale, float zero_point, float* y) {
  constexpr int kInByte = 8 / kBits, kInWord = 4 * kInByte;
  for_each_vector(count, [&](Index i, auto... rest) {
    const Index bytes = sizeof...(rest) == 0 ? kLanes / kInByte : ceil_div(count - i, kInByte);
    uint32_t words[2] = {};
    copy_few<8>(words, x + i / kInByte, bytes);
    const U32 word = lane_numbers() < kInWord ? U32{} + words[0] : U32{} + words[1];
    const I32 values = as<I32>(word << as<U32>(32 - kBits - kBits * (lane_numbers() & (kInWord - 1)))) >> (32 - kBits);
    store(y + i, (to_float(values) - zero_point) * scale, rest...);
  });
}

void widen_packed(const uint8_t* x, int bits, Index count, float scale, float zero_point, float* y) {
  (bits == 4 ? widen_fields<4> : widen_fields<2>)(x, count, scale, zero_point, y);
}

void store_quotients(Storage type, const float* x, Index count, float offset, float divisor, int32_t zero, void* y) {
  with_real_type(type, [&]<class T>(T /*element*/) {
    T* const values = static_cast<T*>(y);
    for_each_vector(count, [=](Index i, auto... rest) {
      const F32 steps = (load(x + i, rest...) - offset) / divisor;
      if constexpr (std::is_same_v<T, float>) {
        store(values + i, steps, rest...);
      } else {
        constexpr float kRange = 1 << 8 * sizeof(T), kMin = std::is_signed_v<T> ? -kRange / 2 : 0;
        const F32 kept = clamp(is_nan(steps) ? F32{} : steps, splat(kMin - zero), splat(kMin + kRange - 1 - zero));
        store_ints(values + i, round_to_int(kept) + zero, rest...);
      }
    });
  });
}

}  // namespace

extern const MovementKernels movement_kernels = {copy, transpose, fill, gather, widen_packed, store_quotients};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
