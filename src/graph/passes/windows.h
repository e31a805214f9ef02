#pragma once

#include "graph/ops/convolution.h"

namespace slipstream::passes {

inline bool is_pointwise(const ops::Window& window) {
  for (int axis = 0; axis < 2; ++axis) {
    if (window.size[axis] != 1 || window.stride[axis] != 1 || window.before[axis] + window.after[axis] != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace slipstream::passes
