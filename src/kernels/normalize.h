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

struct NormalizeKernels {
  void (*softmax)(const float* x, Index rows, Index columns, float beta, bool log, float* y);
  void (*normalize)(const RowNorm& norm, const float* x, Index rows, Index columns, float* y);
};

}  // namespace slipstream::kernels
