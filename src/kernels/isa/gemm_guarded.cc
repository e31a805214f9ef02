// Byte products on AVX2, which has no exact dot product of bytes. vpmaddubsw does a third more work per instruction
// than products of shorts, but saturates when a pair of products leaves 16 bits. That takes two large activations side
// by side, which real networks seldom have. So each tile's activations are looked over once, for all its columns, and
// the steps at risk are taken in two halves, which cannot saturate. The sums are exact for every input.
#ifdef SLIPSTREAM_ISA_AVX2

#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// After a tile's terms, its notes say whether any step is at risk, and then which.
constexpr int kAnyRisk = kTileRows, kRisks = kLanes;

constexpr I16 kOnes = I16{} + 1;
constexpr U16 kHalves[2] = {U16{} + 0x00FF, U16{} + 0xFF00};

SLIPSTREAM_INLINE I16 add_byte_pairs(U8 positive, U8 with_sign) {
  return as<I16>(_mm256_maddubs_epi16(as<__m256i>(positive), as<__m256i>(with_sign)));
}

SLIPSTREAM_INLINE I32 add_neighbours(I32 a, I32 b) {
  return as<I32>(_mm256_hadd_epi32(as<__m256i>(a), as<__m256i>(b)));
}

// The sum of each row's lanes, in the first lanes.
SLIPSTREAM_INLINE I32 total_each(const I32 (&rows)[kTileRows]) {
  const I32 four = add_neighbours(add_neighbours(rows[0], rows[1]), add_neighbours(rows[2], rows[3]));
  const I32 halves = add_neighbours(rows[4], rows[5]), two = add_neighbours(halves, halves);
  return __builtin_shufflevector(four, two, 0, 1, 2, 3, 8, 9, 10, 11) +
         __builtin_shufflevector(four, two, 4, 5, 6, 7, 12, 13, 14, 15);
}

// Unsigned activations are tried on the extreme weights. Signed ones meet weights of at most 255, so a pair is safe up
// to a sum of 128. One whose signs differ is always safe, and its sum is always within that.
template <bool kSigned, int kRows, bool kWithTerms>
SLIPSTREAM_INLINE void look_over(const GemmCall& call, const auto& activations, int32_t* notes) {
  const U8 ones = U8{} + 1;
  const Index steps = call.segment_steps;
  I32 totals[kTileRows] = {}, any = {};
  int32_t* risks = notes + kRisks;
  for (Index segment = 0; segment < call.segment_count; ++segment, risks += steps) {
    const auto rows = offset_by(activations, call.segments[segment]);
    for_each_vector(steps, [&](Index step, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      const U8 extremes = kSigned ? U8{} : load_raw<U8>(call.extremes + 4 * (segment * steps + step));
      I16 worst = {};
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        const U8 bytes = as<U8>(load_ints(reinterpret_cast<const int32_t*>(rows[r]) + step, rest...));
        const I16 pairs = kSigned ? add_byte_pairs(ones, bytes) : add_byte_pairs(bytes, ones);
        const I16 size = kSigned ? as<I16>(_mm256_abs_epi16(as<__m256i>(pairs))) : add_byte_pairs(bytes, extremes);
        worst = r == 0 ? size : (kSigned ? greatest(worst, size) : least(worst, size));
        if constexpr (kWithTerms) totals[r] = dot_pairs(totals[r], pairs, I16{} + 1);
      }
      const I32 risk = as<I32>(kSigned ? worst > 128 : worst == int16_t{INT16_MIN});
      store_raw(risks + step, risk);
      any |= risk;
    });
  }
  if constexpr (kWithTerms) store_raw(notes, total_each(totals) * call.weight_zero);
  notes[kAnyRisk] = _mm256_movemask_epi8(as<__m256i>(any));
}

}  // namespace

template <bool kSigned>
struct GuardedWeights {
  using Sum = I32;
  static constexpr bool kSignedActivations = kSigned;
  static constexpr Index kMostNotes = kRisks + kMostGuardedSteps + kLanes;

  SLIPSTREAM_INLINE static Index notes_per_tile(const GemmCall& call) {
    return kRisks + round_up(call.segment_count * call.segment_steps, kLanes);
  }

  template <int kRows>
  SLIPSTREAM_INLINE static void take_notes(const GemmCall& call, const auto& activations, int32_t* notes) {
    if (call.weight_zero != 0) return look_over<kSigned, kRows, true>(call, activations, notes);
    look_over<kSigned, kRows, false>(call, activations, notes);
  }

  SLIPSTREAM_INLINE static I32 add(I32 sum, U8 a, U8 w) {
    return dot_pairs(sum, kSigned ? add_byte_pairs(w, a) : add_byte_pairs(a, w), I16{} + 1);
  }

  // A full tile leaves three registers beside its sums and a broadcast, so one operand is read from memory. Only a
  // signed one can be.
  SLIPSTREAM_INLINE static void add_two(I32 (&sums)[2], U8 a, U8 first, const U8& second, const I16& ones) {
    I32 left = sums[0], right = sums[1], products;
#define SLIPSTREAM_WIDEN_AND_ADD "vpmaddwd %6, %3, %3\n\tvpmaddwd %6, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
    if constexpr (kSigned) {
      asm("vpmaddubsw %2, %4, %3\n\tvpmaddubsw %2, %5, %2\n\t" SLIPSTREAM_WIDEN_AND_ADD
          : "+x"(left), "+x"(right), "+&x"(a), "=&x"(products)
          : "x"(first), "x"(second), "m"(ones));
    } else {
      asm("vpmaddubsw %4, %2, %3\n\tvpmaddubsw %5, %2, %2\n\t" SLIPSTREAM_WIDEN_AND_ADD
          : "+x"(left), "+x"(right), "+&x"(a), "=&x"(products)
          : "x"(first), "m"(second), "x"(ones));
    }
#undef SLIPSTREAM_WIDEN_AND_ADD
    sums[0] = left;
    sums[1] = right;
  }
};

template <bool kSigned, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(GuardedWeights<kSigned>, I32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights) {
  using Weights = GuardedWeights<kSigned>;
  const std::byte* a[kRows];
  hold_rows(a, rows);

  const auto take_step = [&](Index k, const auto& vector_of, U8 mask = ~U8{}) SLIPSTREAM_INLINE_LAMBDA {
    const U8 first = vector_of(0);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const U8 quad = as<U8>(splat(load_raw<int32_t>(a[r] + k))) & mask;
      if constexpr (kVectors == 2) {
        Weights::add_two(sums[r], quad, first, vector_of(1), kOnes);
      } else {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Weights::add(sums[r][v], quad, vector_of(v));
      }
    }
  };
  const auto whole = [&](int v) -> const U8& { return *reinterpret_cast<const U8*>(weights.vector(v, kVectorBytes)); };

  if (rows.notes[kAnyRisk] == 0) {
    return for_each_step(call, [&](Index k) SLIPSTREAM_INLINE_LAMBDA {
      take_step(k, whole);
      weights.advance(kVectorBytes);
    });
  }
  const int32_t* risk = rows.notes + kRisks;
  for_each_step(call, [&](Index k) SLIPSTREAM_INLINE_LAMBDA {
    if (__builtin_expect(*risk++ == 0, 1)) {
      take_step(k, whole);
    } else {
      _Pragma("GCC unroll 1") for (const U16& mask : kHalves) {
        asm("" ::: "memory");  // Or operands would be kept for both halves, in registers that the sums need.
        if constexpr (kRows < kVectors) {
          take_step(k, whole, as<U8>(mask));
        } else {
          U8 half[kVectors];
          SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) half[v] = whole(v) & as<U8>(mask);
          take_step(k, [&](int v) -> const U8& { return half[v]; });
        }
      }
    }
    weights.advance(kVectorBytes);
  });
}

Index spin_guarded(Index rounds) {
  static volatile int32_t unknown = 0;
  I32 sums[kTileRows][2];
  SLIPSTREAM_UNROLL for (auto& row : sums) row[0] = row[1] = splat(unknown);
  const U8 operand = as<U8>(splat(unknown));
  for (Index round = 0; round < rounds; ++round) {
    SLIPSTREAM_UNROLL for (auto& row : sums) GuardedWeights<false>::add_two(row, operand, operand, operand, kOnes);
  }
  I32 all = {};
  SLIPSTREAM_UNROLL for (auto& row : sums) all |= row[0] | row[1];
  return rounds * kTileRows * 2 * kVectorBytes + sum_lanes(all);
}

void multiply_i8_guarded(const GemmCall& call) { multiply<GuardedWeights<false>>(call); }
void multiply_u8_guarded(const GemmCall& call) { multiply<GuardedWeights<true>>(call); }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA

#endif
