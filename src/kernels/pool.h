// Pools go down the lines of the window, and then along the one line that this gives: in two passes, or in registers.
#pragma once

#include "kernels/convert.h"
#include "kernels/epilogue.h"

namespace slipstream::kernels {

// An average of integers is rounded half away from zero, as LiteRT does; ties are common there.
enum class PoolKind { max, average, l2 };

// The maxima of bytes are bytes of the same type. All other results are floats.
[[gnu::always_inline]] constexpr bool pools_bytes(PoolKind kind, Storage storage) {
  return kind == PoolKind::max && (storage == Storage::i8 || storage == Storage::u8);
}

// Neighbouring pixels of one line of output.
struct PoolCall {
  PoolKind kind;
  Storage storage;
  const std::byte* const* lines;  // The window's lines that exist, each at the first pixel that is needed.
  Index line_count;
  Index input_step, input_width;
  Index window, stride, before;  // Along the line.
  Index width, channels;
  std::byte* columns;  // Room for a result for each pixel of the input's width, and a vector more.
  float zero;          // Taken off results that are floats.
  Bounds bounds;       // Of the results.
  std::byte* out;
  Index out_step;
};

struct PoolKernels {
  void (*pool_line)(const PoolCall& call);
  // Passes densely packed floats, which have a vector's slack, through an epilogue. They begin at `first_channel`.
  void (*finish_line)(const float* values, Index width, Index first_channel, Index channels, const Epilogue& epilogue,
                      const Walk& residual, const Walk& out);
};

}  // namespace slipstream::kernels
