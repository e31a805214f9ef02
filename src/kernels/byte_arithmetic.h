// Sums and products that make bytes in one pass. They round just as decoding, the arithmetic and encoding do, or ties
// would depend on what is fused. The result may replace an operand.
#pragma once

#include "kernels/convert.h"

namespace slipstream::kernels {

// Steps are rounded to nearest, kept within the bounds and added to `zero`.
struct ByteResult {
  Bounds bounds;
  int32_t zero;
  Storage storage;
};

// The second holds bytes, and the first bytes or floats. The multiplier makes steps of a real result.
struct Combination {
  enum Kind : uint8_t { sum, squared_sum, product, prelu };  // The last is only for stages.
  Encoding first, second;
  Kind kind;
  float multiplier;
  ByteResult result;
};

// Combines steps, times `scale`, with real operands. The multiplier makes steps again, which are rounded within bounds.
struct Stage {
  Combination::Kind kind;
  float scale, multiplier;
  Bounds bounds;
  const float* operands;  // Read in fours of vectors.
};

// Bytes, less their zero, pass through the stages in registers. The last stage's bounds are the result's.
struct Pipeline {
  static constexpr int kMostStages = 6;
  Storage storage;
  int32_t zero;
  ByteResult result;
  int count;
  Stage stages[kMostStages];
};

struct ByteArithmeticKernels {
  void (*combine)(const Combination& how, const void* first, const void* second, Index count, void* to);
  void (*pass_through)(const Pipeline& how, const void* x, Index count, void* to);
  // The greater or the lesser of each two bytes.
  void (*pick)(bool wants_greater, Storage storage, const void* first, const void* second, Index count, void* to);
};

}  // namespace slipstream::kernels
