#include "kernels/byte_row.h"

#include "kernels/isa/slab_sums.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

static_assert(kByteRowGroup == kVectorBytes);

// The bytes that are not 0, and where each was. Zeros at place 0 fill up the last quad.
struct Nonzeros {
  uint32_t* places;
  uint8_t* values;
  Index count = 0;
};

SLIPSTREAM_INLINE Nonzeros list_nonzeros(const ByteRowCall& call) {
  Nonzeros list = {reinterpret_cast<uint32_t*>(call.scratch),
                   reinterpret_cast<uint8_t*>(call.scratch) + 4 * (call.depth + 2 * kLanes)};
  const auto append = [&](I32 entries) SLIPSTREAM_INLINE_LAMBDA {
    store_raw(list.places + list.count, entries >> 8);
    store_ints(list.values + list.count, entries & 255);
  };
  for_each_vector(call.depth, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    const I32 values = greatest(load_ints(call.activations + i, rest...) - call.zero, I32{});
    const uint64_t wanted = zero_lanes(values) ^ 0xFFFF;
    append(keep_lanes((lane_numbers() + static_cast<int32_t>(i)) << 8 | values, wanted));
    list.count += __builtin_popcountll(wanted);
  });
  store_raw(list.places + list.count, I32{});
  store_raw(list.values + list.count, int32_t{0});
  return list;
}

// Quarters from the lower or upper halves, in turns.
template <int kHalf>
struct InterleaveQuarters {
  static constexpr int lane(int i) { return i / 4 % 2 * kLanes + kHalf * kLanes / 2 + i / 8 * 4 + i % 4; }
};

// Between the order of the columns and that in which interleaving leaves them, either way.
SLIPSTREAM_INLINE void transpose_quarters(I32* four) {
  SLIPSTREAM_UNROLL for (int round = 0; round < 2; ++round) {
    const I32 a = four[0], b = four[1], c = four[2], d = four[3];
    four[0] = shuffle<InterleaveQuarters<0>>(a, c);
    four[1] = shuffle<InterleaveQuarters<1>>(a, c);
    four[2] = shuffle<InterleaveQuarters<0>>(b, d);
    four[3] = shuffle<InterleaveQuarters<1>>(b, d);
  }
}

template <int kGroups>
SLIPSTREAM_INLINE void multiply_panel(const ByteRowCall& call, const Nonzeros& list, Index column) {
  constexpr int kVectors = 4 * kGroups;
  const int8_t* const panel = call.weights + column * call.depth;
  I32 sums[kVectors] = {};
  for (Index i = 0; i < list.count; i += 4) {
    const U8 values = as<U8>(splat(load_raw<int32_t>(list.values + i)));
    SLIPSTREAM_UNROLL for (int group = 0; group < kGroups; ++group) {
      U8 weights[4];
      SLIPSTREAM_UNROLL for (int k = 0; k < 4; ++k) weights[k] =
          load_raw<U8>(panel + (Index{list.places[i + k]} * kGroups + group) * kByteRowGroup);
      Quads quads;
      interleave(quads, weights[0], weights[1], weights[2], weights[3]);
      SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) sums[4 * group + v] =
          dot_quads(sums[4 * group + v], values, quads[v]);
    }
  }

  const EvenRows row = {{call.out, 0}, {const_cast<std::byte*>(call.residual), 0}};
  SLIPSTREAM_UNROLL for (int group = 0; group < kGroups; ++group, column += kByteRowGroup) {
    transpose_quarters(sums + 4 * group);
    F32 tile[1][4];
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) tile[0][v] =
        to_float(as<I32>(as<U32>(sums[4 * group + v]) + load_raw<U32>(call.initial + column + v * kLanes))) *
        call.scale;
    finish_row(tile, *call.epilogue, row, column, call.end_column);
  }
}

void multiply_byte_row(const ByteRowCall& call) {
  const Nonzeros list = list_nonzeros(call);
  Index column = call.first_column;
  for (; call.end_column - column > kByteRowGroup; column += kByteRowPanel) multiply_panel<2>(call, list, column);
  if (column < call.end_column) multiply_panel<1>(call, list, column);
}

}  // namespace

extern const ByteRowKernels byte_row_kernels = {.multiply = multiply_byte_row};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
