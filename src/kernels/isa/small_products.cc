#include "kernels/small_products.h"

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

struct SmallProduct {
  const float *left, *right;
  float* out;
};

// The last tile of either axis overlaps the one before it.
template <int kRows, int kVectors, class... Count>
SLIPSTREAM_INLINE void multiply_in_tiles(const SmallProducts& shape, const SmallProduct& one, Count... count) {
  for (Index next_row = 0; next_row < shape.rows; next_row += kRows) {
    const Index row = least(next_row, shape.rows - kRows);
    for (Index next = 0; next < shape.columns; next += kVectors * kLanes) {
      Index columns[kVectors];
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] =
          greatest<Index>(0, least(next + v * kLanes, shape.columns - kLanes));
      F32 sums[kRows][kVectors] = {};
      const float *left = one.left + row * shape.left_row_step, *right = one.right;
      for (Index k = 0; k < shape.depth; ++k, left += shape.left_depth_step, right += shape.right_depth_step) {
        F32 weights[kVectors];
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(right + columns[v], count...);
        SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
          const F32 value = load_splat(left + r * shape.left_row_step);
          SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(value, weights[v], sums[r][v]);
        }
      }
      SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
        SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v)
            store(one.out + (row + r) * shape.columns + columns[v], sums[r][v], count...);
      }
    }
  }
}

// A row that is shorter than a vector is read and written as a whole one, except near the end of the batch. Rows are
// written in order, so those that follow overwrite what spills.
template <int kRows, int kVectors>
void multiply_each(const SmallProducts& given, const float* left, const float* right, float* out) {
  const SmallProducts shape = given;  // Stores cannot change a copy.
  const Index out_size = shape.rows * shape.columns, spill = kLanes - shape.columns;
  for (Index later = shape.count - 1; later >= 0; --later) {
    const Index i = shape.count - 1 - later;
    const SmallProduct one{left + i * shape.left_matrix_step, right + i * shape.right_matrix_step, out + i * out_size};
    if (kVectors == 1 && spill > later * least(out_size, shape.right_matrix_step)) {
      multiply_in_tiles<kRows, 1>(shape, one, shape.columns);
    } else {
      multiply_in_tiles<kRows, kVectors>(shape, one);
    }
  }
}

template <int kRows = 5>
void multiply_small(const SmallProducts& shape, const float* left, const float* right, float* out) {
  if constexpr (kRows > 1) {
    // The fewest tiles, and then the least overlap.
    if (ceil_div(shape.rows, kRows - 1) == ceil_div(shape.rows, kRows))
      return multiply_small<kRows - 1>(shape, left, right, out);
  }
  (shape.columns > kLanes ? multiply_each<kRows, 2> : multiply_each<kRows, 1>)(shape, left, right, out);
}

}  // namespace

extern const SmallProductKernels small_product_kernels = {multiply_small<>};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
