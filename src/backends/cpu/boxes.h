// What the operators that choose among boxes share.
#pragma once

#include <algorithm>

#include "kernels/selection.h"

namespace slipstream::cpu {

using kernels::Box;

// The intersection over the union.
inline float overlap(const Box& a, const Box& b) {
  const auto area = [](const Box& box) { return (box.bottom - box.top) * (box.right - box.left); };
  if (area(a) <= 0 || area(b) <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (area(a) + area(b) - shared);
}

}  // namespace slipstream::cpu
