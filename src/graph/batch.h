// Specialised graphs that work on each item of a batch apart from the others.
#pragma once

#include "graph/graph.h"

namespace slipstream {

// Into how many equal parts the first axis of every tensor but the constants can be cut, so that each part of a result
// depends only on the same part of the inputs. It is 1 if there is an operator for which that is not known.
Index independent_parts(const Graph& graph);

// Makes it the graph of one of `parts`, which divides the number above.
void shrink_to_part(Graph& graph, Index parts);

}  // namespace slipstream
