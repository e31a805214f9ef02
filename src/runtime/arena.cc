#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace slipstream {
namespace {

// Placed blocks are indexed by the periods that they touch, which keeps the search for neighbours local.
constexpr int kStepsPerPeriod = 16;

Index padded_bytes(const Block& block) { return checked_add(block.bytes, kCacheLine - 1) / kCacheLine * kCacheLine; }

// The start of the tightest gap between the taken ranges that holds `bytes`, or else their end.
Index best_fit(std::vector<std::pair<Index, Index>>& taken, Index bytes) {
  std::sort(taken.begin(), taken.end());
  Index free_from = 0, best = -1, best_gap = 0;
  for (const auto& [begin, end] : taken) {
    const Index gap = begin - free_from;
    if (gap >= bytes && (best < 0 || gap < best_gap)) {
      best = free_from;
      best_gap = gap;
    }
    free_from = std::max(free_from, end);
  }
  return best >= 0 ? best : free_from;
}

// Places the blocks one by one, those of the highest priority first.
Layout place(std::span<const Block> blocks, const std::vector<Index>& priority, int steps) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return priority[a] > priority[b]; });

  Layout layout{std::vector<Index>(blocks.size())};
  std::vector<std::vector<size_t>> placed(steps / kStepsPerPeriod + 1);
  std::vector<std::pair<Index, Index>> taken;
  for (const size_t index : order) {
    const Block& block = blocks[index];
    if (block.bytes == 0) continue;
    taken.clear();
    for (int period = block.first_step / kStepsPerPeriod; period <= block.last_step / kStepsPerPeriod; ++period) {
      for (const size_t other : placed[period]) {
        const int meeting = std::max(block.first_step, blocks[other].first_step);
        if (meeting / kStepsPerPeriod == period && meeting <= std::min(block.last_step, blocks[other].last_step)) {
          taken.emplace_back(layout.offsets[other], layout.offsets[other] + padded_bytes(blocks[other]));
        }
      }
      placed[period].push_back(index);
    }
    layout.offsets[index] = best_fit(taken, padded_bytes(block));
    layout.bytes = std::max(layout.bytes, checked_add(layout.offsets[index], padded_bytes(block)));
  }
  return layout;
}

// Whether so many blocks are in use at once that `place`, which compares them all, would take quadratic time.
bool is_crowded(std::span<const Block> blocks, int steps) {
  constexpr Index kMostComparisonsPerBlock = 4096;
  std::vector<Index> changes(steps / kStepsPerPeriod + 2);
  for (const Block& block : blocks) {
    if (block.bytes == 0) continue;
    ++changes[block.first_step / kStepsPerPeriod];
    --changes[block.last_step / kStepsPerPeriod + 1];
  }
  Index in_period = 0, comparisons = 0;
  for (const Index change : changes) {
    in_period += change;
    comparisons += in_period * in_period;
  }
  return comparisons > kMostComparisonsPerBlock * std::ssize(blocks);
}

// Hands out ranges as an allocator does: the tightest hole that fits, or else the end.
class Heap {
 public:
  Index take(Index bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(end_, end_ + bytes);
    const auto [size, offset] = *fit;
    close_hole(by_offset_.find(offset));
    if (size > bytes) open_hole(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += close_hole(next);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += close_hole(before);
      }
    }
    if (offset + bytes == end_) {
      end_ = offset;
    } else {
      open_hole(offset, bytes);
    }
  }

 private:
  void open_hole(Index offset, Index bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  Index close_hole(std::map<Index, Index>::iterator hole) {
    const auto [offset, bytes] = *hole;
    by_size_.erase({bytes, offset});
    by_offset_.erase(hole);
    return bytes;
  }

  std::map<Index, Index> by_offset_;
  std::set<std::pair<Index, Index>> by_size_;
  Index end_ = 0;
};

// Places each block when its first step comes, which is quicker than `place` and less tight.
Layout place_in_order(std::span<const Block> blocks, int steps) {
  std::vector<std::vector<size_t>> starting(steps), ending(steps);
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (blocks[index].bytes == 0) continue;
    starting[blocks[index].first_step].push_back(index);
    ending[blocks[index].last_step].push_back(index);
  }
  Layout layout{std::vector<Index>(blocks.size())};
  Heap heap;
  for (int step = 0; step < steps; ++step) {
    for (const size_t index : starting[step]) {
      layout.offsets[index] = heap.take(padded_bytes(blocks[index]));
      layout.bytes = std::max(layout.bytes, layout.offsets[index] + padded_bytes(blocks[index]));
    }
    for (const size_t index : ending[step]) heap.give_back(layout.offsets[index], padded_bytes(blocks[index]));
  }
  return layout;
}

// The bytes in use at each step.
std::vector<Index> loads(std::span<const Block> blocks, int steps) {
  std::vector<Index> load(steps + 1);
  Index total = 0;
  for (const Block& block : blocks) {
    total = checked_add(total, padded_bytes(block));
    load[block.first_step] += padded_bytes(block);
    load[block.last_step + 1] -= padded_bytes(block);
  }
  std::partial_sum(load.begin(), load.end(), load.begin());
  return load;
}

}  // namespace

Layout lay_out(std::span<const Block> blocks) {
  int steps = 0;
  for (const Block& block : blocks) steps = std::max(steps, block.last_step + 1);
  const std::vector<Index> load = loads(blocks, steps);
  if (is_crowded(blocks, steps)) return place_in_order(blocks, steps);

  std::vector<Index> priority;
  for (const Block& block : blocks) priority.push_back(block.bytes);
  Layout by_size = place(blocks, priority, steps);
  if (by_size.bytes == *std::max_element(load.begin(), load.end())) return by_size;

  // Largest first left holes. Starting with the blocks of the fullest steps often closes them.
  priority.clear();
  for (const Block& block : blocks) {
    priority.push_back(*std::max_element(load.begin() + block.first_step, load.begin() + block.last_step + 1));
  }
  Layout by_load = place(blocks, priority, steps);
  return by_load.bytes < by_size.bytes ? std::move(by_load) : std::move(by_size);
}

}  // namespace slipstream
