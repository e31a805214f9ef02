#pragma once

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

extern const Family kConvolutionFamily;
extern const Family kMatMulFamily;
extern const Family kElementwiseFamily;

}  // namespace slipstream::cpu
