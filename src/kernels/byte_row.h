// One row of bytes times weights, leaving out the bytes that are 0. A single row takes as long as its weights take to
// arrive, and after a rectifier about half of them need not.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// Weights lie in panels of [depth][column]. The last is only as many groups wide as it needs.
constexpr Index kByteRowGroup = 64, kByteRowPanel = 2 * kByteRowGroup;

constexpr Index byte_row_scratch_bytes(Index depth) { return 5 * (depth + 32); }

struct ByteRowCall {
  const uint8_t* activations;
  Index depth;
  int32_t zero;  // No activation is below it.
  float scale;   // Of the row.
  const int8_t* weights;
  Index first_column, end_column;  // The first starts a panel.
  const int32_t* initial;          // Up to the end of a group.
  std::byte* out;
  const std::byte* residual;
  const Epilogue* epilogue;
  std::byte* scratch;
};

struct ByteRowKernels {
  void (*multiply)(const ByteRowCall& call);
};

}  // namespace slipstream::kernels
