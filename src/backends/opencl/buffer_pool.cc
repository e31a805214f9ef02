#include "backends/opencl/buffer_pool.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace slipstream::opencl {

Slots assign_slots(std::span<const Block> blocks) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return blocks[a].bytes > blocks[b].bytes; });
  Slots slots{std::vector<size_t>(blocks.size()), {}};
  std::vector<std::map<int, int>> uses;  // For each slot, from a use's last step to its first.
  for (const size_t index : order) {
    const Block& block = blocks[index];
    const auto is_free = [&](const std::map<int, int>& taken) {
      const auto next = taken.lower_bound(block.first_step);
      return next == taken.end() || next->second > block.last_step;
    };
    const size_t slot = std::find_if(uses.begin(), uses.end(), is_free) - uses.begin();
    if (slot == uses.size()) {
      uses.emplace_back();
      slots.bytes.push_back(block.bytes);
    }
    uses[slot][block.last_step] = block.first_step;
    slots.of_block[index] = slot;
  }
  return slots;
}

std::vector<Memory> BufferPool::provide(std::span<const Block> blocks) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.memory.expired(); });
  std::stable_sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) { return a.bytes > b.bytes; });
  const Slots slots = assign_slots(blocks);
  std::vector<Memory> of_slot;
  // Both lists fall, so a buffer that is too small for one slot may still serve a later one.
  size_t next = 0;
  const size_t old_count = entries_.size();
  for (const Index bytes : slots.bytes) {
    if (next < old_count && entries_[next].bytes >= bytes) {
      of_slot.push_back(entries_[next++].memory.lock());
    } else {
      entries_.push_back({bytes, of_slot.emplace_back(device_.allocate(bytes, for_mapping_))});
    }
  }
  std::vector<Memory> of_block;
  of_block.reserve(blocks.size());
  for (const size_t slot : slots.of_block) of_block.push_back(of_slot[slot]);
  return of_block;
}

}  // namespace slipstream::opencl
