// Functions of one to three arrays of floats. Truth values are 0 and 1.
#pragma once

#include <cstdint>

#include "base/index.h"
#include "kernels/multiplier.h"

namespace slipstream::kernels {

enum class Function : uint8_t {
  // Of a.
  clamp,
  abs,
  neg,
  sign,
  square,
  sqrt,
  rsqrt,
  exp,
  log,
  sin,
  cos,
  floor,
  ceil,
  round,
  logistic,
  silu,
  tanh,
  elu,
  gelu,
  gelu_tanh,
  hard_swish,
  logical_not,
  is_nonzero,
  leaky_relu,  // With slope `alpha`.
  requantize,  // Rounds a x alpha to a whole number within the bounds, and multiplies that by beta.
  // Of a and b. The first four keep their result within the bounds, as `clamp` does.
  add,
  sub,
  mul,
  div,
  min,
  max,
  squared_difference,
  prelu,
  pow,
  equal,
  not_equal,
  less,
  less_equal,
  // a ? b : c
  select,
  // LiteRT's 8-bit arithmetic, bit for bit, on the whole numbers a x alpha and b x beta. The first multiplier gives the
  // result's steps, which are kept within the bounds and multiplied by `step`.
  fixed_rescale,
  fixed_mul,
  fixed_add,  // The other multipliers take the operands, times 2^kFixedSumBits, to one scale.
  fixed_sub,
  fixed_hard_swish,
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

struct ElementwiseKernels {
  ElementwiseKernel (*kernel_for)(Function function);
};

}  // namespace slipstream::kernels
