// The sums of AVX2's most common tiles, over evenly spaced rows, as one piece of assembly each.
//
// They need every register. Around an unrolled loop, compilers move the sums about and spill some, which costs a short
// product a tenth of its time. Here one pointer walks all rows, and nothing is moved.
#pragma once

#include "kernels/gemm.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

inline constexpr I16 kShortOnes = I16{} + 1;

// The pieces are assembler text, in which `\i` is the number of a step in its turn of the loop. Weights go to ymm12 and
// ymm13, a row's activations to ymm14, and products to ymm15.
// clang-format off
#define SLIPSTREAM_AT(base, index, scale) "4*\\i(%[" #base "],%[" #index "]," #scale ")"
#define SLIPSTREAM_FIRST_WEIGHTS "%c[bytes]*\\i(%[weights])"
#define SLIPSTREAM_SECOND_WEIGHTS "%c[bytes]*\\i+%c[bytes]/2(%[weights])"

#define SLIPSTREAM_SIX_ROWS(product, base, s0, s1, s2, s3, s4, s5)         \
  "vbroadcastss 4*\\i(%[" #base "]), %%ymm14\n" product(s0)                \
  "vbroadcastss " SLIPSTREAM_AT(base, step, 1) ", %%ymm14\n" product(s1)   \
  "vbroadcastss " SLIPSTREAM_AT(base, step, 2) ", %%ymm14\n" product(s2)   \
  "vbroadcastss " SLIPSTREAM_AT(base, step3, 1) ", %%ymm14\n" product(s3)  \
  "vbroadcastss " SLIPSTREAM_AT(base, step, 4) ", %%ymm14\n" product(s4)   \
  "vbroadcastss " SLIPSTREAM_AT(base, step5, 1) ", %%ymm14\n" product(s5)

#define SLIPSTREAM_ONE_FLOAT(sum) "vfmadd231ps %%ymm12, %%ymm14, %[" #sum "]\n"
#define SLIPSTREAM_ONE_PAIR(sum) "vpmaddwd %%ymm12, %%ymm14, %%ymm14\n vpaddd %%ymm14, %[" #sum "], %[" #sum "]\n"

#define SLIPSTREAM_TWO_FLOATS(row) \
  "vfmadd231ps %%ymm12, %%ymm14, %[left" #row "]\n vfmadd231ps %%ymm13, %%ymm14, %[right" #row "]\n"

// Both products before either sum spread better over the ports.
#define SLIPSTREAM_ADD_BOTH(row) \
  "vpaddd %%ymm15, %[left" #row "], %[left" #row "]\n vpaddd %%ymm14, %[right" #row "], %[right" #row "]\n"
#define SLIPSTREAM_TWO_PAIRS(row) \
  "vpmaddwd %%ymm12, %%ymm14, %%ymm15\n vpmaddwd %%ymm13, %%ymm14, %%ymm14\n" SLIPSTREAM_ADD_BOTH(row)

// Bytes also need a vector of ones, and only a signed operand can come from memory.
#define SLIPSTREAM_TWO_UNSIGNED_QUADS(row)                                                              \
  "vpmaddubsw %%ymm12, %%ymm14, %%ymm15\n vpmaddubsw " SLIPSTREAM_SECOND_WEIGHTS ", %%ymm14, %%ymm14\n" \
  "vpmaddwd %%ymm13, %%ymm15, %%ymm15\n vpmaddwd %%ymm13, %%ymm14, %%ymm14\n" SLIPSTREAM_ADD_BOTH(row)
#define SLIPSTREAM_TWO_SIGNED_QUADS(row)                                         \
  "vpmaddubsw %%ymm14, %%ymm12, %%ymm15\n vpmaddubsw %%ymm14, %%ymm13, %%ymm14\n" \
  "vpmaddwd %[ones], %%ymm15, %%ymm15\n vpmaddwd %[ones], %%ymm14, %%ymm14\n" SLIPSTREAM_ADD_BOTH(row)

#define SLIPSTREAM_START_ROW(row) "vmovaps %[left0], %[left" #row "]\n vmovaps %[right0], %[right" #row "]\n"

// Four steps in each turn while there are as many, and then one. A turn also asks for a line of the memory `ahead`,
// whose address advances with the row's.
#define SLIPSTREAM_SUM_TILE(start, turn, step_text)                                                             \
  asm volatile(                                                                                                 \
      "vmovups (%[initial]), %[left0]\n" start                                                                  \
      SLIPSTREAM_START_ROW(1) SLIPSTREAM_START_ROW(2) SLIPSTREAM_START_ROW(3)                                   \
      SLIPSTREAM_START_ROW(4) SLIPSTREAM_START_ROW(5)                                                           \
      "1: mov (%[segment]), %[row]\n add %[first], %[row]\n"                                                    \
      "lea (,%[row],4), %[count]\n sub %[count], %[ahead]\n"                                                    \
      "mov %[steps], %[count]\n sub $4, %[count]\n jb 3f\n"                                                     \
      "2: prefetcht1 (%[ahead],%[row],4)\n" turn ".irp i,0,1,2,3\n" step_text ".endr\n"                         \
      "add $16, %[row]\n add $4*%c[bytes], %[weights]\n sub $4, %[count]\n jae 2b\n"                            \
      "3: add $4, %[count]\n jz 5f\n"                                                                           \
      "4: prefetcht1 (%[ahead],%[row],4)\n" turn ".irp i,0\n" step_text ".endr\n"                               \
      "add $4, %[row]\n add $%c[bytes], %[weights]\n dec %[count]\n jnz 4b\n"                                   \
      "5: lea (%[ahead],%[row],4), %[ahead]\n add $8, %[segment]\n cmp %[last_segment], %[segment]\n jne 1b"    \
      : [left0] "=&x"(left[0]), [left1] "=&x"(left[1]), [left2] "=&x"(left[2]), [left3] "=&x"(left[3]),         \
        [left4] "=&x"(left[4]), [left5] "=&x"(left[5]), [right0] "=&x"(right[0]), [right1] "=&x"(right[1]),     \
        [right2] "=&x"(right[2]), [right3] "=&x"(right[3]), [right4] "=&x"(right[4]), [right5] "=&x"(right[5]), \
        [row] "=&r"(row), [count] "=&r"(count), [weights] "+&r"(weights), [segment] "+&r"(segment),             \
        [ahead] "+&r"(ahead), [initial] "+&r"(initial)                                                          \
      : [first] "rm"(first), [step] "r"(step), [step3] "r"(3 * step), [step5] "r"(5 * step),                    \
        [steps] "m"(call.segment_steps), [last_segment] "rm"(call.segments + call.segment_count),               \
        [bytes] "i"(kStepBytes), [ones] "m"(kShortOnes)                                                         \
      : "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")

// Six rows of two vectors. `second` fills ymm13 at each step, or `start` does so once.
#define SLIPSTREAM_SUM_WIDE_TILE(start, load, second, product)         \
  SLIPSTREAM_SUM_TILE("vmovups 32(%[initial]), %[right0]\n" start, "", \
      load " " SLIPSTREAM_FIRST_WEIGHTS ", %%ymm12\n" second SLIPSTREAM_SIX_ROWS(product, row, 0, 1, 2, 3, 4, 5))
#define SLIPSTREAM_SUM_PLAIN_TILE(load, product) \
  SLIPSTREAM_SUM_WIDE_TILE("", load, load " " SLIPSTREAM_SECOND_WEIGHTS ", %%ymm13\n", product)

// Twelve rows of one vector. Once the sums have started, the register `initial` walks the lower six.
#define SLIPSTREAM_SUM_TALL_TILE(product)                                                         \
  SLIPSTREAM_SUM_TILE("vmovaps %[left0], %[right0]\n", "lea (%[row],%[step3],2), %[initial]\n",   \
      "vmovups " SLIPSTREAM_FIRST_WEIGHTS ", %%ymm12\n"                                           \
      SLIPSTREAM_SIX_ROWS(product, row, left0, left1, left2, left3, left4, left5)                 \
      SLIPSTREAM_SIX_ROWS(product, initial, right0, right1, right2, right3, right4, right5))
// clang-format on

// With VNNI, integers have instructions of their own.
consteval bool has_assembly(WeightKind kind, int rows, int vectors) {
  using enum WeightKind;
  if (kind == i8_floats) return false;  // Many rows get theirs widened first.
  if (kHasByteDot && kind > f16) return false;
  if (rows == 12 && vectors == 1) return kind == f32 || kind == i16_pairs;
  return rows == 6 && vectors == 2 && kind != u8_pairs;
}

// The rows start at `first` and are `step` apart. Guarded kinds must have no step at risk.
template <WeightKind kKind, class Sum, int kRows, int kVectors>
SLIPSTREAM_INLINE void sum_in_assembly(Sum (&sums)[kRows][kVectors], const GemmCall& call, const std::byte* first,
                                       Index step, Index column, const std::byte* ahead) {
  using enum WeightKind;
  constexpr bool kIsTall = kVectors == 1;
  constexpr int kStepBytes = kVectors * kVectorBytes / (kKind == f16 || kKind == i8_pairs ? 2 : 1);
  static constexpr int32_t kZeros[2 * kLanes] = {};
  const int32_t* initial = call.initial != nullptr ? static_cast<const int32_t*>(call.initial) + column : kZeros;
  const std::byte *weights = call.weights + column * call.column_bytes, *row = nullptr;
  const Index* segment = call.segments;
  if (ahead == nullptr) ahead = weights;
  Index count = 0;
  Sum left[6], right[6];
  if constexpr (kIsTall && kKind == f32) {
    SLIPSTREAM_SUM_TALL_TILE(SLIPSTREAM_ONE_FLOAT);
  } else if constexpr (kIsTall) {
    SLIPSTREAM_SUM_TALL_TILE(SLIPSTREAM_ONE_PAIR);
  } else if constexpr (kKind == f32) {
    SLIPSTREAM_SUM_PLAIN_TILE("vmovups", SLIPSTREAM_TWO_FLOATS);
  } else if constexpr (kKind == f16) {
    SLIPSTREAM_SUM_PLAIN_TILE("vcvtph2ps", SLIPSTREAM_TWO_FLOATS);
  } else if constexpr (kKind == i16_pairs) {
    SLIPSTREAM_SUM_PLAIN_TILE("vmovdqu", SLIPSTREAM_TWO_PAIRS);
  } else if constexpr (kKind == i8_pairs) {
    SLIPSTREAM_SUM_PLAIN_TILE("vpmovsxbw", SLIPSTREAM_TWO_PAIRS);
  } else if constexpr (kKind == u8_guarded) {
    SLIPSTREAM_SUM_PLAIN_TILE("vmovdqu", SLIPSTREAM_TWO_SIGNED_QUADS);
  } else {
    static_assert(kKind == i8_guarded);
    SLIPSTREAM_SUM_WIDE_TILE("vmovdqa %[ones], %%ymm13\n", "vmovdqu", "", SLIPSTREAM_TWO_UNSIGNED_QUADS);
  }
  SLIPSTREAM_UNROLL for (int r = 0; r < 6; ++r) {
    sums[r][0] = left[r];
    sums[kIsTall ? 6 + r : r][kVectors - 1] = right[r];
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
