#pragma once

#include <vector>

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

// Where attention reads an operand. Scaling it, or cutting it from the rows of a joint projection, needs no copy.
struct AttentionSource {
  TensorId tensor;
  Index offset = 0;
  Index width = 1, stride = 1;  // It has runs of this many floats, so far apart.
  float scale = 1;
};

// Adds the nodes that it passes to `nodes`.
AttentionSource find_source(const Builder& builder, TensorId operand, bool may_scale, std::vector<NodeId>& nodes);

}  // namespace slipstream::cpu
