// Functions of one to three arrays of floats. Truth values are 0 and 1.
#pragma once

#include <cstdint>

#include "base/index.h"
#include "kernels/multiplier.h"

namespace slipstream::kernels {

enum class Function : uint8_t {
#define SLIPSTREAM_FUNCTION(name, ...) name,
#include "kernels/functions.inc"
};

constexpr int kFixedSumBits = 20;

struct FunctionArguments {
  float alpha = 0;
  float beta = 0;
  float min = -__builtin_inff();
  float max = __builtin_inff();
  float step = 0;
  Multiplier multipliers[3] = {};
};

// `out` may be one of the operands.
using ElementwiseKernel = void (*)(const float* a, const float* b, const float* c, const FunctionArguments& arguments,
                                   Index count, float* out);

// A function of two operands, of which one has a single value for each row. Steps are between rows, in floats.
struct RowValuesCall {
  const float *rows, *values;
  Index row_step, value_step;
  bool value_is_first;
  Index count, columns;
  float* out;
  Index out_step;
};
using RowValuesKernel = void (*)(const RowValuesCall& call, const FunctionArguments& arguments);

struct ElementwiseKernels {
  ElementwiseKernel (*kernel_for)(Function function);
  // Null but for plain arithmetic, which takes no longer than writing a value out for a whole row does.
  RowValuesKernel (*row_values_kernel_for)(Function function);
};

}  // namespace slipstream::kernels
