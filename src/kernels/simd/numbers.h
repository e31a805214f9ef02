// From a run-time Number to code for its type.
#pragma once

#include "kernels/movement.h"
#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Calls `body` with a value of the type: float, int8_t, uint8_t or int16_t.
template <class Body>
SLIPSTREAM_INLINE void with_type(Number type, Body body) {
  if (type == Number::f32) return body(float{});
  if (type == Number::i8) return body(int8_t{});
  return type == Number::u8 ? body(uint8_t{}) : body(int16_t{});
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
