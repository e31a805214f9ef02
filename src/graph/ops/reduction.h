// Operators that combine the elements along axes.
#pragma once

#include <cstdint>

#include "graph/dims.h"

namespace slipstream::ops {

// x, [axes] -> y
struct Reduce {
  enum Kind { sum, mean, product, min, max, any, all };
  Kind kind;
  bool keep_dims = false;
  uint32_t axes = 0;  // Bit i stands for axis i.
};

// x, [axis] -> the first place of the extreme value
struct ArgReduce {
  enum Kind { min, max };
  Kind kind;
  int axis = 0;
};

// x, [axis] -> y
struct CumulativeSum {
  bool exclusive, reverse;
  int axis = 0;
};

// x, [k] -> values, indices. Along the last axis, the largest first.
struct TopK {};

// x -> y, along the last axis.
struct Softmax {
  float beta = 1;
  bool log = false;
};

// x, gain, bias -> y, along the last axis. Gain and bias are vectors, and either may be absent.
struct Normalize {
  enum Kind {
    layer,  // (x - mean) / sqrt(variance + epsilon)
    rms,    // x / sqrt(mean of squares + epsilon)
    l2,     // x / max(sqrt(sum of squares), epsilon)
  };
  Kind kind;
  float epsilon;
};

// x -> y
struct LocalResponseNorm {
  int radius;
  float bias, alpha, beta;
};

// query, key, value, mask -> softmax(scale x query key' + mask) value
// Key and value may have fewer heads than the query. The mask may be absent, and broadcasts to
// [batch, heads, queries, keys].
struct Attention {
  enum Layout {
    sequence_first,  // [batch, sequence, heads, depth]
    heads_first,     // [batch, heads, sequence, depth]
    sequence_last,   // [batch, heads, depth, sequence], for the key and the value alone
  };
  float scale = 0;      // 0 stands for 1 / sqrt(depth) until specialisation.
  float logit_cap = 0;  // If positive, scores become cap x tanh(score / cap).
  Layout query = sequence_first, key = sequence_first, value = sequence_first, output = sequence_first;
};

// The permutation between a layout and `heads_first`, in either direction.
inline Dims head_order(Attention::Layout layout) {
  if (layout == Attention::sequence_last) return {0, 1, 3, 2};
  return layout == Attention::heads_first ? Dims{0, 1, 2, 3} : Dims{0, 2, 1, 3};
}

}  // namespace slipstream::ops
