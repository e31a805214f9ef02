#pragma once

#include "kernels/storage.h"

namespace slipstream::kernels {

// Arrays with one entry per column are read in whole vectors, so they carry this many spare entries.
constexpr Index kColumnSlack = 16;

// An activation's bounds as stored bytes, each four times over. They `apply` if they are within those of the type.
struct ByteBounds {
  int32_t min = 0, max = 0;
  bool apply = false;
};

// What happens to a tile of sums while it is still in registers, in this order. Null arrays are skipped.
struct Epilogue {
  const float* scale = nullptr;
  const float* bias = nullptr;
  Index residual_columns = 0;  // How many leading columns have a float residual added.
  const float* residual_weights = nullptr;
  const float* slope = nullptr;  // Multiplies negative values.
  bool hard_swish = false;
  float min = -__builtin_inff();
  float max = __builtin_inff();
  bool residual_is_last = false;  // Added here, not above.
  bool rounds = false;            // To whole numbers, though stored as f32. Narrower storage always does.
  int32_t offset = 0;             // Added after rounding, for 8-bit storage only.
  bool saturates = false;         // After `scale` the values fit 32 bits, and need only saturating to bytes...
  ByteBounds byte_bounds = {};    // ...and then these, which are quicker there than `min` and `max` are on floats.
  // i32 stands for the sums as they are, whether integer or float: nothing above applies.
  Storage storage = Storage::f32;
};

}  // namespace slipstream::kernels
