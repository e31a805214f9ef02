#pragma once

#include "backends/cpu/builder.h"

namespace slipstream::cpu {

// Whether the tensor comes from a rectifier or its like, so that its least value is close to 0. It is a guess from the
// graph, on which only speed may depend.
bool is_mostly_positive(const Builder& builder, TensorId id);

// Whether it comes from a rectifier proper, so that about half of it is 0. A guess too.
bool has_many_zeros(const Builder& builder, TensorId id);
// The same, or from max pools after one, which leave fewer.
bool has_some_zeros(const Builder& builder, TensorId id);

// Whether the floats come from a rectifier, and have only been rearranged since. No guess: none is negative.
bool is_rectified(const Builder& builder, TensorId id);

}  // namespace slipstream::cpu
