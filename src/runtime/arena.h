// The memory of intermediate tensors and scratch.
#pragma once

#include <span>
#include <vector>

#include "base/buffer.h"

namespace slipstream {

// Memory that is in use from one step to another, both included.
struct Block {
  Index bytes;
  int first_step;
  int last_step;
};

struct Layout {
  std::vector<Index> offsets;  // One per block, each on a cache line.
  Index bytes = 0;
};

// Places blocks so that no two that are in use at once overlap.
Layout lay_out(std::span<const Block> blocks);

// Holds nothing between runs, so plans can take turns in it.
class Arena {
 public:
  // Growing loses the contents.
  std::byte* reserve(Index bytes) {
    if (bytes > memory_.size() || memory_.data() == nullptr) {
      memory_ = Buffer();  // First, so that the two never add up.
      memory_ = Buffer(bytes);
    }
    return memory_.data();
  }

 private:
  Buffer memory_;
};

}  // namespace slipstream
