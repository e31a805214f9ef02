// Fourier and Hadamard transforms. In the former, each lane of a vector holds a signal of its own, so a call takes up
// to `Table::lanes` of them.
#pragma once

#include <cstdint>

#include "base/index.h"

namespace slipstream::kernels {

// For a complex transform of `points` values, a power of two.
struct FftTables {
  Index points;
  const float* turns;       // exp(-i pi k / points) as (real, imaginary), for k from 0 to `points`.
  const int32_t* reversed;  // Each position with its bits in reverse order.
};

// The scratch that a transform needs, in vectors.
[[gnu::always_inline]] constexpr Index fft_scratch_vectors(Index points) { return 4 * points + 48; }

constexpr Index kLeastHadamardSize = 16;

enum class ComplexPart { real, imaginary, magnitude };

struct SignalKernels {
  // Pads `rows` rows of `length` real values to 2 x points, and writes the points + 1 complex bins of each, densely.
  void (*transform_rows)(const FftTables& tables, const float* x, Index x_step, Index rows, Index length, float* y,
                         float* scratch);
  // Transforms `columns` neighbouring columns of complex values in place. `step` counts floats.
  void (*transform_columns)(const FftTables& tables, float* values, Index step, Index columns, float* scratch);
  void (*complex_part)(ComplexPart part, const float* x, Index count, float* y);
  // Of `count` runs of `size`, a power of two from kLeastHadamardSize up.
  void (*hadamard)(const float* x, Index count, Index size, float scale, float* y);
};

}  // namespace slipstream::kernels
