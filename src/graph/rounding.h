#pragma once

#include "graph/graph.h"

namespace slipstream {

// How 8-bit results are rounded. The two differ by at most one step in an operator, but steps add up through a network,
// so each host's users get the one that they had.
enum class Rounding {
  float32,      // Once, as XNNPACK does.
  fixed_point,  // Twice, through a 31-bit multiplier: the very bits of LiteRT's own kernels.
};

inline bool is_quantized_byte(const Tensor& tensor) {
  return (tensor.type == DType::i8 || tensor.type == DType::u8) && tensor.quantization;
}

// From a convolution's or a matrix product's sum to its output's steps, for fixed-point rounding. LiteRT's older
// kernels round the first product to float.
inline double fixed_point_factor(const Tensor& input, const Tensor& weights, const Tensor& output, Index channel) {
  const float scale = weights.quantization.scale_at(channel);
  const bool in_float = input.type == DType::u8 || (weights.shape.size() != 4 && !weights.quantization.varying);
  return (in_float ? input.quantization.scale * scale : double{input.quantization.scale} * scale) /
         output.quantization.scale;
}

}  // namespace slipstream
