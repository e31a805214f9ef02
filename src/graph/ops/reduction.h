// Operators that combine the elements along axes.
#pragma once

#include <cstdint>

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
  enum Layout { sequence_first, heads_first };  // [batch, sequence, heads, depth] or [batch, heads, sequence, depth]
  float scale = 0;                              // 0 stands for 1 / sqrt(depth) until specialisation.
  float logit_cap = 0;                          // If positive, scores become cap x tanh(score / cap).
  Layout query = sequence_first, key = sequence_first, value = sequence_first, output = sequence_first;
};

}  // namespace slipstream::ops
