// Byte products on x86 without VNNI, which has no exact dot product of bytes. vpmaddubsw does a third more work per
// instruction than products of shorts, but saturates when a pair of products leaves 16 bits. That takes two large
// activations side by side, which real networks seldom have. So each tile's activations are looked over once, for all
// its columns, and the steps at risk are taken in two halves, which cannot saturate. Where activations are small, as
// most are, several steps are even added up in 16 bits before they are widened. The sums are exact for every input.
#include "kernels/isa/gemm_loops.h"

#ifdef SLIPSTREAM_HAS_BYTE_PAIRS

#include "kernels/isa/guard_notes.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// AVX2's full tile leaves so few registers that its two vectors are taken together.
template <int kVectors>
constexpr bool kIsCramped = kRegisters == 16 && kVectors == 2;

constexpr I16 kOnes = I16{} + 1;
constexpr U16 kHalves[2] = {U16{} + 0x00FF, U16{} + 0xFF00};

template <bool kSigned, int kRows, bool kWithRuns>
SLIPSTREAM_INLINE void look_over(const GemmCall& call, const auto& activations, int32_t* notes) {
  if (call.weight_zero != 0) return Lookout<kSigned, kRows, true, kWithRuns>(call, notes).look_over(activations);
  Lookout<kSigned, kRows, false, kWithRuns>(call, notes).look_over(activations);
}

}  // namespace

template <bool kSigned>
struct GuardedWeights {
  using Sum = I32;
  static constexpr WeightKind kKind = kSigned ? WeightKind::u8_guarded : WeightKind::i8_guarded;
  static constexpr bool kSignedActivations = kSigned;
  static constexpr Index kMostNotes =
      kRisks + kMostGuardedSteps + kLanes + kMostVectorsInRuns * kWordsPerVector<kSigned>;

  SLIPSTREAM_INLINE static Index notes_per_tile(const GemmCall& call) { return count_notes<kSigned>(call); }
  SLIPSTREAM_INLINE static bool has_only_plain_steps(const int32_t* notes) {
    return (notes[kHasRuns] | notes[kAnyRisk]) == 0;
  }

  template <int kRows>
  SLIPSTREAM_INLINE static void take_notes(const GemmCall& call, const auto& activations, int32_t* notes) {
    if constexpr (kRows == kTileRows) {
      if (seeks_runs<kSigned>(call)) return look_over<kSigned, kRows, true>(call, activations, notes);
    }
    look_over<kSigned, kRows, false>(call, activations, notes);
  }

  SLIPSTREAM_INLINE static I32 add(I32 sum, U8 a, U8 w) {
    I32 products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(products)
        : "v"(kSigned ? w : a), "v"(kSigned ? a : w), "v"(I16{} + 1));
    return sum;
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

namespace {

template <bool kSigned, int kRows, int kVectors>
SLIPSTREAM_INLINE void take_step(I32 (&sums)[kRows][kVectors], const std::byte* const (&a)[kRows], Index k,
                                 const auto& vector_of, U8 mask = ~U8{}) {
  using Weights = GuardedWeights<kSigned>;
  U8 w[kVectors];
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = vector_of(v);
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    const U8 quad = as<U8>(splat(load_raw<int32_t>(a[r] + k))) & mask;
    if constexpr (kIsCramped<kVectors>) {
      Weights::add_two(sums[r], quad, w[0], vector_of(1), kOnes);
    } else {
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          Weights::add(sums[r][v], quad, kRows == 1 ? vector_of(v) : w[v]);
    }
  }
}

template <bool kSigned, int kRows, int kVectors>
SLIPSTREAM_INLINE void take_guarded_step(I32 (&sums)[kRows][kVectors], const std::byte* const (&a)[kRows], Index k,
                                         TileWeights<kVectors>& weights, bool at_risk) {
  const auto whole = [&](int v) -> const U8& { return *reinterpret_cast<const U8*>(weights.vector(v, kVectorBytes)); };
  if (__builtin_expect(!at_risk, 1)) {
    take_step<kSigned>(sums, a, k, whole);
  } else {
    _Pragma("GCC unroll 1") for (const U16& mask : kHalves) {
      asm("" ::: "memory");  // Or operands would be kept for both halves, in registers that the sums need.
      if constexpr (kRows < kVectors) {
        take_step<kSigned>(sums, a, k, whole, as<U8>(mask));
      } else {
        U8 half[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) half[v] = whole(v) & as<U8>(mask);
        take_step<kSigned>(sums, a, k, [&](int v) -> const U8& { return half[v]; });
      }
    }
  }
  if constexpr (outruns_weights(kRows, kVectors)) weights.fetch_ahead(kVectorBytes);
  weights.advance(kVectorBytes);
}

// The products of a run are assembly, since compilers would reorder them and spill the sums.
template <bool kSigned>
SLIPSTREAM_INLINE I16 multiply_bytes(U8 quad, U8 w) {
  I16 products;
  asm volatile("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(kSigned ? w : quad), "v"(kSigned ? quad : w));
  return products;
}

SLIPSTREAM_INLINE I16 add_shorts(I16 sum, I16 x) {
  asm volatile("vpaddw %1, %0, %0" : "+v"(sum) : "v"(x));
  return sum;
}

// Both products come before either sum, and the second takes the register of `quad`.
template <bool kSigned>
SLIPSTREAM_INLINE void add_two_products(I16 (&shorts)[2], U8 quad, const U8 (&w)[2]) {
  I16 left = shorts[0], right = shorts[1], products;
#define SLIPSTREAM_ADD_PRODUCTS(products_of)                            \
  asm volatile(products_of "\n\tvpaddw %3, %0, %0\n\tvpaddw %2, %1, %1" \
               : "+v"(left), "+v"(right), "+&v"(quad), "=&v"(products)  \
               : "v"(w[0]), "v"(w[1]))
  if constexpr (kSigned) {
    SLIPSTREAM_ADD_PRODUCTS("vpmaddubsw %2, %4, %3\n\tvpmaddubsw %2, %5, %2");
  } else {
    SLIPSTREAM_ADD_PRODUCTS("vpmaddubsw %4, %2, %3\n\tvpmaddubsw %5, %2, %2");
  }
#undef SLIPSTREAM_ADD_PRODUCTS
  shorts[0] = left;
  shorts[1] = right;
}

SLIPSTREAM_INLINE void widen_into(I32& sum, I16 shorts) {
#define SLIPSTREAM_WIDEN "vpmaddwd %2, %1, %1\n\tvpaddd %0, %1, %1\n\tvmovaps %1, %0"
  if constexpr (kRegisters == 16) {
    asm volatile(SLIPSTREAM_WIDEN : "+m"(sum), "+v"(shorts) : "m"(kOnes));
  } else {
    asm volatile(SLIPSTREAM_WIDEN : "+m"(sum), "+v"(shorts) : "v"(kOnes));
  }
#undef SLIPSTREAM_WIDEN
}

// The run's shorts fill the registers, so `sums` stay in memory.
template <bool kSigned, int kSteps, int kVectors>
SLIPSTREAM_INLINE void add_run(I32 (*sums)[kTileRows][kVectors], const std::byte* const (&a)[kTileRows], Index k,
                               const std::byte* weights, const int32_t* first_sums) {
  asm volatile("" : "+r"(sums));  // Or the address of each sum would be worked out ahead, and spilled.
  I16 shorts[kTileRows][kVectors];
  SLIPSTREAM_UNROLL for (int step = 0; step < kSteps; ++step, weights += kVectors * kVectorBytes) {
    U8 w[kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load_raw<U8>(weights + v * kVectorBytes);
    if constexpr (outruns_weights(kTileRows, kVectors)) TileWeights<kVectors>{weights, 0}.fetch_ahead(kVectorBytes);
    SLIPSTREAM_UNROLL for (int r = 0; r < kTileRows; ++r) {
      const U8 quad = as<U8>(splat(load_raw<int32_t>(a[r] + k + 4 * step)));
      if (step == 0) {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          shorts[r][v] = multiply_bytes<kSigned>(quad, w[v]);
          if (kSigned) shorts[r][v] = add_shorts(shorts[r][v], as<I16>(splat(first_sums[r / 4 * kLanes + r % 4])));
        }
      } else if constexpr (kIsCramped<kVectors>) {
        add_two_products<kSigned>(shorts[r], quad, w);
      } else {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
          shorts[r][v] = add_shorts(shorts[r][v], multiply_bytes<kSigned>(quad, w[v]));
        }
      }
      if (step + 1 < kSteps) continue;
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) widen_into((*sums)[r][v], shorts[r][v]);
    }
  }
}

SLIPSTREAM_INLINE void for_each_group(const int32_t* notes, List list, auto body) {
  const int32_t* const end = notes + notes[kLists + 2 * list + 1];
  for (const int32_t* entry = notes + notes[kLists + 2 * list]; entry != end; entry += kGroupWords)
    body(load_raw<Group>(entry));
}

// Taking the groups kind by kind, not in their order, leaves few branches to be guessed.
template <bool kSigned, int kVectors>
[[gnu::noinline]] void add_by_runs(I32 (&total)[kTileRows][kVectors], const std::byte* const* rows,
                                   const std::byte* panel, const int32_t* notes) {
  leave_trail();
  constexpr int kRows = kTileRows;
  constexpr Index kStepBytes = Index{kVectors} * kVectorBytes;
  const std::byte* a[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = rows[r];
    asm("" : "+r"(a[r]));
  }
  for_each_group(notes, kLongRuns, [&](const Group& group) SLIPSTREAM_INLINE_LAMBDA {
    add_run<kSigned, 2 * kGroupSteps>(&total, a, group.offset, panel + group.depth * kStepBytes,
                                      notes + group.first_sums);
  });
  for_each_group(notes, kShortRuns, [&](const Group& group) SLIPSTREAM_INLINE_LAMBDA {
    add_run<kSigned, kGroupSteps>(&total, a, group.offset, panel + group.depth * kStepBytes, notes + group.first_sums);
  });
  if (notes[kLists + 2 * kOthers] == notes[kLists + 2 * kOthers + 1]) return;

  I32 sums[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE sums[r][v] = total[r][v];
  for_each_group(notes, kOthers, [&](const Group& group) SLIPSTREAM_INLINE_LAMBDA {
    TileWeights<kVectors> weights = {panel + group.depth * kStepBytes, 0};
    const int32_t* risk = notes + kRisks + group.depth;
    for (Index k = group.offset, end = k + 4 * group.steps; k != end; k += 4)
      take_guarded_step<kSigned>(sums, a, k, weights, *risk++ != 0);
  });
  SLIPSTREAM_EACH_IN_TILE total[r][v] = sums[r][v];
}

}  // namespace

template <bool kSigned, int kRows, int kVectors>
SLIPSTREAM_INLINE void accumulate(GuardedWeights<kSigned>, I32 (&sums)[kRows][kVectors], const GemmCall& call,
                                  const auto& rows, TileWeights<kVectors> weights) {
  const std::byte* a[kRows];
  hold_rows(a, rows);
  if constexpr (kRows == kTileRows && kVectors > 1) {
    if (rows.notes[kHasRuns] != 0) {
      I32 total[kRows][kVectors];
      const std::byte* listed[kRows];
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) listed[r] = a[r];
      SLIPSTREAM_EACH_IN_TILE total[r][v] = sums[r][v] + (kSigned ? rows.notes[kTaken + r] : 0);
      add_by_runs<kSigned>(total, listed, weights.first, rows.notes);
      SLIPSTREAM_EACH_IN_TILE sums[r][v] = total[r][v];
      return;
    }
  }
  if (rows.notes[kAnyRisk] == 0)
    return for_each_step(
        call, [&](Index k, int) SLIPSTREAM_INLINE_LAMBDA { take_guarded_step<kSigned>(sums, a, k, weights, false); });
  const int32_t* risk = rows.notes + kRisks;
  for_each_step(call, [&](Index k, int)
                          SLIPSTREAM_INLINE_LAMBDA { take_guarded_step<kSigned>(sums, a, k, weights, *risk++ != 0); });
}

Index spin_guarded(Index rounds) {
  static volatile int32_t unknown = 0;
  I32 sums[kTileRows][2];
  SLIPSTREAM_UNROLL for (auto& row : sums) row[0] = row[1] = splat(unknown);
  const U8 operand = as<U8>(splat(unknown));
  for (Index round = 0; round < rounds; ++round) {
    SLIPSTREAM_UNROLL for (auto& row : sums) {
      if constexpr (kIsCramped<2>) {
        GuardedWeights<false>::add_two(row, operand, operand, operand, kOnes);
      } else {
        SLIPSTREAM_UNROLL for (I32& sum : row) sum = GuardedWeights<false>::add(sum, operand, operand);
      }
    }
  }
  I32 all = {};
  SLIPSTREAM_UNROLL for (auto& row : sums) all |= row[0] | row[1];
  return rounds * kTileRows * 2 * kVectorBytes + sum_lanes(all);
}

void multiply_i8_guarded(const GemmCall& call) { multiply<GuardedWeights<false>>(call); }
void multiply_u8_guarded(const GemmCall& call) { multiply<GuardedWeights<true>>(call); }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA

#endif
