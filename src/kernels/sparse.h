// Rows of float activations times weights that are mostly zero. The lanes run across the rows, so that a weight that is
// left out saves whole vectors of work.
#pragma once

#include "kernels/epilogue.h"

namespace slipstream::kernels {

// Rows are taken this many vectors at a time.
constexpr int kSparseVectors = 4;

struct SparseWeight {
  uint32_t offset;  // Its depth, times the bytes of kSparseVectors vectors.
  float value;
};

struct SparseCall {
  Index rows, depth, columns;
  Walk activations, out, residual;  // Their rows are one line.
  const SparseWeight* weights;      // Column after column.
  const uint32_t* counts;           // Of each column's weights.
  const float* initial;             // What each column's sum starts from.
  Epilogue epilogue;
};

struct SparseKernels {
  // The scratch holds kSparseVectors vectors for each depth, up to a whole vector of depths.
  void (*multiply)(const SparseCall& call, std::byte* scratch);
};

}  // namespace slipstream::kernels
