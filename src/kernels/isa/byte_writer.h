// Turns steps into a result's bytes.
#pragma once

#include "kernels/byte_arithmetic.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr Index kFour = 4 * kLanes;

class ByteWriter {
 public:
  SLIPSTREAM_INLINE explicit ByteWriter(const ByteResult& result)
      : min_(splat(result.bounds.min)), max_(splat(result.bounds.max)), zero_(result.zero) {
#ifdef SLIPSTREAM_PACKS_BYTES
    const uint8_t flip = result.storage == Storage::i8 ? 128 : 0;
    flip_ = U8{} + flip;
    unsigned_zero_ = I16{} + static_cast<int16_t>(result.zero + flip);
    lowest_ = U8{} + static_cast<uint8_t>(round_to_int(min_)[0] + result.zero + flip);
#endif
  }

  SLIPSTREAM_INLINE I32 stored(F32 steps) const { return (round_to_int(clamp(steps, min_, max_)) + zero_) & 255; }

  SLIPSTREAM_INLINE void store_four(uint8_t* to, const F32 (&steps)[4]) const {
#ifdef SLIPSTREAM_PACKS_BYTES
    I32 four[4];  // What is too low for them becomes the lowest integer.
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] = round_to_int(at_most(steps[v], max_));
    store_raw(to, greatest(pack_bytes<uint8_t>(four, unsigned_zero_), lowest_) ^ flip_);
#else
    store_narrowed(to, stored(steps[0]), stored(steps[1]));
    store_narrowed(to + 2 * kLanes, stored(steps[2]), stored(steps[3]));
#endif
  }

  // Only the first `count`.
  SLIPSTREAM_INLINE void store_four(uint8_t* to, const F32 (&steps)[4], Index count) const {
    uint8_t all[kFour];
    store_four(all, steps);
    store_bytes(to, load_raw<U8>(all), count);
  }

 private:
  F32 min_, max_;
  int32_t zero_;
#ifdef SLIPSTREAM_PACKS_BYTES
  U8 flip_, lowest_;
  I16 unsigned_zero_;
#endif
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
