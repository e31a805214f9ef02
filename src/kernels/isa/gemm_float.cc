// The GEMMs of floats, which the sets with byte dot products borrow.
#include "kernels/isa/gemm_groups.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

void multiply_floats(const GemmCall& call) { multiply<FloatWeights>(call); }
void multiply_halves(const GemmCall& call) { multiply<HalfWeights>(call); }
void multiply_byte_floats(const GemmCall& call) { multiply<ByteFloatWeights>(call); }
void multiply_float_groups(const GemmCall& call) { multiply_groups<FloatGroups>(call); }

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
