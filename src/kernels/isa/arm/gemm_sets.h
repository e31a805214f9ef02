// The GEMMs that each Arm instruction set compiles. A later set borrows those that it would not improve.
#pragma once

#include "kernels/gemm.h"

namespace slipstream::kernels {

namespace neon {
void multiply_floats(const GemmCall& call);
void multiply_halves(const GemmCall& call);
void multiply_byte_floats(const GemmCall& call);
void multiply_short_pairs(const GemmCall& call);
void multiply_signed_pairs(const GemmCall& call);
void multiply_unsigned_pairs(const GemmCall& call);
void multiply_nibbles(const GemmCall& call);
Index spin(WeightKind kind, Index rounds);
}  // namespace neon

namespace neondot {
void multiply_nibbles(const GemmCall& call);
}  // namespace neondot

}  // namespace slipstream::kernels
