#pragma once

#include <optional>

#include "runtime/arena.h"

namespace slipstream {

// Like lay_out, but blocks that share memory have the same middle. Threads divide each tensor in order, so each core
// then writes mostly to lines that it used last, instead of taking them from another core's cache.
// Nothing if that needs more than `most_bytes`, or if very many blocks are in use at once.
std::optional<Layout> lay_out_centred(std::span<const Block> blocks, Index most_bytes);

}  // namespace slipstream
