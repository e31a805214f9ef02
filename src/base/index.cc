#include "base/index.h"

#include "base/error.h"

namespace slipstream {

Index checked_add(Index a, Index b) {
  Index sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows: ", a, " + ", b);
  return sum;
}

Index checked_multiply(Index a, Index b) {
  Index product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size overflows: ", a, " x ", b);
  return product;
}

}  // namespace slipstream
