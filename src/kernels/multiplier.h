#pragma once

#include <cstdint>

namespace slipstream::kernels {

// Stands for mantissa x 2^(exponent - 31).
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;
};

// As LiteRT makes it. Tiny factors become 0, and huge ones 2^29.
[[gnu::always_inline]] inline Multiplier multiplier_for(double factor) {
  int exponent = 0;
  int64_t mantissa = __builtin_llround(__builtin_frexp(factor < 0x1p29 ? factor : 0x1p29, &exponent) * 0x1p31);
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<int32_t>(mantissa), exponent};
}

}  // namespace slipstream::kernels
