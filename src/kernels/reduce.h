// Sums, products and extremes along an axis of f32, i8, u8 or i16. Results are floats, and NaN passes through.
#pragma once

#include "kernels/storage.h"

namespace slipstream::kernels {

enum class Fold { sum, product, min, max };

// Each stored x counts as min(round(((x - zero_point) x scale - centre)^2 x gain), most): a squared deviation from the
// column's centre, quantised.
struct QuantizedSquares {
  float scale, zero_point;
  float gain, most;
};

struct ReduceKernels {
  // y[r] = the fold of dense row r. Products take only floats.
  void (*rows)(Fold fold, Storage type, const void* x, Index rows, Index columns, float* y);
  // y[c] = the fold of column c, and of the old y[c] if `resume`. Rows are `stride` elements apart.
  void (*columns)(Fold fold, Storage type, const void* x, Index rows, Index columns, Index stride, bool resume,
                  float* y);
  // The same two for sums of squared deviations, from a centre for each result. Only bytes need the `squares`.
  void (*row_squares)(const float* x, const float* centres, Index rows, Index columns, float* y);
  void (*column_squares)(const QuantizedSquares& squares, Storage type, const void* x, const float* centres, Index rows,
                         Index columns, Index stride, bool resume, float* y);
  // y = the sum of the table's picked rows, over `divisor`. Each pick must be within the table.
  void (*picked_rows)(const float* table, Index columns, const int32_t* picks, Index count, float divisor, float* y);
  // The first place of the least or greatest value of each row or column. A NaN wins only in the first place.
  void (*place_in_rows)(Fold fold, Storage type, const void* x, Index rows, Index columns, int32_t* y);
  void (*place_in_columns)(Fold fold, Storage type, const void* x, Index rows, Index columns, Index stride, int32_t* y);
  // Cumulative sums down the columns, in order. The stride may be negative.
  void (*running_sums)(const float* x, Index rows, Index columns, Index stride, bool exclusive, float* y);
};

}  // namespace slipstream::kernels
