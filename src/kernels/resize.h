// Kernels that change an image's resolution, one row at a time.
#pragma once

#include "kernels/storage.h"

namespace slipstream::kernels {

// An output pixel as a mixture of two input pixels, whose offsets are in elements.
struct Blend {
  Index low, high;
  float low_weight, high_weight;
};

// `stretch` may touch this many floats past the end of both its rows.
constexpr Index kStretchSlack = 16;

// For each pixel of some lines that mix the same two rows, the first channel where the mixture times `sign` is
// greatest.
struct BestOfMix {
  const float *low, *high;
  Index channels, stride;  // The rows are [channel][pixel], with channels `stride` apart.
  Index pixels;
  const Blend* blends;
  Index lines;
  float sign;
  bool rounds;  // The rows hold integers of up to 16 bits, and their mixtures are rounded as by `mix`.
  int32_t* y;   // [line][pixel]
};

// One of the input pixels under a pooling window.
struct WindowTap {
  Index offset;  // In elements.
  float position;
};

struct ResizeKernels {
  void (*stretch)(const float* x, const Blend* blends, Index pixels, Index channels, float* y);
  // Mixes two rows into f32, i8, u8 or i16. Integers are rounded to nearest, ties away from zero.
  void (*mix)(Storage type, const float* low, const float* high, const Blend& blend, Index count, void* y);
  void (*best_of_mix)(const BestOfMix& call);
  // For each of `pixels` windows, `step` elements apart: the first maximum among the taps, clamped, and its position.
  void (*max_with_position)(const float* x, const WindowTap* taps, Index tap_count, Index pixels, Index step,
                            Index channels, float min, float max, float* y, float* positions);
  // The reverse, for windows that do not overlap: each tap of y gets x where the position is its own, and 0 elsewhere.
  // Returns false if a position names no tap. The taps' positions must be 0, 1, 2...
  bool (*unpool)(const float* x, const float* positions, const WindowTap* taps, Index tap_count, Index pixels,
                 Index step, Index channels, float* y);
};

}  // namespace slipstream::kernels
