#pragma once

#include <cstddef>
#include <cstdint>

#include "base/index.h"

namespace slipstream::kernels {

// How a kernel finds or leaves numbers in memory. No epilogue writes f16.
enum class Storage : uint8_t { f32, i32, i16, i8, u8, f16 };

[[gnu::always_inline]] constexpr Index size_of(Storage storage) {
  return storage <= Storage::i32 ? 4 : (storage == Storage::i8 || storage == Storage::u8 ? 1 : 2);
}

// The addresses of an image's pixels or a matrix's rows: first + line x line_step + x x step, in bytes.
struct Walk {
  std::byte* first = nullptr;
  Index step = 0;
  Index line_step = 0;
};

}  // namespace slipstream::kernels
