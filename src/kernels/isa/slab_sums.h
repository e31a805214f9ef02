// How a slab's bytes become sums, and those its results. No shuffle crosses a block of 16 bytes: narrowing the sums
// undoes the order that interleaving the taps gave them.
#pragma once

#include "kernels/isa/finish.h"
#include "kernels/slabs.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

using Quads = U8[4];

// The lower or upper half of each block of two vectors, element by element in turns.
template <int kElementBytes, int kHalf>
struct ZipBlocks {
  static constexpr int kElements = kVectorBytes / kElementBytes, kBlock = 16 / kElementBytes;
  static constexpr int lane(int i) {
    return i % 2 * kElements + i / kBlock * kBlock + kHalf * kBlock / 2 + i % kBlock / 2;
  }
};

template <int kHalf>
SLIPSTREAM_INLINE void interleave_half(Quads& quads, U8 a, U8 b, U8 c, U8 d) {
  const I16 upper = as<I16>(shuffle<ZipBlocks<1, kHalf>>(a, b)), lower = as<I16>(shuffle<ZipBlocks<1, kHalf>>(c, d));
  quads[2 * kHalf] = as<U8>(shuffle<ZipBlocks<2, 0>>(upper, lower));
  quads[2 * kHalf + 1] = as<U8>(shuffle<ZipBlocks<2, 1>>(upper, lower));
}

SLIPSTREAM_INLINE void interleave(Quads& quads, U8 a, U8 b, U8 c, U8 d) {
  interleave_half<0>(quads, a, b, c, d);
  interleave_half<1>(quads, a, b, c, d);
}

// For epilogues that saturate.
class SlabNarrower {
 public:
  SLIPSTREAM_INLINE explicit SlabNarrower(const Epilogue& epilogue)
      : epilogue_(epilogue),
        is_plain_(epilogue.storage == Storage::u8 && !epilogue.byte_bounds.apply),
        zero_(I16{} + static_cast<int16_t>(epilogue.offset)) {}

  SLIPSTREAM_INLINE U8 narrow(const I32 (&sums)[4], const SlabNumbers& numbers) const {
    I32 results[4];
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) results[v] =
        round_to_int(to_float(sums[v]) * load(numbers.scale + v * kLanes));
    if (is_plain_) [[likely]]
      return pack_by_blocks<uint8_t>(results, zero_);
    return epilogue_.storage == Storage::i8 ? pack_and_clamp<int8_t>(results) : pack_and_clamp<uint8_t>(results);
  }

 private:
  template <class T>
  SLIPSTREAM_INLINE U8 pack_and_clamp(const I32 (&results)[4]) const {
    U8 bytes[] = {pack_by_blocks<T>(results, zero_)};
    if (epilogue_.byte_bounds.apply) clamp_bytes<T>(bytes, epilogue_.byte_bounds);
    return bytes[0];
  }

  const Epilogue& epilogue_;
  bool is_plain_;
  I16 zero_;
};

// Of the blocks of two vectors, the even or the odd ones.
template <int kOdd>
struct EveryOtherBlock {
  static constexpr int lane(int i) { return i / 4 * 8 + 4 * kOdd + i % 4; }
};

// The even blocks of all four come first, and then the odd ones.
SLIPSTREAM_INLINE void deal_blocks(F32 (&x)[4]) {
  const F32 dealt[4] = {shuffle<EveryOtherBlock<0>>(x[0], x[1]), shuffle<EveryOtherBlock<0>>(x[2], x[3]),
                        shuffle<EveryOtherBlock<1>>(x[0], x[1]), shuffle<EveryOtherBlock<1>>(x[2], x[3])};
  SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) x[v] = dealt[v];
}

// For epilogues that do more than scale and clamp.
template <int kLines>
[[gnu::noinline]] void finish_slab(const I32 (&sums)[4], const Epilogue& epilogue, std::byte* const* lines,
                                   Index offset, Index channel, Index count) {
  F32 in_order[4];
  SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) in_order[v] = to_float(sums[v]);
  deal_blocks(in_order);
  if constexpr (kLanes == 16) deal_blocks(in_order);
  constexpr int kVectors = 4 / kLines;
  TileRows rows;
  SLIPSTREAM_UNROLL for (int r = 0; r < kLines; ++r) rows.out[r] = lines[r] + offset;
  if (count == kVectors * kLanes) {
    F32 tile[kLines][kVectors];
    __builtin_memcpy(tile, in_order, sizeof tile);
    return finish(tile, epilogue, rows, channel);
  }
  for (Index first = 0; first < count; first += kLanes)
    finish_column<kLines>(in_order + first / kLanes, kVectors, epilogue, rows, channel + first, count - first);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
