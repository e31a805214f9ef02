// The sums of AVX2's most common tiles, over evenly spaced rows, as one piece of assembly each.
//
// They need every register. Around an unrolled loop, compilers move the sums about and spill some, which costs a short
// product a tenth of its time. Here one pointer walks all rows, and nothing is moved.
#pragma once

#include "kernels/gemm.h"
#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// The pieces are assembler text. `\i` is the number of a step in its turn of the loop. Weights go to ymm12 and ymm13.
// clang-format off
#define SLIPSTREAM_AT_ROW_0(base) "4*\\i(%[" #base "])"
#define SLIPSTREAM_AT_ROW(base, index, scale) "4*\\i(%[" #base "],%[" #index "]," #scale ")"

// `product(address, sums...)` for six rows from `base` on.
#define SLIPSTREAM_SIX_ROWS(product, base, s0, s1, s2, s3, s4, s5) \
  product(SLIPSTREAM_AT_ROW_0(base), s0)                           \
  product(SLIPSTREAM_AT_ROW(base, step, 1), s1)                    \
  product(SLIPSTREAM_AT_ROW(base, step, 2), s2)                    \
  product(SLIPSTREAM_AT_ROW(base, three_steps, 1), s3)             \
  product(SLIPSTREAM_AT_ROW(base, step, 4), s4)                    \
  product(SLIPSTREAM_AT_ROW(base, five_steps, 1), s5)

#define SLIPSTREAM_TWO_FLOATS(address, row)               \
  "vbroadcastss " address ", %%ymm14\n"                   \
  "vfmadd231ps %%ymm12, %%ymm14, %[left" #row "]\n"       \
  "vfmadd231ps %%ymm13, %%ymm14, %[right" #row "]\n"

#define SLIPSTREAM_ONE_FLOAT(address, sum)                \
  "vbroadcastss " address ", %%ymm14\n"                   \
  "vfmadd231ps %%ymm12, %%ymm14, %[" #sum "]\n"

// Both products before either sum spread better over the ports.
#define SLIPSTREAM_TWO_PAIRS(address, row)                \
  "vpbroadcastd " address ", %%ymm14\n"                   \
  "vpmaddwd %%ymm12, %%ymm14, %%ymm15\n"                  \
  "vpmaddwd %%ymm13, %%ymm14, %%ymm14\n"                  \
  "vpaddd %%ymm15, %[left" #row "], %[left" #row "]\n"    \
  "vpaddd %%ymm14, %[right" #row "], %[right" #row "]\n"

#define SLIPSTREAM_WIDE_STEP(load, product)               \
  load " %c[bytes]*\\i(%[weights]), %%ymm12\n"            \
  load " %c[bytes]*\\i+%c[bytes]/2(%[weights]), %%ymm13\n" \
  SLIPSTREAM_SIX_ROWS(product, row, 0, 1, 2, 3, 4, 5)

#define SLIPSTREAM_TALL_STEP                                                                              \
  "vmovups %c[bytes]*\\i(%[weights]), %%ymm12\n"                                                          \
  SLIPSTREAM_SIX_ROWS(SLIPSTREAM_ONE_FLOAT, row, left0, left1, left2, left3, left4, left5)                \
  SLIPSTREAM_SIX_ROWS(SLIPSTREAM_ONE_FLOAT, lower, right0, right1, right2, right3, right4, right5)

#define SLIPSTREAM_START_ROW(row) "vmovaps %[left0], %[left" #row "]\n vmovaps %[right0], %[right" #row "]\n"

// Four steps in each turn while there are as many, and then one. `turn` is what each turn starts with.
#define SLIPSTREAM_SUM_TILE(turn, step_text)                                                                    \
  asm volatile(                                                                                                 \
      "vmovups (%[initial]), %[left0]\n vmovups %c[right](%[initial]), %[right0]\n"                             \
      SLIPSTREAM_START_ROW(1) SLIPSTREAM_START_ROW(2) SLIPSTREAM_START_ROW(3)                                   \
      SLIPSTREAM_START_ROW(4) SLIPSTREAM_START_ROW(5)                                                           \
      "1: mov (%[segment]), %[row]\n add %[first], %[row]\n"                                                    \
      "lea (,%[row],4), %[count]\n sub %[count], %[ahead]\n"                                                     \
      "mov %[steps], %[count]\n sub $4, %[count]\n jb 3f\n"                                                     \
      "2: prefetcht1 (%[ahead],%[row],4)\n" turn ".irp i,0,1,2,3\n" step_text ".endr\n"                                                          \
      "add $16, %[row]\n add $4*%c[bytes], %[weights]\n sub $4, %[count]\n jae 2b\n"                            \
      "3: add $4, %[count]\n jz 5f\n"                                                                           \
      "4: prefetcht1 (%[ahead],%[row],4)\n" turn ".irp i,0\n" step_text ".endr\n"                                                                \
      "add $4, %[row]\n add $%c[bytes], %[weights]\n dec %[count]\n jnz 4b\n"                                   \
      "5: lea (%[ahead],%[row],4), %[ahead]\n add $8, %[segment]\n cmp %[last_segment], %[segment]\n jne 1b"                                        \
      : [left0] "=&x"(left[0]), [left1] "=&x"(left[1]), [left2] "=&x"(left[2]), [left3] "=&x"(left[3]),         \
        [left4] "=&x"(left[4]), [left5] "=&x"(left[5]), [right0] "=&x"(right[0]), [right1] "=&x"(right[1]),     \
        [right2] "=&x"(right[2]), [right3] "=&x"(right[3]), [right4] "=&x"(right[4]), [right5] "=&x"(right[5]), \
        [row] "=&r"(row), [count] "=&r"(count), [lower] "=&r"(lower), [weights] "+&r"(weights),                 \
        [segment] "+&r"(segment), [ahead] "+&r"(ahead)                                                                             \
      : [initial] "r"(initial), [first] "rm"(first), [step] "r"(step), [three_steps] "r"(3 * step),             \
        [five_steps] "r"(5 * step), [steps] "m"(call.segment_steps),                                            \
        [last_segment] "rm"(call.segments + call.segment_count), [bytes] "i"(kStepBytes),                       \
        [right] "i"(kIsTall ? 0 : kVectorBytes)                                                                 \
      : "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")
// clang-format on

constexpr bool has_assembly(WeightKind kind, int rows, int vectors) {
  return (rows == 6 && vectors == 2 && kind <= WeightKind::i8_pairs) || (rows == 12 && kind == WeightKind::f32);
}

// The rows start at `first` and are `step` apart.
template <WeightKind kKind, class Sum, int kRows, int kVectors>
SLIPSTREAM_INLINE void sum_in_assembly(Sum (&sums)[kRows][kVectors], const GemmCall& call, const std::byte* first,
                                       Index step, Index column, const std::byte* ahead) {
  constexpr bool kIsTall = kVectors == 1, kIsNarrow = kKind == WeightKind::f16 || kKind == WeightKind::i8_pairs;
  constexpr int kStepBytes = kVectors * kVectorBytes / (kIsNarrow ? 2 : 1);
  static constexpr int32_t kZeros[2 * kLanes] = {};
  const int32_t* initial = call.initial != nullptr ? static_cast<const int32_t*>(call.initial) + column : kZeros;
  const std::byte *weights = call.weights + column * call.column_bytes, *row = nullptr, *lower = nullptr;
  const Index* segment = call.segments;
  if (ahead == nullptr) ahead = weights;
  Index count = 0;
  Sum left[6], right[6];
  if constexpr (kIsTall) {
    SLIPSTREAM_SUM_TILE("lea (%[row],%[three_steps],2), %[lower]\n", SLIPSTREAM_TALL_STEP);
  } else if constexpr (kKind == WeightKind::f32) {
    SLIPSTREAM_SUM_TILE("", SLIPSTREAM_WIDE_STEP("vmovups", SLIPSTREAM_TWO_FLOATS));
  } else if constexpr (kKind == WeightKind::f16) {
    SLIPSTREAM_SUM_TILE("", SLIPSTREAM_WIDE_STEP("vcvtph2ps", SLIPSTREAM_TWO_FLOATS));
  } else if constexpr (kKind == WeightKind::i16_pairs) {
    SLIPSTREAM_SUM_TILE("", SLIPSTREAM_WIDE_STEP("vmovdqu", SLIPSTREAM_TWO_PAIRS));
  } else {
    SLIPSTREAM_SUM_TILE("", SLIPSTREAM_WIDE_STEP("vpmovsxbw", SLIPSTREAM_TWO_PAIRS));
  }
  SLIPSTREAM_UNROLL for (int r = 0; r < 6; ++r) {
    sums[r][0] = left[r];
    sums[kIsTall ? 6 + r : r][kVectors - 1] = right[r];
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
