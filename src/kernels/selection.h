// Finding the largest values. NaN counts as less than any number.
#pragma once

#include <cstdint>

#include "kernels/storage.h"

namespace slipstream::kernels {

// Arrays of keys are read and written in whole vectors, so they carry this many spare entries.
constexpr Index kKeySlack = 16;

struct SelectionKernels {
  // The largest stored number among the first `columns` of each row, from f32 or u8. `step` counts elements.
  void (*row_maxima)(const void* x, Storage storage, Index step, Index rows, Index columns, float* maxima);
  // Turns values into integers of the same order, and keeps a few more than the largest `k`, and all that tie with
  // those, in the order in which they came. Returns how many. All three arrays must have room for all.
  Index (*shortlist)(const void* x, Storage storage, Index count, Index k, int32_t* keys, int32_t* places,
                     int32_t* scratch);
  // For each key, how many come before it when the largest is first and equal ones keep their order. Quadratic.
  void (*rank)(const int32_t* keys, Index count, int32_t* ranks);
};

}  // namespace slipstream::kernels
