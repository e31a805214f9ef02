#include "graph/limits.h"

#include "base/error.h"

namespace slipstream {

void check_shape(const Dims& shape) {
  Index count = 1;
  for (const Index extent : shape) {
    require(extent >= 0, "the impossible shape ", shape, " has a negative extent");
    require(!__builtin_mul_overflow(count, std::max<Index>(extent, 1), &count) && count <= kMaxElements,
            "the impossible shape ", shape, " is past the limit of ", kMaxElements, " elements");
  }
}

}  // namespace slipstream
