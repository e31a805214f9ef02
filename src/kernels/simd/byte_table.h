// Looks bytes up in a table of 256.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

#if defined(SLIPSTREAM_VECTORS_AVX512BW)

// A permutation reads 64 pairs of entries. The low six bits of a byte choose the pair, the next one which of the two,
// and the highest the half of the table. Even and odd bytes take turns.
class ByteTable {
 public:
  SLIPSTREAM_INLINE explicit ByteTable(const uint8_t* table) {
    SLIPSTREAM_UNROLL for (int i = 0; i < 4; ++i) {
      const uint8_t* first = table + 128 * (i / 2) + 32 * (i % 2);
      pairs_[i] = _mm512_or_si512(as<__m512i>(load_as_shorts(first)),
                                  _mm512_slli_epi16(as<__m512i>(load_as_shorts(first + 64)), 8));
    }
  }

  SLIPSTREAM_INLINE U8 operator()(U8 x) const {
    const auto bytes = as<__m512i>(x);
    const auto has_bit = [=](int bit) {
      return _mm512_test_epi16_mask(bytes, _mm512_set1_epi16(static_cast<int16_t>(1 << bit)));
    };
    const auto pairs_of = [this](__m512i index, __mmask32 is_high) {
      return _mm512_mask_blend_epi16(is_high, _mm512_permutex2var_epi16(pairs_[0], index, pairs_[1]),
                                     _mm512_permutex2var_epi16(pairs_[2], index, pairs_[3]));
    };
    const __m512i even = pairs_of(bytes, has_bit(7)), odd = pairs_of(_mm512_srli_epi16(bytes, 8), has_bit(15));
    return as<U8>(_mm512_mask_blend_epi8(
        0xAAAAAAAAAAAAAAAA, _mm512_mask_srli_epi16(even, has_bit(6), even, 8),
        _mm512_mask_slli_epi16(odd, _mm512_testn_epi16_mask(bytes, _mm512_set1_epi16(1 << 14)), odd, 8)));
  }

 private:
  __m512i pairs_[4];
};

#elif defined(SLIPSTREAM_VECTORS_AVX2)

// A shuffle reads 16 entries, and gives 0 for a negative index. Taking 16 from the index at each row of a half of the
// table therefore reads all rows up to the right one, and the rows are stored as differences, which add up to it.
class ByteTable {
 public:
  SLIPSTREAM_INLINE explicit ByteTable(const uint8_t* table) {
    SLIPSTREAM_UNROLL for (int row = 0; row < 16; ++row) {
      rows_[row] = repeat(table + 16 * row) ^ (row % 8 == 0 ? U8{} : repeat(table + 16 * (row - 1)));
    }
  }

  SLIPSTREAM_INLINE U8 operator()(U8 x) const {
    U8 index = x & 127, low = pick(rows_[0], index), high = pick(rows_[8], index);
    SLIPSTREAM_UNROLL for (int row = 1; row < 8; ++row) {
      index -= 16;
      low ^= pick(rows_[row], index);
      high ^= pick(rows_[8 + row], index);
      asm("" : "+v"(index), "+v"(low), "+v"(high));  // Or the compiler derives seven constants and spills them.
    }
    return x > 127 ? high : low;
  }

 private:
  SLIPSTREAM_INLINE static U8 repeat(const uint8_t* row) {
    return as<U8>(_mm256_broadcastsi128_si256(load_raw<__m128i>(row)));
  }
  SLIPSTREAM_INLINE static U8 pick(U8 row, U8 index) {
    return as<U8>(_mm256_shuffle_epi8(as<__m256i>(row), as<__m256i>(index)));
  }

  U8 rows_[16];
};

#else

struct ByteTable {
  const uint8_t* table;

  SLIPSTREAM_INLINE U8 operator()(U8 x) const {
#ifdef SLIPSTREAM_NEON
    // A look-up reads 64 entries, and leaves a lane as it is where the index lies beyond them.
    U8 result = {};
    SLIPSTREAM_UNROLL for (int first = 0; first < 256; first += 64, x -= 64) {
      result = vqtbx4q_u8(result, vld1q_u8_x4(table + first), x);
    }
    return result;
#else
    uint8_t lanes[kVectorBytes];
    store_raw(lanes, x);
    for (uint8_t& lane : lanes) lane = table[lane];
    return load_raw<U8>(lanes);
#endif
  }
};

#endif

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
