// Random shapes, and random operators that move elements.
#pragma once

#include "testing/test_graph.h"

namespace slipstream::testing {

// Of rank 1 to `most_axes`, with extents that are often 1 or tiny.
Dims random_shape(TestGraph& test, int most_axes, Index most_elements);

// `x` has at least one axis, and so has the result. A tensor larger than `grow_below` elements does not grow.
TensorId add_random_movement(TestGraph& test, TensorId x, Index grow_below);

}  // namespace slipstream::testing
