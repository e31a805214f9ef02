// What the 8-bit depthwise layers that use byte dot products share: their weights, and their way with a dilation.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "backends/cpu/builder.h"
#include "backends/cpu/conv/convolution.h"
#include "kernels/slabs.h"

namespace slipstream::cpu {

// As packed for a kernel.
struct ByteTaps {
  std::shared_ptr<std::byte> memory;
  Index bytes = 0;
  std::vector<int32_t> sums;  // Of each channel.
};

// Gives it its `bytes` of memory, and returns the first.
int8_t* allocate_zeroed(const Builder& builder, ByteTaps& packed);

// Whether the layer has the types for such weights.
bool has_byte_taps(const Builder& builder, const Convolution& conv);

// [tap][channel], less the zero points.
std::vector<int16_t> centred_taps(const Tensor& filter, const Convolution& conv);

// Of each channel.
std::vector<int32_t> sums_of_taps(const std::vector<int16_t>& taps, Index channels);

// How many signed bytes any tap of `some` channels is the sum of.
int most_parts(std::span<const int16_t> taps, Index channels, Range some);

// Writes those bytes `part_bytes` apart, over zeros.
inline void store_in_parts(int tap, int8_t* part, Index part_bytes) {
  for (; tap != 0; tap -= *part, part += tap != 0 ? part_bytes : 0)
    *part = static_cast<int8_t>(std::clamp(tap, -128, 127));
}

// Of the narrowest slab that holds these channels.
inline Index slab_width_for(Index channels, Index slab_bytes) {
  return std::clamp<Index>(static_cast<Index>(std::bit_ceil(static_cast<size_t>(channels))),
                           kernels::kLeastSlabChannels, slab_bytes);
}

// Calls `body` with the channel and the place of each byte of the slab that has one.
void for_each_place(const kernels::ChannelSlab& slab, Index lanes, Index pixels, auto body) {
  const Index width = pixels > 1 ? slab.count : slab_width_for(slab.count, 4 * lanes);
  for (Index first = 0; first < 4 * lanes; first += width) {
    for (Index i = 0; i < slab.count; ++i) body(slab.channel + i, kernels::place_in_slab(first + i, lanes));
  }
}

// From what each channel's sum starts with, and its scale if there are any.
std::vector<kernels::SlabNumbers> slab_numbers(std::span<const kernels::ChannelSlab> slabs, Index lanes, Index pixels,
                                               std::span<const int32_t> initial, std::span<const float> scale);

// A dilated window is a plain one over every so-manyth pixel of a line.
struct DilationPhase {
  Index first_pixel, input_width;  // Of the pixels that it reads.
  Index first_column;              // Where among those its first window starts.
  Index width;
};

// For the outputs from number `phase` on. A dilated window has stride 1.
inline DilationPhase dilation_phase(const Slide& x, Index phase, Index input_width, Index width) {
  const Index start = phase - x.before, apart = x.dilation;
  if (apart == 1) return {0, input_width, start, width};
  const Index skipped = ceil_div(std::max<Index>(0, -start), apart), first = start + skipped * apart;
  return {first, ceil_div(std::max<Index>(0, input_width - first), apart), -skipped, ceil_div(width - phase, apart)};
}

}  // namespace slipstream::cpu
