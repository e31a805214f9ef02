// softmax(scale x query key' + mask) value, for some queries of one head, without ever holding all the scores.
#pragma once

#include "base/index.h"

namespace slipstream::kernels {

// Strides are in floats, from one query or key to the next.
struct AttentionHead {
  Index queries, keys, depth, value_depth;
  float scale;
  float logit_cap;  // If positive, scores become cap x tanh(score / cap) before the mask is added.
  Index query_stride, key_stride, value_stride, output_stride;
  Index mask_query_stride;
  Index mask_key_stride;  // 0 or 1.
  const float* query = nullptr;
  const float* key = nullptr;
  const float* value = nullptr;
  const float* mask = nullptr;  // May stay null.
  float* output = nullptr;
};

struct AttentionKernel {
  Index query_step;  // It works on this many queries at once.
  Index (*scratch_floats)(const AttentionHead& head);
  void (*run)(const AttentionHead& head, float* scratch);
};

struct AttentionKernels {
  AttentionKernel many_queries;
  AttentionKernel few_queries;  // For decoding, where most lanes of the other would be idle.
  // Converters write a padding mask out for each query. One row of it then serves for all.
  bool (*has_equal_rows)(const float* mask, Index rows, Index columns, Index stride);
};

}  // namespace slipstream::kernels
