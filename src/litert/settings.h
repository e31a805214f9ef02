#pragma once

#include "runtime/options.h"

namespace slipstream::litert {

// Applies LiteRT's TFLiteSettings, given as the root table of a FlatBuffer, or as null for no change. The interface
// passes no size, so the host vouches for the buffer. Throws an Error for a bad option.
void apply_settings(Options& options, const void* settings);

}  // namespace slipstream::litert
