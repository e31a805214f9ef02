// Convolutions and matrix products.
#include <algorithm>
#include <utility>

#include "backends/reference/products.h"
#include "backends/reference/sliding.h"

namespace slipstream::reference {
namespace {

// Dynamic range has one scale for each image.
Factors read_images(const Operands& o, bool asymmetric) {
  Factors factors = read_factors(o);
  if (is_dynamic_range(o)) round_dynamically(factors.x, o.in().count() / o.in().shape[0], asymmetric);
  return factors;
}

// The filter is [taps, depth, outputs], where depth is a group's share of the input channels.
Reals convolve(const Reals& x, const Reals& filter, Index depth, const ops::Window& window, const Operands& o) {
  const Index inputs = o.in().shape.back(), outputs = o.out().shape.back();
  const Index groups = inputs / depth, columns = outputs / groups;
  Sliding sliding(window, o.in().shape, o.out().shape);
  Reals sums(o.out().count());
  for (Index place = 0; place < sliding.places(); ++place) {
    for (const auto [pixel, tap] : sliding.taps(place)) {
      for (Index group = 0; group < groups; ++group) {
        add_vector_times_matrix(&sums[place * outputs + group * columns], columns, &x[pixel * inputs + group * depth],
                                depth, &filter[tap * depth * outputs + group * columns], outputs);
      }
    }
  }
  return sums;
}

// The window slides over the output, and each input pixel adds to all that it covers.
Reals spread(const Reals& x, const Reals& filter, const ops::Window& window, const Operands& o) {
  const Index inputs = o.in().shape.back(), outputs = o.out().shape.back();
  Sliding sliding(window, o.out().shape, o.in().shape);
  Reals sums(o.out().count());
  for (Index place = 0; place < sliding.places(); ++place) {
    for (const auto [pixel, tap] : sliding.taps(place)) {
      add_vector_times_matrix(&sums[pixel * outputs], outputs, &x[place * inputs], inputs,
                              &filter[tap * inputs * outputs], outputs);
    }
  }
  return sums;
}

bool scales_differ(const Quantization& quantization) {
  if (!quantization.varying) return false;
  const std::vector<float>& scales = quantization.varying->scales;
  return std::count(scales.begin(), scales.end(), scales[0]) < std::ssize(scales);
}

void run(const ops::Conv2D& op, const Operands& o) {
  const auto [x, filter] = read_images(o, scales_differ(o.in(1).quantization));
  const Dims& shape = o.in(1).shape;
  finish_product(convolve(x, transposed(filter, shape, {1, 2, 3, 0}), shape[3], op.window, o), op.activation, o);
}

void run(const ops::Conv3D& op, const Operands& o) {
  const auto [x, filter] = read_factors(o);
  finish_product(convolve(x, filter, o.in(1).shape[3], op.window, o), op.activation, o);
}

void run(const ops::TransposeConv2D& op, const Operands& o) {
  const auto [x, filter] = read_images(o, true);
  finish_product(spread(x, transposed(filter, o.in(1).shape, {1, 2, 3, 0}), op.window, o), op.activation, o);
}

void run(const ops::TransposeConv3D& op, const Operands& o) {
  const auto [x, filter] = read_factors(o);
  finish_product(spread(x, transposed(filter, o.in(1).shape, {0, 1, 2, 4, 3}), op.window, o), op.activation, o);
}

void run(const ops::DepthwiseConv2D& op, const Operands& o) {
  const auto [input, filter] = read_images(o, true);
  const Index channels = o.out().shape[3], count = o.in().count();
  const Reals x = broadcast_to(input, {count, 1}, {count, channels / o.in().shape[3]});
  Sliding sliding(op.window, o.in().shape, o.out().shape);
  Reals sums(o.out().count());
  for (Index place = 0; place < sliding.places(); ++place) {
    for (const auto [pixel, tap] : sliding.taps(place)) {
      add_products(&sums[place * channels], &x[pixel * channels], &filter[tap * channels], channels);
    }
  }
  finish_product(std::move(sums), op.activation, o);
}

void run(const ops::FullyConnected& op, const Operands& o) {
  auto [x, weights] = read_factors(o);
  const Index outputs = o.in(1).shape[0], depth = o.in(1).shape[1];
  if (is_dynamic_range(o)) round_dynamically(x, depth, op.asymmetric_inputs);
  weights = transposed(weights, o.in(1).shape, {1, 0});
  Reals sums(o.out().count());
  for (Index row = 0; row < o.out().count() / outputs; ++row) {
    add_vector_times_matrix(&sums[row * outputs], outputs, &x[row * depth], depth, weights.data(), outputs);
  }
  finish_product(std::move(sums), op.activation, o);
}

// Swaps the last two axes of both the values and their shape.
void transpose_matrices(Reals& values, Dims& shape) {
  const int rank = shape.size();
  values = transposed(values, {elements(shape, 0, rank - 2), shape[rank - 2], shape[rank - 1]}, {0, 2, 1});
  std::swap(shape[rank - 2], shape[rank - 1]);
}

// Where the matrix starts that an operand brings to each matrix of the result.
Integers matrix_offsets(const Dims& operand, Dims result) {
  const Dims strides = broadcast_strides(operand, result);
  result[result.size() - 2] = result.back() = 1;
  return strided_offsets(result, strides);
}

void run(const ops::MatMul& op, const Operands& o) {
  auto [a, b] = read_factors(o);
  Dims a_shape = o.in(0).shape, b_shape = o.in(1).shape;
  if (op.transpose_a) transpose_matrices(a, a_shape);
  if (op.transpose_b) transpose_matrices(b, b_shape);
  const Index rows = a_shape[a_shape.size() - 2], depth = a_shape.back(), columns = b_shape.back();
  if (is_dynamic_range(o)) round_dynamically(a, depth, op.asymmetric_inputs);
  const Integers a_first = matrix_offsets(a_shape, o.out().shape), b_first = matrix_offsets(b_shape, o.out().shape);
  Reals sums(o.out().count());
  for (Index matrix = 0; matrix < std::ssize(a_first); ++matrix) {
    for (Index row = 0; row < rows; ++row) {
      add_vector_times_matrix(&sums[(matrix * rows + row) * columns], columns, &a[a_first[matrix] + row * depth], depth,
                              &b[b_first[matrix]], columns);
    }
  }
  finish_product(std::move(sums), {}, o);
}

constexpr Kernel kConvolutionKernels[] = {
    kernel<ops::Conv2D, run>("conv"),
    kernel<ops::DepthwiseConv2D, run>("depthwise"),
    kernel<ops::TransposeConv2D, run>("transpose_conv"),
    kernel<ops::Conv3D, run>("conv_3d"),
    kernel<ops::TransposeConv3D, run>("transpose_conv_3d"),
    kernel<ops::FullyConnected, run>("fully_connected"),
    kernel<ops::MatMul, run>("matmul"),
};

}  // namespace

std::span<const Kernel> convolution_kernels() { return kConvolutionKernels; }

}  // namespace slipstream::reference
