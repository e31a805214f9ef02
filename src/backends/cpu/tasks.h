// How work is cut into tasks for the thread pool. Results must never depend on the cut.
#pragma once

#include <algorithm>

#include "base/index.h"

namespace slipstream::cpu {

struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
};

// One of `parts` nearly equal parts of [0, count). Parts begin at multiples of `step`, and may be empty.
inline Range part_of(Index count, Index part, Index parts, Index step = 1) {
  if (parts == 1) return {0, count};
  const Index steps = ceil_div(count, step);
  return {std::min(count, steps * part / parts * step), std::min(count, steps * (part + 1) / parts * step)};
}

// Each sharer gets as many tasks as leaves them `least_cycles` each, up to `most`.
inline Index tasks_per_sharer(Index cycles, Index sharers, Index least_cycles, Index most) {
  return std::clamp<Index>(cycles / sharers / least_cycles, 1, most);
}

// How many tasks to make of `units` independent pieces of work that take about `cycles` in all. Sharing a loop costs a
// few thousand cycles once the data has moved between cores, so small ones stay whole. Large ones get several tasks
// per thread, so that a fast core can help a slow one.
inline Index task_count(int threads, Index units, Index cycles) {
  constexpr Index kLeastCycles = 8'000, kAmpleCycles = 150'000, kMostPerThread = 4;
  const Index helpers = std::min<Index>(threads, cycles / kLeastCycles);
  if (helpers <= 1 || units <= 1) return 1;
  return std::min(units, helpers * tasks_per_sharer(cycles, helpers, kAmpleCycles, kMostPerThread));
}

}  // namespace slipstream::cpu
