// Looks bytes up in a table of 256.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

#if defined(SLIPSTREAM_VECTORS_AVX2) || defined(SLIPSTREAM_VECTORS_AVX512BW)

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
#ifdef SLIPSTREAM_VECTORS_AVX2
  SLIPSTREAM_INLINE static U8 repeat(const uint8_t* row) {
    return as<U8>(_mm256_broadcastsi128_si256(load_raw<__m128i>(row)));
  }
  SLIPSTREAM_INLINE static U8 pick(U8 row, U8 index) {
    return as<U8>(_mm256_shuffle_epi8(as<__m256i>(row), as<__m256i>(index)));
  }
#else
  SLIPSTREAM_INLINE static U8 repeat(const uint8_t* row) {
    return as<U8>(_mm512_broadcast_i32x4(load_raw<__m128i>(row)));
  }
  SLIPSTREAM_INLINE static U8 pick(U8 row, U8 index) {
    return as<U8>(_mm512_shuffle_epi8(as<__m512i>(row), as<__m512i>(index)));
  }
#endif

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
