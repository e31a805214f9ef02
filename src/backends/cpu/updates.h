// What the operators share that change a part of a tensor.
#pragma once

#include <cstring>

#include "backends/cpu/tasks.h"
#include "base/buffer.h"
#include "runtime/step.h"

namespace slipstream::cpu {

// To the output, unless the program gave both the same memory, as it may for a cache of keys and values.
inline void copy_first_input(const Frame& frame, Index bytes) {
  if (frame.out() == frame.in()) return;
  const Index tasks = task_count(frame.pool->threads(), bytes, bytes / 16);
  frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
    const Range range = part_of(bytes, task, tasks, kCacheLine);
    std::memcpy(frame.out() + range.begin, frame.in() + range.begin, range.size());
  });
}

}  // namespace slipstream::cpu
