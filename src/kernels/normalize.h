// Functions of whole dense rows of floats. The result may replace the input.
#pragma once

#include "kernels/storage.h"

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

struct NormalizeKernels {
  void (*softmax)(const float* x, Index rows, Index columns, float beta, bool log, float* y);
  // Each step of the bytes adds `gain` to the exponent.
  void (*softmax_of_bytes)(const void* x, Storage storage, Index rows, Index columns, float gain, float* y);
  void (*normalize)(const RowNorm& norm, const float* x, Index rows, Index columns, float* y);
  // Not in place.
  void (*local_response)(const LocalResponse& norm, const float* x, Index rows, Index columns, float* y);
};

}  // namespace slipstream::kernels
