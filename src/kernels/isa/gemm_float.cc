// The GEMMs whose sums are floats.
#include "kernels/isa/gemm_loops.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

template void multiply<FloatWeights>(const GemmCall& call);
template void multiply<HalfWeights>(const GemmCall& call);
template void multiply<NibbleWeights>(const GemmCall& call);

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
