// The form in which a convolution's weights are multiplied.
#pragma once

#include "backends/cpu/conv/convolution.h"
#include "backends/cpu/matrix.h"

namespace slipstream::cpu {

// Depthwise convolutions, and dynamic-range weights that the integer kernels cannot take, run in float.
bool runs_dequantized(const Graph& graph, const Convolution& conv);

// For direct products.
WeightKind choose_weights(const Builder& builder, const Convolution& conv);

// Whether its products should look for zeros to leave out (SkippingKernels).
bool may_skip_zeros(const Builder& builder, const Convolution& conv);
// Whether it then has so many outputs that an estimate should count on the gain.
bool gains_by_skipping_zeros(const Builder& builder, const Convolution& conv);

// The format in which a product with such weights takes its input.
Demand demand_for(const Graph& graph, const kernels::GemmKernels& gemm, const Convolution& conv, WeightKind kind);

}  // namespace slipstream::cpu
