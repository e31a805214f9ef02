#pragma once

#include "graph/graph.h"
#include "kernels/gemm.h"

namespace slipstream::cpu {

// x86 multiplies unsigned activations, so a product would first shift all of an int8 image by 128. This makes such
// inner tensors uint8, with a zero point that is 128 higher, which costs their writers nothing and changes no result.
// It is only for Rounding::float32, since LiteRT's fixed-point factors depend on the type.
void store_bytes_unsigned(Graph& graph, const kernels::GemmKernels& gemm);

}  // namespace slipstream::cpu
