#pragma once

namespace slipstream::fuzz {

// While one lives, any single allocation of more than a few megabytes fails, as in a process with a limit. Without it a
// fuzzer would spend its time on the largest tensors that are allowed.
class MemoryCap {
 public:
  MemoryCap();
  MemoryCap(const MemoryCap&) = delete;
  ~MemoryCap();
};

}  // namespace slipstream::fuzz
