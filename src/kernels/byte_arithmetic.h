// Sums and products that make bytes in one pass. They give what decoding, the arithmetic and encoding would, but for
// the rounding of near ties. The result may replace an operand.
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
  enum Kind : uint8_t { sum, squared_sum, product };
  Encoding first, second;
  Kind kind;
  float multiplier;
  ByteResult result;
};

// (x - zero) x factor. With offsets, that is rounded within `inner`, multiplied by `gain`, and added to its offset.
struct Scaling {
  Storage storage;
  int32_t zero;
  Bounds inner;
  float gain;
  ByteResult result;
};

struct ByteArithmeticKernels {
  void (*combine)(const Combination& how, const void* first, const void* second, Index count, void* to);
  // `offsets` may be null. Both arrays are read in whole vectors.
  void (*scale)(const Scaling& how, const void* x, const float* factors, const float* offsets, Index count, void* to);
};

}  // namespace slipstream::kernels
