// The right-hand side of a product, in the form that the kernels read.
#pragma once

#include <vector>

#include "backends/opencl/builder.h"

namespace slipstream::opencl {

// Where a tensor keeps the matrices of a product.
struct WeightView {
  enum Axis { outer, inner, tap_y, tap_x, depth, column };  // The first two count matrices.

  Operand computed;  // If the tensor is not constant.
  const Tensor& tensor;
  Dims extents, strides;
  Index first = 0;

  Index matrices() const { return extents[outer] * extents[inner]; }
  Index taps() const { return extents[tap_y] * extents[tap_x]; }
};

// Depth and columns are padded to quads. For integer products the layout is [matrix][tap][depth / 4][column][4], and
// for float ones [matrix][tap][depth][column]. Integer weights of a float product stay bytes, and leave their scales to
// the epilogue, unless those vary along the depth.
struct PackedWeights {
  Operand operand;
  std::vector<int32_t> sums;  // Of each padded column of each matrix, as signed bytes. Only for constant integers.
};

PackedWeights pack_weights(Builder& builder, const WeightView& view, bool is_integer);

// A constant as the storage that float kernels read it in.
Storage weight_storage(const Builder& builder, const Tensor& weights);

// The constants that turn sums into steps of y, as `requantize` in cl/common.cl reads them.
class Requantization {
 public:
  // The node is a convolution or a matrix product.
  Requantization(const Builder& builder, const Node& node);

  // Appends `count` channels, padded to quads. `offsets`, if not null, are added to their biases.
  void append(Index first_channel, Index count, const int32_t* offsets);
  const std::vector<int32_t>& table() const { return table_; }

 private:
  const Tensor &x_, &w_, &y_;
  bool is_fixed_point_;
  std::vector<Index> biases_;
  std::vector<int32_t> table_;
};

}  // namespace slipstream::opencl
