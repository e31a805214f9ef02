#pragma once

#include <vector>

#include "graph/graph.h"

namespace slipstream::reference {

// The places that a window takes on a batch of images, and the pixels that it covers at each. Places and pixels are
// numbered in row-major order through the whole batch.
class Sliding {
 public:
  struct Tap {
    Index pixel;
    Index in_window;  // Row-major.
  };

  // Both shapes are [batch, spatial axes..., channels].
  Sliding(const ops::Window& window, const Dims& images, const Dims& places);

  Index places() const { return count_; }
  // Taps in the padding are left out. The result lasts until the next call.
  const std::vector<Tap>& taps(Index place);

 private:
  ops::Window window_;
  ops::Spatial image_ = {1, 1, 1}, places_ = {1, 1, 1};
  Index count_;
  std::vector<Tap> taps_;
};

}  // namespace slipstream::reference
