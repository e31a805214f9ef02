// Any run of Reshapes and Transposes reads its source as an odometer counts: each digit of a result's place moves a
// fixed distance in the source. This is arithmetic on such digits, which are listed from the slowest.
#pragma once

#include <optional>
#include <vector>

#include "graph/passes/rewriter.h"

namespace slipstream::passes {

struct Digit {
  Index extent, stride;
};
using Digits = std::vector<Digit>;

// Those of a Transpose of this shape, as few as will do.
Digits digits_of(const Dims& shape, const Dims& permutation);

// The digits of each axis when the result is seen in `shape`. Nothing if an axis ends where no digit can be split.
std::optional<std::vector<Digits>> digits_by_axis(const Digits& digits, const Dims& shape);

// Those of the axes in this order, as few as will do.
Digits joined_digits(const std::vector<Digits>& axes, const Dims& order);

// Emits at most one Transpose, which reads the source by these digits. There must be no more than kMaxRank of them.
TensorId read_by_digits(Rewriter& graph, TensorId source, const Digits& digits);

// The producer of what the tensor is a Reshape of, or of itself, if nothing else reads either.
const Node* sole_maker_before_reshape(const Rewriter& graph, TensorId id);

// The digits of a Transpose of elements that all have one encoding. Nothing for any other node.
std::optional<Digits> digits_of(const Rewriter& graph, const Node* node);

}  // namespace slipstream::passes
