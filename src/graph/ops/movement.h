// Operators that rearrange elements without arithmetic. Stored values are copied whatever the quantisation, except
// that Concat requantises inputs whose quantisation differs from the output's.
#pragma once

#include "graph/dims.h"

namespace slipstream::ops {

// x, [shape] -> y. `shape` serves when the operand is absent; one extent may be -1.
struct Reshape {
  Dims shape = {};
};

// x -> y. With no axes, all of extent 1. Becomes a Reshape.
struct Squeeze {
  Dims axes;
};

// x, [axis] -> y. Becomes a Reshape.
struct ExpandDims {};

// x -> y. The same bytes as another type; the last axis absorbs a difference in width.
struct Bitcast {};

// x, [permutation] -> y
struct Transpose {
  Dims permutation = {};
};

// x, [begin], [size] -> y. Once specialised, it takes `extent` elements `step` apart from `begin` on each axis of x;
// the output's shape may lack or add axes of extent 1.
struct Slice {
  Dims begin = {};
  Dims step = {};
  Dims extent = {};
};

// x, [begin], [end], [strides] -> y. Becomes a Slice.
struct StridedSlice {
  int begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
  bool end_is_offset;
};

// x, [axes] -> y. Becomes a Slice.
struct Reverse {};

// xs... -> y
struct Concat {
  int axis;
};

// xs... -> y, along a new axis.
struct Pack {
  int axis;
};

// x, [axis], [sizes] -> ys... The parts are equal if `sizes` is absent.
struct Split {
  int axis = 0;
};

// x -> ys..., each without the axis.
struct Unpack {
  int axis;
};

// x, value, [paddings] -> y. An absent value means the real number 0.
struct Pad {
  enum Mode { constant, reflect, symmetric };
  Mode mode = constant;
  Dims before = {};
  Dims after = {};
};

// x, [shape] -> y. Also FILL, with a scalar x.
struct Broadcast {};

// x, [multiples] -> y
struct Tile {};

// x -> y
struct DepthToSpace {
  Index block;
};
struct SpaceToDepth {
  Index block;
};

// x, [block], [paddings] -> y
struct SpaceToBatch {
  Dims block = {}, before = {}, after = {};  // Per spatial axis.
};

// x, [block], [crops] -> y
struct BatchToSpace {
  Dims block = {}, before = {}, after = {};
};

// The next five always become constants.
struct ShapeOf {};        // x -> its extents
struct RankOf {};         // x -> the number of its axes
struct ZerosLike {};      // x -> y
struct BroadcastArgs {};  // [a], [b] -> the shape that both broadcast to
struct Range {};          // [start], [limit], [step] -> y

}  // namespace slipstream::ops
