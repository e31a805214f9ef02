// A large batch goes through a plan a few items at a time, so that what lies between the steps stays in the caches.
#pragma once

#include "graph/graph.h"

namespace slipstream {

// In how many equal turns to run a specialised graph. It does not depend on the threads, since results must not.
Index choose_turns(const Graph& graph);

}  // namespace slipstream
