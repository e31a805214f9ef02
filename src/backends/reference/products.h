// What convolutions and matrix products share. All of them sum in double, which is exact for integers.
#pragma once

#include "backends/reference/kernel.h"

namespace slipstream::reference {

// The two sides of a product. With a quantised x they are the stored integers less their zero points; otherwise they
// are real numbers.
struct Factors {
  Reals x, weights;
};
Factors read_factors(const Operands& o);

// Whether x is float and the weights are integers, which means that x is rounded to 8 bits at each call.
bool is_dynamic_range(const Operands& o);

// Rounds each run of `run` values to 8 bits, on a scale that covers it, and back.
void round_dynamically(Reals& values, Index run, bool asymmetric);

// Adds the bias (input 2) along the last axis, requantises, clamps and writes the output.
void finish_product(Reals sums, const ops::Clamp& activation, const Operands& o);

Reals transposed(const Reals& values, const Dims& shape, const Dims& permutation);

// sums[j] += the sum over i of x[i] * matrix[i * row_stride + j]
void add_vector_times_matrix(double* sums, Index columns, const double* x, Index depth, const double* matrix,
                             Index row_stride);

// sums[i] += a[i] * b[i]
void add_products(double* sums, const double* a, const double* b, Index count);

}  // namespace slipstream::reference
