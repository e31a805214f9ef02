// softmax(scale x query key' + mask) value, for some queries of one head, without ever holding all the scores.
#pragma once

#include "base/index.h"

namespace slipstream::kernels {

// Keys or values. Their rows in memory run along the depth or, if they are transposed, along the sequence.
struct AttentionMatrix {
  Index depth;
  Index stride;  // From one row to the next.
  bool is_transposed;
  const float* first = nullptr;
};

// Strides are in floats.
struct AttentionHead {
  Index queries, keys;
  AttentionMatrix key, value;
  float scale;
  float logit_cap;  // If positive, scores become cap x tanh(score / cap) before the mask is added.
  Index query_stride, output_stride, mask_query_stride;
  Index mask_key_stride;   // 0 or 1.
  bool may_cross = false;  // As crossing.h describes it.
  const float* query = nullptr;
  const float* mask = nullptr;  // May stay null.
  float* output = nullptr;
};

struct AttentionKernels {
  Index panel_queries;  // It works on this many at once.
  Index (*scratch_floats)(const AttentionHead& head);
  void (*attend)(const AttentionHead& head, float* scratch);
  // Converters write a padding mask out for each query. One row of it then serves for all.
  bool (*has_equal_rows)(const float* mask, Index rows, Index columns, Index stride);
};

// For the few queries of decoding, which would leave most lanes of a panel idle. Threads can share the keys.
struct DecodingKernels {
  static constexpr Index kMostParts = 4;

  Index (*scratch_floats)(const AttentionHead& head);
  Index (*partial_floats)(const AttentionHead& head);
  void (*attend_part)(const AttentionHead& head, Index part, Index parts, float* partial, float* scratch);
  // Writes the output. The partial results lie one after the other.
  void (*join_parts)(const AttentionHead& head, Index parts, const float* partials);
};

}  // namespace slipstream::kernels
