#pragma once

#include <vector>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {

// Whether `take_channels` can take from the convolution's filter and bias, and the filter spans all input channels.
bool has_plain_weights(const Rewriter& graph, const Node& node);

// A constant's values in the form in which copies keep them: float16 stays that, though it stands for floats.
struct KeptValues {
  DType type;
  const std::byte* data;
};
KeptValues kept_values(const Tensor& constant);
// A constant of this type, from values in that form.
ConstantPtr constant_from(Buffer values, DType kept, DType type, const Dims& shape);

// Adds a constant that has only these positions of another along an axis, with their scales. Not for int4.
TensorId take_channels(Rewriter& graph, TensorId constant, int axis, const std::vector<Index>& positions,
                       const Remember& remember);

}  // namespace slipstream::passes
