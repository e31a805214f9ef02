// Runs layers depth first: a band of lines passes through all of them while it is still in the cache, and the images
// between them never exist whole. Threads take different lines.
//
// An image too small to be shared that way goes through one layer at a time, with the threads dividing each.
#pragma once

#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/layer.h"

namespace slipstream::cpu {

constexpr int kMostLayers = 32;

// Where a chain's pixels go: all of a tensor, or some of the channels of a concatenation.
struct Destination {
  TensorId tensor;
  Format format;
  Index first_channel;
  Index channels;
};

// About how many bytes of lines are in flight at once.
Index bytes_in_flight(const std::vector<LayerPtr>& layers);

// The share of the image's height that a thread has to compute again at the edge of its own lines.
double overlap(const std::vector<LayerPtr>& layers);

// A step that lacks only its operands. It reads the image, `source`, from its first input.
// Conversions between layers are added here, at most one per layer and one at the end.
Step make_chain_step(Builder& builder, std::vector<LayerPtr> layers, Index batch, TensorId source,
                     const Destination& destination);

}  // namespace slipstream::cpu
