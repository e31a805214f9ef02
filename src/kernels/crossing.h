// Crossed products give a third of a float product's multiplications to the adders, by Winograd's inner product:
//
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The last two terms, the crosses, are summed once for each row and for each column. That pays on cores whose adders
// work beside their multipliers.
//
// Adding x to w would lose the smaller of them, so both are first scaled to a like size, by powers of two: each column,
// each depth and each row by its own. Signs alternate too, so that the crosses of positive numbers do not pile up. A
// result then errs in proportion to all of its row, which is fair only where every input counts for every output.
#pragma once

#include "kernels/gemm.h"

namespace slipstream::kernels {

// Of each so many steps, the first four are two pairs. Those after the last whole group are plain.
constexpr int kCrossedSteps = 6;
// Staged rows reach 2 to this power or the next. Weights are somewhat smaller, and as halves keep clear of both ends.
constexpr int kCrossedExponent = 4;
constexpr Index kMostCrossedDepth = 8192;  // Or balanced halves could overflow.

[[gnu::always_inline]] constexpr Index steps_in_groups(Index depth) { return depth - depth % kCrossedSteps; }
[[gnu::always_inline]] constexpr bool starts_crossed_pair(Index step, Index depth) {
  return step < steps_in_groups(depth) && (step % kCrossedSteps == 0 || step % kCrossedSteps == 2);
}

[[gnu::always_inline]] constexpr Index staged_row_bytes(Index depth) { return 4 * round_up(depth, 16) + 64; }

// What balancing leaves to be known. Each array is followed by kColumnSlack zeros.
struct Balance {
  float* factors;  // What each depth's activations are multiplied by.
  float* column_scales;
  float* column_crosses;
  float* spare;  // One for each depth.
};

struct CrossingKernels {
  // Scales packed f32 or f16 weights in place. If they are not finite, or too many are next to nothing beside the
  // others, it returns false and leaves them as they were.
  bool (*balance)(WeightKind kind, std::byte* weights, Index columns, Index depth, const Balance& balance);
  // Copies the call's activations to rows of one segment, `step` bytes apart and staged_row_bytes long.
  void (*stage)(const GemmCall& call, const float* factors, std::byte* to, Index step);
  // Staged rows times balanced weights, with `column_scales`, and the crosses as `column_sums`. A call takes a slice of
  // the depth, which starts on a group of steps. All slices but the last store raw sums, for the next to start from.
  ByKind<void (*)(const GemmCall& call)> multiply;
};

// Shorts need no scaling, and their sums are exact modulo 2^32, if any activation plus any weight fits a short. The
// calls have i16_pairs weights, evenly spaced rows of one segment that are read in whole vectors, and raw sums.
struct ShortCrossingKernels {
  void (*cross_rows)(const GemmCall& call, int32_t* minus_crosses);
  void (*cross_columns)(const GemmCall& call, int32_t* minus_crosses);  // Writes whole vectors.
  // Those of the columns are `initial`.
  void (*multiply)(const GemmCall& call, const int32_t* minus_row_crosses);
};

}  // namespace slipstream::kernels
