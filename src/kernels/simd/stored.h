// From a run-time Storage to code for its type.
#pragma once

#include "kernels/simd/types.h"
#include "kernels/storage.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Calls `body` with a value of the type: float, int8_t, uint8_t or int16_t.
template <class Body>
SLIPSTREAM_INLINE void with_real_type(Storage type, Body body) {
  if (type == Storage::f32) return body(float{});
  if (type == Storage::i8) return body(int8_t{});
  return type == Storage::u8 ? body(uint8_t{}) : body(int16_t{});
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
