// The objects that a host holds for a Delegate.
#pragma once

#include "abi/litert.h"
#include "litert/delegate.h"

namespace slipstream::litert {

// These throw an Error for options that cannot be met.
abi::Delegate* create_classic(Options options, Log::Sink sink);
// Gives a classic delegate where the process exports no opaque functions.
abi::Delegate* create_opaque(Options options, Log::Sink sink);

// Null for anything but a live result of those two.
std::shared_ptr<const Delegate> delegate_behind(const abi::Delegate* handle);

// Ignores anything but a live result of those two. Partitions keep the delegate until they have gone.
void destroy(abi::Delegate* handle);

}  // namespace slipstream::litert
