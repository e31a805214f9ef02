// A dynamic-range convolution quantises each image by its least and greatest value. Where a chain wrote that image,
// its threads note those as they go, which spares the reader a shared loop over memory that has since left the cache.
#pragma once

#include <atomic>
#include <vector>

#include "backends/cpu/conv/chain_plan.h"

namespace slipstream::cpu {

// Filled in each call by the chain that writes the images, for those that read them.
struct ImageBounds {
  struct Extremes {
    std::atomic<float> min, max;
  };

  explicit ImageBounds(Index batch) : images(batch) {}

  std::vector<Extremes> images;
};

// Lets later chains ask this one, which writes all of `output`, for its bounds.
void offer_bounds(Builder& builder, TensorId output, const std::shared_ptr<Chain>& chain);

// Has the chain that writes `input` find its bounds. Null if there is none that can.
std::shared_ptr<const ImageBounds> ask_for_bounds(Builder& builder, TensorId input, const Chain& reader);

// These two are for a chain with `output_bounds`. `pixels` is the start of the image.
void clear_bounds(const Chain& chain);
void widen_bounds(const Chain& chain, Index image, const std::byte* pixels, const ImagePatch& patch);

// Of one of the chain's input images, which starts at `pixels`.
kernels::Bounds find_input_bounds(const Chain& chain, const Frame& frame, Index image, const std::byte* pixels);

}  // namespace slipstream::cpu
