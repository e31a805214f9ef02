// From a run-time Storage to code for its type, and from that type to real numbers.
#pragma once

#include <type_traits>

#include "kernels/simd/vector.h"
#include "kernels/storage.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

// Calls `body` with a value of the type: float, int8_t, uint8_t or int16_t.
template <class Body>
SLIPSTREAM_INLINE void with_real_type(Storage type, Body body) {
  if (type == Storage::f32) return body(float{});
  if (type == Storage::i8) return body(int8_t{});
  return type == Storage::u8 ? body(uint8_t{}) : body(int16_t{});
}

template <class T, class... Count>
SLIPSTREAM_INLINE F32 load_real(const T* from, float scale, int32_t zero, Count... count) {
  if constexpr (std::is_integral_v<T>) {
    return to_float(load_ints(from, count...) - zero) * scale;
  } else {
    return load(from, count...) * scale;
  }
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
