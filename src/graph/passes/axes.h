// Arithmetic on orders of axes. An order is a permutation that lists the axes from the outermost in memory.
#pragma once

#include <optional>

#include "graph/dims.h"

namespace slipstream::passes {

inline Dims identity_order(int rank) { return axes_between(0, rank); }
Dims inverse(const Dims& permutation);

// Whether the two orders put the elements of a tensor in the same sequence: they differ only in axes of extent 1.
bool same_sequence(const Dims& shape, const Dims& a, const Dims& b);

// The axes from the largest stride to the smallest. One of extent 1 stays behind its predecessor.
Dims order_by_strides(const Dims& shape, Dims strides);

// A tensor of shape `from` lies in `order`. The order in which its reshape to `to` then lies, if there is one.
std::optional<Dims> order_after_reshape(const Dims& from, const Dims& order, const Dims& to);

// `operand` broadcasts to `full`, which has the same rank. The shape that it needs when `full` is reshaped to `to`.
std::optional<Dims> operand_after_reshape(const Dims& operand, const Dims& full, const Dims& to);

// For shapes that differ only in axes of extent 1: the axis of `to` that each axis of `from` is, or -1 for those.
std::optional<Dims> matching_axes(const Dims& from, const Dims& to);

// Carries one value per axis over to the axes that `matching_axes` found, and gives `neutral` to the rest. Fails if an
// axis without a match has another value.
std::optional<Dims> carried_over(const Dims& values, const Dims& matches, int rank, Index neutral);

}  // namespace slipstream::passes
