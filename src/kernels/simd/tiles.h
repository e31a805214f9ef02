// AMX's eight registers of 16 rows by 64 bytes. Elsewhere they are arrays, so that tests can run the same logic.
#pragma once

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

static_assert(kLanes == 16);

#ifdef SLIPSTREAM_ISA_AMX

// The registers are set up while this lives. Other libraries shape them differently, so nothing is kept for later.
class Tiles {
 public:
  SLIPSTREAM_INLINE Tiles() { asm volatile("ldtilecfg %0" : : "m"(kShapes)); }
  SLIPSTREAM_INLINE ~Tiles() { asm volatile("tilerelease"); }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  template <int kTile>
  SLIPSTREAM_INLINE void clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  SLIPSTREAM_INLINE void load(const void* from, Index step) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(step), "i"(kTile) : "memory");
  }
  template <int kTile>
  SLIPSTREAM_INLINE void store(void* to, Index step) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(step), "i"(kTile) : "memory");
  }
  // Rows of unsigned quads, times steps of signed ones.
  template <int kSums, int kRows, int kSteps>
  SLIPSTREAM_INLINE void add_products() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kSteps));
  }

 private:
  struct alignas(64) Shapes {
    uint8_t palette, reserved[15];
    uint16_t bytes[16];
    uint8_t rows[16];
  };
  static constexpr Shapes kShapes = {1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

#else

class Tiles {
 public:
  template <int kTile>
  void clear() {
    for (I32& row : tiles_[kTile]) row = I32{};
  }
  template <int kTile>
  void load(const void* from, Index step) {
    for (int r = 0; r < kLanes; ++r) tiles_[kTile][r] = load_raw<I32>(static_cast<const std::byte*>(from) + r * step);
  }
  template <int kTile>
  void store(void* to, Index step) {
    for (int r = 0; r < kLanes; ++r) store_raw(static_cast<std::byte*>(to) + r * step, tiles_[kTile][r]);
  }
  template <int kSums, int kRows, int kSteps>
  void add_products() {
    for (int r = 0; r < kLanes; ++r) {
      I32& sums = tiles_[kSums][r];
      for (int k = 0; k < kLanes; ++k)
        sums = dot_quads(sums, as<U8>(splat(tiles_[kRows][r][k])), as<U8>(tiles_[kSteps][k]));
    }
  }

 private:
  I32 tiles_[8][kLanes] = {};
};

#endif

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
