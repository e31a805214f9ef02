#include "backends/reference/sliding.h"

#include <algorithm>

namespace slipstream::reference {

Sliding::Sliding(const ops::Window& window, const Dims& images, const Dims& places)
    : window_(window), count_(elements(places, 0, places.size() - 1)) {
  std::copy(images.begin() + 1, images.end() - 1, image_.begin());
  std::copy(places.begin() + 1, places.end() - 1, places_.begin());
}

const std::vector<Sliding::Tap>& Sliding::taps(Index place) {
  ops::Spatial origin, first, end;
  for (int axis = 2; axis >= 0; --axis) {
    origin[axis] = place % places_[axis] * window_.stride[axis] - window_.before[axis];
    first[axis] = ceil_div(std::max<Index>(-origin[axis], 0), window_.dilation[axis]);
    end[axis] = std::min(ceil_div(image_[axis] - origin[axis], window_.dilation[axis]), window_.size[axis]);
    place /= places_[axis];
  }
  const Index image = place;
  const auto at = [&](int axis, Index tap) { return origin[axis] + tap * window_.dilation[axis]; };
  taps_.clear();
  for (Index i = first[0]; i < end[0]; ++i) {
    for (Index j = first[1]; j < end[1]; ++j) {
      for (Index k = first[2]; k < end[2]; ++k) {
        taps_.push_back({((image * image_[0] + at(0, i)) * image_[1] + at(1, j)) * image_[2] + at(2, k),
                         (i * window_.size[1] + j) * window_.size[2] + k});
      }
    }
  }
  return taps_;
}

}  // namespace slipstream::reference
