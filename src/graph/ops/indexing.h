// Operators that address elements by the values of a tensor. An index out of range is an error at run time.
#pragma once

namespace slipstream::ops {

// x, indices -> y
struct Gather {
  int axis = 0;
  int batch_dims = 0;
};

// x, indices -> y
struct GatherNd {};

// table, indices -> y. Rows of a quantised table are dequantised if y is float.
struct EmbeddingLookup {};

// indices, on, off, [depth] -> y
struct OneHot {
  int axis;
};

}  // namespace slipstream::ops
