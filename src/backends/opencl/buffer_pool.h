// Device memory for the tensors of an interpreter's plans.
#pragma once

#include <span>
#include <vector>

#include "backends/opencl/device.h"
#include "runtime/arena.h"

namespace slipstream::opencl {

struct Slots {
  std::vector<size_t> of_block;
  std::vector<Index> bytes;  // Falling.
};

// Blocks that are never in use at once share a slot. Each slot is a buffer of its own: one large buffer could exceed
// the device's limit for an allocation.
Slots assign_slots(std::span<const Block> blocks);

// Plans run one at a time and keep nothing between runs, so they share buffers. A buffer dies with its last plan.
class BufferPool {
 public:
  BufferPool(const Device& device, bool for_mapping) : device_(device), for_mapping_(for_mapping) {}

  // A buffer for each block.
  std::vector<Memory> provide(std::span<const Block> blocks);

 private:
  struct Entry {
    Index bytes;
    std::weak_ptr<_cl_mem> memory;
  };

  const Device& device_;
  bool for_mapping_;
  std::vector<Entry> entries_;
};

}  // namespace slipstream::opencl
