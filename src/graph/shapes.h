// Shape inference.
#pragma once

#include "graph/graph.h"

namespace slipstream {

// The position of the node's first [bracketed] input, or the number of inputs if it has none. An operator whose
// result's size depends on its data (WHERE, UNIQUE) counts that data as such an input.
size_t first_shape_operand(const Node& node);

// Whether the node needs only its input's shape, never its values.
bool reads_only_shape(const Node& node);

// Checks the operands' shapes, sets the outputs' shapes and puts the node in the form that ops.h describes. All input
// shapes must be final, and the shape operands constant. Throws an Error that names the cause.
//
// Where that much already decides the result (SHAPE, RANGE, WHERE...), the outputs are made constants instead, and
// the caller drops the node.
void specialize(Graph& graph, Node& node);

}  // namespace slipstream
