// libFuzzer's entry points. It ignores flags with two dashes, so `--target=NAME` is ours.
#include <cstdio>
#include <cstdlib>

#include "fuzz/memory_cap.h"
#include "fuzz/targets.h"

namespace {

const slipstream::fuzz::Target* chosen = nullptr;

}  // namespace

// Without a target, it lists them.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const slipstream::fuzz::Target& target : slipstream::fuzz::kTargets) {
    for (const char* argument : std::span(*arguments, *count)) {
      if (argument == slipstream::text("--target=", target.name)) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  for (const slipstream::fuzz::Target& target : slipstream::fuzz::kTargets) std::puts(std::string(target.name).c_str());
  std::exit(*count > 1 ? 2 : 0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const slipstream::fuzz::MemoryCap cap;
  chosen->run({data, size});
  return 0;
}
