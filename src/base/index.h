// Sizes, extents and offsets. They are signed, so that differences and padding need no care.
#pragma once

#include <cstdint>

namespace slipstream {

using Index = int64_t;

// Always inlined, since kernels of every instruction set share them (see kernels/simd/vector.h).
[[gnu::always_inline]] constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
[[gnu::always_inline]] constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

// For sizes that come from a model. They throw on overflow.
Index checked_add(Index a, Index b);
Index checked_multiply(Index a, Index b);

}  // namespace slipstream
