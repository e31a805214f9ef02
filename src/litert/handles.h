// The objects that a host holds for a Delegate.
#pragma once

#include <memory>

#include "abi/litert.h"
#include "litert/delegate.h"

namespace slipstream::litert {

abi::Delegate* create_classic(Options options, Log::Sink sink);

// Null for a null pointer, or for another library's delegate.
const Delegate* delegate_behind(const abi::Delegate* handle);

// Takes null too. Interpreters that still use the delegate keep what they need of it.
void destroy(abi::Delegate* handle);

}  // namespace slipstream::litert
