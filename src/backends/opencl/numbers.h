// How tensors' numbers are stored on the device, and the constants of 8-bit arithmetic.
#pragma once

#include "backends/opencl/launch.h"
#include "base/buffer.h"

namespace slipstream::opencl {

inline Index width_of(Storage storage) { return storage == F32 ? 4 : storage == F16 ? 2 : 1; }

// As the host has it, with int4 widened. Throws for a type that no kernel reads.
Storage storage_of(DType type);

// 1 and 0 for a tensor that is not quantised.
float scale_of(const Tensor& tensor);
int32_t zero_of(const Tensor& tensor);

// What the tensor can hold under an activation: real numbers, or steps from the zero point if it is quantised.
ops::Clamp bounds_of(const Tensor& tensor, ops::Clamp activation = {});

// A constant's elements: the real numbers for a float storage, else the stored ones. They lie in the constant itself
// or in `spare`.
const void* elements_as(const Tensor& constant, Storage storage, Buffer& spare);

// mantissa x 2^(exponent - 31)
struct Multiplier {
  int32_t mantissa = 0, exponent = 0;
};
Multiplier multiplier_of(double factor);

}  // namespace slipstream::opencl
