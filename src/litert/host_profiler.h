#pragma once

#include "abi/litert.h"
#include "runtime/plan.h"

namespace slipstream::litert {

// Tells the host's profiler about one step, as an operator inside the delegate.
void send_event(abi::Profiler& profiler, const Step& step, int subgraph, Clock::duration duration);

}  // namespace slipstream::litert
