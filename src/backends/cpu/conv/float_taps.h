// The weights of the depthwise layers that compute in float.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/convolution.h"

namespace slipstream::cpu {

// [tap][channels of `merged` pixels], centred or dequantised. Taps are `weight_step` apart.
std::shared_ptr<const std::vector<float>> packed_taps(const Builder& builder, const Convolution& conv,
                                                      Index weight_step, Index merged = 1);

}  // namespace slipstream::cpu
