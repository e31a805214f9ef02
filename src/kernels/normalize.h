// Functions of whole dense rows of floats. The result may replace the input.
#pragma once

#include "base/index.h"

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

struct NormalizeKernels {
  void (*softmax)(const float* x, Index rows, Index columns, float beta, bool log, float* y);
  void (*normalize)(const RowNorm& norm, const float* x, Index rows, Index columns, float* y);
  // Not in place.
  void (*local_response)(const LocalResponse& norm, const float* x, Index rows, Index columns, float* y);
};

}  // namespace slipstream::kernels
