#include "litert/host_profiler.h"

#include <set>
#include <string>

#include "base/forks.h"

namespace slipstream::litert {
namespace {

// The profiler keeps the pointer, and may outlive the interpreter and the delegate.
const char* lasting_copy(const std::string& name) {
  const ProcessLock lock;
  static auto* names = new std::set<std::string>;
  return names->insert(name).first->c_str();
}

}  // namespace

void send_event(abi::Profiler& profiler, const Step& step, int subgraph, Clock::duration duration) {
  const auto microseconds = std::chrono::round<std::chrono::microseconds>(duration).count();
  profiler.functions->add_event(&profiler, lasting_copy(step.kernel), abi::kDelegateOperatorEvent, microseconds,
                                step.origins.empty() ? 0 : step.origins.front(), subgraph);
}

}  // namespace slipstream::litert
