#include "runtime/turns.h"

#include <algorithm>
#include <thread>

#include "base/cpu.h"
#include "graph/batch.h"

namespace slipstream {

Index choose_turns(const Graph& graph) {
  constexpr Index kMostCores = 16;
  constexpr Index kResultsPerWeight = 8;  // In bytes. Each turn reads the weights again.
  const Index parts = independent_parts(graph);
  if (parts == 1) return 1;
  Index weights = 0, results = 0, largest = 0;
  const Uses uses(graph);
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (uses.readers[id].empty()) continue;
    if (const Constant* constant = graph[id].constant.get()) {
      weights += byte_size(constant->stored().type, constant->count());
    } else if (uses.producer[id] != kNoNode) {
      results += graph[id].bytes();
      largest = std::max(largest, graph[id].bytes());
    }
  }
  // A turn must still be worth sharing among all the cores that might be used.
  static const Index cores = std::clamp<Index>(std::thread::hardware_concurrency(), 1, kMostCores);
  Index turns = std::min(parts, largest / (cores * cache_sizes().level2));
  if (weights > 0) turns = std::min(turns, results / kResultsPerWeight / weights);
  while (turns > 1 && parts % turns != 0) --turns;
  return std::max<Index>(turns, 1);
}

}  // namespace slipstream
