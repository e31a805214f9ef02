#include "litert/stale_plan.h"

#include <vector>

#include "abi/litert_ops.h"

namespace slipstream::litert {

// The state shows as results that have memory while an input has lost its own.
void escape_stale_memory_plan(Host& host, const std::vector<bool>& is_private) {
  std::vector<bool> is_result(host.tensor_count());
  const auto exists = [&](int index) { return index >= 0 && index < std::ssize(is_result); };
  bool was_planned = false, was_resized = false;
  for (const int index : host.execution_plan()) {
    const HostNode node = host.node(index);
    for (const int input : node.inputs) {
      if (!exists(input) || is_result[input]) continue;
      const HostTensor tensor = host.tensor(input);
      was_resized |= tensor.allocation == abi::Allocation::arena && tensor.bytes > 0 && tensor.data == nullptr;
    }
    for (const int output : node.outputs) {
      if (!exists(output)) continue;
      const HostTensor tensor = host.tensor(output);
      // The host is applying its delegates again. One that comes after us needs static shapes, and has it plan anew.
      if (tensor.was_delegated && node.code != abi::builtin_code("DELEGATE")) return;
      was_planned |= tensor.allocation == abi::Allocation::arena && tensor.data != nullptr;
      is_result[output] = true;
    }
  }
  if (!was_planned || !was_resized) return;
  for (int index = 0; index < std::ssize(is_result); ++index) {
    if (!is_result[index] || host.tensor(index).allocation != abi::Allocation::arena) continue;
    host.make_dynamic(index);
    // The host will not run a partition with an input that has no memory, even if it is never read.
    if (is_private[index]) host.resize(index, {0});
  }
}

}  // namespace slipstream::litert
