// Operators that address elements by the values of a tensor. An index out of range is an error at run time.
#pragma once

#include "graph/dims.h"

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

// keys to find, sorted keys, table -> rows (zero where there is none), whether each was found
struct HashtableLookup {};

// x, update, start -> y. `start` is moved as far as needed for the update to fit.
struct DynamicUpdateSlice {};

// indices, updates, [shape] -> y. Sums the updates into zeros.
struct ScatterNd {};

// x, indices [places..., coordinates], updates -> y. A copy of x in which each place, in turn, meets its window of the
// updates. Elements that fall outside x are passed over. Only `replace` takes types other than float32. In the updates,
// no axis of places comes after a window's axis that is also indexed.
struct Scatter {
  enum Kind { replace, add, mul, min, max };
  Kind kind;
  Dims indexed_axes;  // Of x, one for each coordinate. Along the others, a window starts at 0.
  Dims window_axes;   // Of the updates, in rising order. Their other axes count the places.
  Dims spanned_axes;  // Of x, one for each of those, in rising order.
};

// indices, values (or one for all), default, [shape] -> y
struct SparseToDense {};

// x, ids, [count] -> y. Combines the rows that have the same id, and drops those with a negative one.
// If `sorted`, the last operand is the ids again: they must rise, and the last of them gives the count.
struct SegmentReduce {
  enum Kind { sum, product, min, max };
  Kind kind;
  bool sorted = false;
};

// x, lengths -> y. Reverses the first `lengths[i]` steps of batch i.
struct ReverseSequence {
  int sequence_axis, batch_axis;
};

// x, diagonal -> y. Replaces the diagonals of the matrices in the last two axes; an absent x means square zeros.
struct SetDiagonal {};

// x, value, [factors] -> y. Spreads the elements `factors` apart and fills the gaps.
struct Dilate {
  Dims factors = {};
};

// seeds [hashes, bits], x, weights -> int32. Each bit is the sign of a weighted sum of fingerprints of the rows of x.
struct LshProjection {
  bool sparse;  // Gathers each hash's bits into one number.
};

// The next two always become constants.
struct Where {};   // [x] -> the coordinates of the elements that are not zero
struct Unique {};  // [x] -> its distinct values in order of appearance, the place of each element among them

}  // namespace slipstream::ops
