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

struct Cell {
  Range rows, columns;
};

// A product whose weights cost each thread as much as `weight_rows` more rows. Columns come in panels.
struct SharedProduct {
  Index rows, row_step;
  Index columns, panel_columns;
  Index weight_rows;
};

// One of `parts` cells of the grid whose largest cell is soonest done. The last parts may be empty.
inline Cell cell_of(const SharedProduct& product, Index part, Index parts) {
  const auto& [rows, row_step, columns, panel_columns, weight_rows] = product;
  const Index panels = ceil_div(columns, panel_columns), steps = ceil_div(rows, row_step);
  Index across = 1, least = INT64_MAX;
  for (Index tried = std::min(parts, panels); tried >= 1; --tried) {
    const Index cost = ceil_div(panels, tried) * (ceil_div(steps, parts / tried) * row_step + weight_rows);
    if (cost < least) across = tried;
    least = std::min(least, cost);
  }
  const Index down = parts / across;
  if (part >= across * down) return {};
  return {part_of(rows, part % down, down, row_step), part_of(columns, part / down, across, panel_columns)};
}

// Each sharer gets as many tasks as leaves them `least_cycles` each, up to `most`.
inline Index tasks_per_sharer(Index cycles, Index sharers, Index least_cycles, Index most) {
  return std::clamp<Index>(cycles / sharers / least_cycles, 1, most);
}

// How many tasks to make of `units` independent pieces of work that take about `cycles` in all. Sharing a loop costs a
// few thousand cycles once the data has moved between cores, so small ones stay whole. Large ones get several tasks
// per thread, so that a fast core can help a slow one.
//
// An image that threads wrote by lines is slow to bring to one core, and as slow to take back. So work that can follow
// those lines gives the `image_bytes`, and is shared however little it computes.
inline Index task_count(int threads, Index units, Index cycles, Index image_bytes = 0) {
  constexpr Index kLeastCycles = 8'000, kLeastBytes = 4'000, kAmpleCycles = 150'000, kMostPerThread = 4;
  const Index helpers = std::min<Index>(threads, std::max(cycles / kLeastCycles, image_bytes / kLeastBytes));
  if (helpers <= 1 || units <= 1) return 1;
  return std::min(units, helpers * tasks_per_sharer(cycles, helpers, kAmpleCycles, kMostPerThread));
}

}  // namespace slipstream::cpu
