#pragma once

#include "graph/graph.h"

namespace slipstream {

// The converter spells "list[i] = item", which a loop does at each turn, as a concatenation of the list before i, the
// item and the list after it. The shapes of those parts change with i, so each turn would need a plan of its own. This
// turns it into one DynamicUpdateSlice. It works on an imported graph, and leaves the parts to be dropped as unread.
void recognize_item_updates(Graph& graph);

// Whether a DynamicUpdateSlice with these operands is of that kind. Its start is then one index, which must be in
// range, and its update is the whole of one place on the first axis.
inline bool updates_item(const Dims& list, const Dims& start) {
  return elements(start) == 1 && start != Dims{list.size()};
}

}  // namespace slipstream
