#pragma once

#include "abi/litert_opaque.h"

namespace slipstream::litert {

// The host's opaque functions, or null while the process does not export all of them.
const abi::OpaqueApi* opaque_api();

}  // namespace slipstream::litert
