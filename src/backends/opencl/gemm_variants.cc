// Tiles and work groups for cl/gemm.cl. The first choice rests on counts of registers and work items, not on timings.
#include <algorithm>
#include <bit>

#include "backends/opencl/gemm.h"
#include "base/error.h"

namespace slipstream::opencl {
namespace {

constexpr Index kMostSplit = 32;

struct Tiling {
  Index rows, quads;  // Of one work item.
  Grid group;         // More than 1 in the last dimension splits the depth.
  bool is_staged = false;
};

// A desktop GPU has the registers to load sixteen bytes of a row at once.
Index quads_per_step(const Target& target, const GemmSize& size) {
  return target.kernels == GpuKernels::desktop && size.is_integer && size.depth_quads % 4 == 0 ? 4 : 1;
}

Index steps_of(const Target& target, const GemmSize& size) {
  return size.taps * size.depth_quads / quads_per_step(target, size);
}

Variant variant_of(const Target& target, const GemmSize& size, const Tiling& tiling, int level) {
  const auto [x, y, split] = tiling.group;
  const Index step_quads = quads_per_step(target, size), depth_steps = size.depth_quads / step_quads;
  Variant variant{text(tiling.is_staged ? "staged " : "tile ", tiling.rows, 'x', 4 * tiling.quads, " group ", x, 'x', y,
                       'x', split),
                  define("TILE_ROWS", tiling.rows) + define("TILE_QUADS", tiling.quads) +
                      define("STAGED", tiling.is_staged) + define("SPLIT", split) + define("STEP_QUADS", step_quads) +
                      define("FLAT", split > 1 && (depth_steps % split != 0 || depth_steps == split)),
                  {ceil_div(size.column_quads, x * tiling.quads), ceil_div(size.rows, y * tiling.rows), size.matrices},
                  tiling.group,
                  level};
  // Other kernels take any group, and so share their programs.
  if (tiling.is_staged || split > 1) variant.defines += define("GROUP_X", x) + define("GROUP_Y", y);
  if (tiling.is_staged)
    variant.local_bytes = (size.is_integer ? 16 * step_quads : 64) * (y * tiling.rows + 2 + 4 * x * tiling.quads);
  if (split > 1) variant.local_bytes = 16 * tiling.rows * tiling.quads * x * y * split;
  return variant;
}

Index power_of_two_above(Index count) { return static_cast<Index>(std::bit_ceil(static_cast<uint64_t>(count))); }

// A group of `items`, as wide along the columns as wastes little, up to `widest` unless there are too few rows.
Tiling grouped(const GemmSize& size, Index rows, Index quads, Index items, Index widest) {
  const Index across = ceil_div(size.column_quads, quads), down = power_of_two_above(ceil_div(size.rows, rows));
  Index x = std::min(widest, items);
  while (x > 1 && 8 * round_up(across, x) > 9 * across) x /= 2;
  x = std::max(x, items / std::min(down, items));
  return {rows, quads, {x, items / x, 1}};
}

Tiling split_tiling(const GemmSize& size, Index split) { return {size.rows >= 4 ? 4 : 1, 1, {8, 1, split}}; }

// A desktop GPU's group, in which `split` items share each tile.
Tiling shared_tiling(const GemmSize& size, Index rows, Index split) {
  const Index tiles = split == 1 ? 128 : std::min<Index>(size.rows == 1 ? 8 : 32, 256 / split);
  Tiling tiling = grouped(size, rows, 1, tiles, split >= 16 ? 4 : 8);
  tiling.group[2] = split;
  return tiling;
}

Index items_of(const GemmSize& size, Index rows, Index quads) {
  return size.matrices * ceil_div(size.rows, rows) * ceil_div(size.column_quads, quads);
}

constexpr Tiling kLargeStaged = {8, 2, {16, 16, 1}, true}, kSmallStaged = {4, 1, {16, 16, 1}, true},
                 kNarrowStaged = {4, 1, {8, 16, 1}, true};

// One image seldom has results enough for a large GPU. Sums are split before tiles shrink, since that adds no loads.
Tiling likely_best_on_desktop(const Target& target, const GemmSize& size) {
  const Index busy = target.busy_items(), steps = steps_of(target, size);
  for (const Tiling& staged : {kLargeStaged, kSmallStaged, kNarrowStaged}) {
    const Index rows = staged.rows * staged.group[1], quads = staged.quads * staged.group[0];
    const bool fits = steps >= 8 && 4 * round_up(size.rows, rows) <= 5 * size.rows &&
                      4 * round_up(size.column_quads, quads) <= 5 * size.column_quads;
    if (fits && 2 * items_of(size, staged.rows, staged.quads) >= busy) return staged;
  }
  if (size.rows >= 4 && size.column_quads % 2 == 0 && items_of(size, 4, 2) >= 2 * busy)
    return grouped(size, 4, 2, 128, 8);
  for (Index rows = std::min<Index>(4, power_of_two_above(size.rows));; rows /= 2) {
    const Index items = items_of(size, rows, 1);
    Index split = 1;
    while (2 * items * split < busy && 4 * split <= steps && split < kMostSplit) split *= 2;
    if (rows == 1 || 4 * items * split >= busy) return shared_tiling(size, rows, split);
  }
}

// The largest tile that still keeps the device busy.
Tiling likely_best(const Target& target, const GemmSize& size) {
  if (target.kernels == GpuKernels::generic) return {4, 2, {1, 16, 1}};
  if (target.kernels == GpuKernels::desktop) return likely_best_on_desktop(target, size);
  const Index busy = target.busy_items();
  // A Mali thread has 64 registers: four rows by two quads fit only while the operands are bytes.
  if (size.rows >= 4 && size.column_quads % 2 == 0 && size.is_integer && items_of(size, 4, 2) >= 2 * busy)
    return grouped(size, 4, 2, 64, 4);
  if (size.rows >= 4 && items_of(size, 4, 1) >= busy) return grouped(size, 4, 1, 64, 4);
  if (size.depth_quads >= 16 && items_of(size, 2, 1) < busy) return split_tiling(size, size.depth_quads >= 64 ? 16 : 8);
  return grouped(size, size.rows >= 2 && items_of(size, 2, 1) >= busy ? 2 : 1, 1, 64, 4);
}

}  // namespace

std::vector<Variant> gemm_variants(const Target& target, const GemmSize& size) {
  std::vector<Variant> variants;
  const auto add = [&](const Tiling& tiling, int level) {
    Variant variant = variant_of(target, size, tiling, level);
    const auto same =
        std::find_if(variants.begin(), variants.end(), [&](const Variant& old) { return old.name == variant.name; });
    if (same == variants.end()) return variants.push_back(std::move(variant));
    same->level = std::min(same->level, level);
  };
  add(likely_best(target, size), 1);

  struct Tile {
    Index rows, quads;
    int level;
  };
  constexpr Tile kTiles[] = {{4, 1, 1}, {1, 1, 1}, {4, 2, 2}, {2, 2, 2}, {2, 1, 3}, {8, 1, 3}, {1, 2, 3}};
  for (const auto [rows, quads, level] : kTiles) {
    if (rows > size.rows || quads > size.column_quads) continue;
    add(grouped(size, rows, quads, 64, 8), level);
    add(grouped(size, rows, quads, 128, 32), std::max(level, 2));
    for (const Index items : {32, 64, 256}) {
      for (const Index widest : {1, 4, 16}) add(grouped(size, rows, quads, items, widest), 3);
    }
  }
  if (size.rows >= 16 && size.column_quads >= 4) {
    const int level = target.device.facts.has_local_memory ? 1 : 3;
    add(kSmallStaged, level);
    add(kLargeStaged, std::max(level, 2));
    add(kNarrowStaged, std::max(level, 2));
  }
  if (size.depth_quads >= 8) {
    add(split_tiling(size, 8), 2);
    add(split_tiling(size, 16), 3);
  }
  const Index most_split = target.kernels == GpuKernels::desktop ? std::min(steps_of(target, size), kMostSplit) : 1;
  for (Index split = 2; split <= most_split; split *= 2) {
    for (const Index rows : {4, 2, 1}) {
      if (rows <= size.rows) add(shared_tiling(size, rows, split), rows == 4 && (split == 4 || split == 16) ? 2 : 3);
    }
  }
  for (const Index items : {16, 1}) add(grouped(size, 1, 1, items, 4), kNeverTuned);
  return variants;
}

}  // namespace slipstream::opencl
