// After a pause the caches may be empty, and a core finds the code that it lacks one line after another, each a trip
// to memory. Asked for all at once, the code of an inference arrives several times sooner. Which of the many kernels a
// model runs is found by watching one inference.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <ctime>

#include "base/index.h"
#include "base/leave_trail.h"
#include "base/prefetch.h"

namespace slipstream {

// The functions that some work has run. One thread adds to it, and any may fetch.
class CodeTrail {
 public:
  // Adds the functions that leave a trail on any thread while it lasts. It may miss a few, and all if another one is
  // under way.
  class Recording {
   public:
    explicit Recording(CodeTrail& trail);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

   private:
    CodeTrail* trail_;  // Null if another one is under way.
  };

  // Asks for the code to be brought into this core's second-level cache.
  void fetch() const;
  // The same, if the system's timer has ticked since this was last called. Returns how often that has been so.
  Index fetch_after_pause();

  bool covers(const void* code) const;

 private:
  void add_function_at(const std::byte* code);

  std::atomic<int> count_{0};
  std::array<ByteSpan, 128> functions_;
  Index bytes_ = 0, pauses_ = 0;
  std::timespec last_tick_ = {};
};

}  // namespace slipstream
