// Functions of whole dense rows of floats. The result may replace the input.
#pragma once

#include "kernels/byte_arithmetic.h"

namespace slipstream::kernels {

// y = d / max(sqrt(sum of d^2 / divisor + epsilon), floor) x gain + bias, with d = x - mean if `centered`, else x.
struct RowNorm {
  bool centered;
  float divisor, epsilon, floor;
  const float* gain;  // These may be null.
  const float* bias;
};

// y = x (bias + alpha x the sum of x^2 over the columns within the radius)^-beta, for a positive base.
struct LocalResponse {
  static constexpr int kMostRadius = 64;
  int radius;
  float bias, alpha, beta;
};

// Bytes whose exponents span at most this need not be searched for their largest: no power or sum leaves a float's
// range.
constexpr float kMostByteSpan = 140;
// Their exponent is then 0 this far below the highest byte. So it lies between -80 and 61, which leaves room for the
// sum of any row.
constexpr int32_t kByteOriginDepth = 110;

// From bytes to bytes. Each step of the input adds `gain` to the exponent, and the multiplier makes steps of a share.
struct ByteSoftmax {
  Storage storage;
  float gain, multiplier;
  ByteResult result;
  Index columns;
  Index rows_at_once;  // Up to a vector's lanes. The scratch has as many rows of whole vectors, and four vectors more.
};

struct NormalizeKernels {
  void (*softmax)(const float* x, Index rows, Index columns, float beta, bool log, float* y);
  // Each step of the bytes adds `gain` to the exponent.
  void (*softmax_of_bytes)(const void* x, Storage storage, Index rows, Index columns, float gain, float* y);
  void (*softmax_to_bytes)(const ByteSoftmax& how, const void* x, Index rows, void* y, float* scratch);
  void (*normalize)(const RowNorm& norm, const float* x, Index rows, Index columns, float* y);
  // Not in place.
  void (*local_response)(const LocalResponse& norm, const float* x, Index rows, Index columns, float* y);
};

}  // namespace slipstream::kernels
