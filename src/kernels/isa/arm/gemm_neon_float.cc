// The baseline's GEMMs whose sums are floats, apart from gemm_neon.cc to share the work of a build between cores.
#include "kernels/isa/arm/gemm_sets.h"
#include "kernels/isa/arm/nibbles.h"
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::neon {

void multiply_floats(const GemmCall& call) { multiply<ByLane<FloatWeights>>(call); }
void multiply_halves(const GemmCall& call) { multiply<ByLane<HalfWeights>>(call); }
void multiply_byte_floats(const GemmCall& call) { multiply<ByLane<ByteFloatWeights>>(call); }
void multiply_nibbles(const GemmCall& call) { multiply<ArmNibbleWeights>(call); }

}  // namespace slipstream::kernels::neon
