// What a chain will read or write next, so that it can be fetched into the cache in time.
#pragma once

#include "backends/cpu/conv/chain_plan.h"

namespace slipstream::cpu {

// Tells each layer with weights where the next one's are, also across chains.
void announce_weights(Builder& builder, Chain& chain);

// Those of the chain, and of its layers, which keep no list of them.
std::vector<ByteSpan> take_tables(Chain& chain);

// The share of the next layer's weights that this part's thread will read.
kernels::Upcoming weights_after(const Link& link, Index part = 0, Index parts = 1);

// The input of the band after the one for which the first layer makes `lines`.
kernels::Upcoming input_after(const Chain& chain, const std::byte* input, Range lines);

// Nothing unless the image is so large that it has probably left the shared cache since it was last written.
kernels::Upcoming output_of(const Chain& chain, const std::byte* output, Range band);

// The lines at the borders of a thread's share are in another core's cache. Asked for at once they arrive together,
// which is much sooner than one by one.
void fetch_borders(const Chain& chain, const std::byte* input, const std::byte* output, Range lines, bool top,
                   bool bottom);

}  // namespace slipstream::cpu
