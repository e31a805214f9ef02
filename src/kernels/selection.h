// Finding the largest values, among which NaN counts as less than any number, and the boxes that overlap.
#pragma once

#include <cstdint>

#include "kernels/storage.h"

namespace slipstream::kernels {

// Arrays of keys are read and written in whole vectors, so they carry this many spare entries.
constexpr Index kKeySlack = 16;

struct Box {
  float top, left, bottom, right;
};

struct SelectionKernels {
  // The largest stored number among the first `columns` of each row, from f32 or u8. `step` counts elements.
  void (*row_maxima)(const void* x, Storage storage, Index step, Index rows, Index columns, float* maxima);
  // Turns values into integers of the same order, and keeps a few more than the largest `k`, and all that tie with
  // those, in the order in which they came. Returns how many. All three arrays must have room for all.
  Index (*shortlist)(const void* x, Storage storage, Index count, Index k, int32_t* keys, int32_t* places,
                     int32_t* scratch);
  // For each key, how many come before it when the largest is first and equal ones keep their order. Quadratic.
  void (*rank)(const int32_t* keys, Index count, int32_t* ranks);
  // The last of `count` boxes whose intersection over the union with `box` is not below `least`, or else -1. Their
  // sides lie in four arrays with the keys' slack, `step` floats apart, in the order of a Box.
  Index (*last_overlapping)(const Box& box, const float* sides, Index step, Index count, float least);
};

}  // namespace slipstream::kernels
