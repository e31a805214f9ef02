// Launches that other families need too.
#pragma once

#include "backends/opencl/epilogue.h"

namespace slipstream::opencl {

// Softmax or a normalisation of each row of (x - zero) x scale.
struct RowWork {
  RowFunction function;
  Operand x;
  Index rows, length;
  float zero = 0, scale = 1, epsilon = 0;
};
void add_row_function(Builder& builder, const RowWork& work, const Epilogue& epilogue);

// Reduces x, which is [rows, length, channels], along its middle axis. Bytes count as (x - zero) x scale, but
// POOLED_STEPS takes `zero` off its result instead.
struct ReductionWork {
  Reduction reduction;
  Operand x;
  Index rows, length, channels;
  float zero = 0, scale = 1, start = 0;
};
void add_reduction(Builder& builder, const ReductionWork& work, const Epilogue& epilogue);

}  // namespace slipstream::opencl
