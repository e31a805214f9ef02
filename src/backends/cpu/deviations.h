// The squares that a variance adds up, as in an instance or group norm. A sum makes them on its way, and stores none.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/strided_copy.h"
#include "kernels/reduce.h"

namespace slipstream::cpu {

struct Deviations {
  std::vector<NodeId> nodes;  // The sum too.
  TensorId x;
  TensorId centres = kNoTensor;            // None for 0.
  kernels::QuantizedSquares squares = {};  // If x holds bytes.
};

// For a sum that first runs along the middle of [any, extent, inner], where the centres must not vary. It knows float
// squares, of a difference or not, and Quantize(SquaredDifference(Dequantize(x), centres)).
std::optional<Deviations> find_deviations(const Builder& builder, NodeId sum, Index extent, Index inner);

// Writes the centres as [any, copies, inner].
StridedCopy spread_centres(const Builder& builder, const Deviations& deviations, Index extent, Index inner,
                           Index copies);

}  // namespace slipstream::cpu
