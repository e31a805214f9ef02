// Attention for a few queries. It waits for the keys and values, so each row of them is fetched ahead and read once for
// all queries. The lanes run along those rows.
#include "kernels/isa/attention_scores.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

constexpr int kRowsAtOnce = 4;
constexpr int kScoreVectors = 4;

// Calls `body(first, count, fetch)` for groups of rows, with the count as a type. The body calls `fetch` with each
// position in a row that it reaches, which asks for the same place in later rows.
template <class Body>
SLIPSTREAM_INLINE void for_each_group(const Rows& rows, Body body) {
  const Index ahead = rows.length > 256 ? kRowsAtOnce : 4 * kRowsAtOnce;
  Index row = 0;
  for (; row + kRowsAtOnce <= rows.count; row += kRowsAtOnce) {
    const float* later = rows[least(row + ahead, rows.count - kRowsAtOnce)];
    body(row, std::integral_constant<int, kRowsAtOnce>{}, [&](Index i) SLIPSTREAM_INLINE_LAMBDA {
      SLIPSTREAM_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) __builtin_prefetch(later + r * rows.stride + i);
    });
  }
  for (; row < rows.count; ++row) body(row, std::integral_constant<int, 1>{}, [](Index /*i*/) {});
}

template <int kVectors, int kRows>
SLIPSTREAM_INLINE void dot_tile(const Rows& rows, Index row, const float* x, Index x_stride, float* y, Index y_stride,
                                auto fetch) {
  F32 sums[kVectors][kRows] = {};
  for_each_vector(rows.length, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    fetch(i);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 part = load(rows[row + r] + i, rest...);
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v][r] = fma(part, load(x + v * x_stride + i, rest...), sums[v][r]);
      }
    }
  });
  SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) {
    if constexpr (kRows == 1) {
      y[v * y_stride + row] = sum_lanes(sums[v][0]);
    } else {
      const F32 four = sum_lanes_of_four(sums[v]);
      __builtin_memcpy(y + v * y_stride + row, &four, kRows * sizeof(float));
    }
  }
}

// y[vector][row] = the dot product of x[vector] with the row
void dot_rows(const Rows& rows, const Rows& x, float* y, Index y_stride) {
  for_each_group(rows, [&](Index row, auto count, auto fetch) SLIPSTREAM_INLINE_LAMBDA {
    const Index first = 2 - x.count % 2;
    if (first == 1) dot_tile<1, count>(rows, row, x[0], x.stride, y, y_stride, fetch);
    if (first == 2) dot_tile<2, count>(rows, row, x[0], x.stride, y, y_stride, fetch);
    for (Index v = first; v < x.count; v += 2) {
      dot_tile<2, count>(rows, row, x[v], x.stride, y + v * y_stride, y_stride, [](Index /*i*/) {});
    }
  });
}

// `y` has whole vectors.
template <int kRows>
SLIPSTREAM_INLINE void add_rows(const Rows& rows, Index row, const float* x, float* y, auto fetch) {
  F32 factors[kRows];
  SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) factors[r] = load_splat(x + row + r);
  for_each_vector(rows.length, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    fetch(i);
    F32 sum = load(y + i);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) sum = fma(factors[r], load(rows[row + r] + i, rest...), sum);
    store(y + i, sum);
  });
}

// y[vector] = the sum of all rows, each times x[vector][row]
void mix_rows(const Rows& rows, const Rows& x, float* y, Index y_stride) {
  for (Index v = 0; v < x.count; ++v) {
    for (Index i = 0; i < rows.length; i += kLanes) store(y + v * y_stride + i, F32{});
  }
  for_each_group(rows, [&](Index row, auto count, auto fetch) SLIPSTREAM_INLINE_LAMBDA {
    add_rows<count>(rows, row, x[0], y, fetch);
    for (Index v = 1; v < x.count; ++v) add_rows<count>(rows, row, x[v], y + v * y_stride, [](Index /*i*/) {});
  });
}

// What a part of the keys gives one query: the weighted sum of their values, their largest score and their total
// weight.
Index sum_floats(const AttentionHead& head) { return round_up(head.value.depth, kLanes); }
Index query_floats(const AttentionHead& head) { return sum_floats(head) + kLanes; }
Index partial_floats(const AttentionHead& head) { return head.queries * query_floats(head); }
enum { kLargest, kTotal };

Index score_floats(Index keys) { return round_up(keys, kScoreVectors * kLanes); }
Index scratch_floats(const AttentionHead& head) { return head.queries * score_floats(head.keys); }

// Turns a query's products with the keys into weights.
void weigh(const AttentionHead& head, Index query, Keys keys, float* scores, float* summary) {
  const Index count = keys.count(), padded = score_floats(count);
  for (Index i = 0; i < count; i += kLanes) store(scores + i, load(scores + i) * head.scale);
  if (head.logit_cap > 0) cap_logits(scores, count, head.logit_cap);
  if (head.mask != nullptr) {
    const float* mask = head.mask + query * head.mask_query_stride + keys.begin * head.mask_key_stride;
    for_each_vector(count, [&](Index i, auto... rest) {
      store(scores + i, load(scores + i) + (head.mask_key_stride == 0 ? splat(*mask) : load(mask + i, rest...)));
    });
  }
  for (Index i = count; i < padded; ++i) scores[i] = -kInfinity;

  F32 lanes = splat(-__FLT_MAX__), total = {};  // Finite, so that a part that is all masked gives no NaN.
  for (Index i = 0; i < padded; i += 2 * kLanes) {
    lanes = at_least(lanes, at_least(load(scores + i), load(scores + i + kLanes)));
  }
  const float largest = fold_lanes(lanes, [](F32 a, F32 b) { return at_least(a, b); });
  for (Index i = 0; i < padded; i += kScoreVectors * kLanes) {
    F32 weights[kScoreVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kScoreVectors; ++v) weights[v] = load(scores + i + v * kLanes) - largest;
    exp_of_negatives(weights);
    SLIPSTREAM_UNROLL for (int v = 0; v < kScoreVectors; ++v) {
      store(scores + i + v * kLanes, weights[v]);
      total += weights[v];
    }
  }
  summary[kLargest] = largest;
  summary[kTotal] = sum_lanes(total);
}

void attend_part(const AttentionHead& head, Index part, Index parts, float* partial, float* scores) {
  constexpr Index kLeastKeys = 64;
  const Keys visible = visible_keys(head, 0, head.queries);
  const Index share = round_up(ceil_div(visible.count(), parts), kLeastKeys);
  const Keys keys = {least(visible.end, visible.begin + part * share),
                     least(visible.end, visible.begin + (part + 1) * share)};
  const Index stride = score_floats(keys.count());

  const Rows queries = {head.query, head.queries, head.key.depth, head.query_stride};
  if (keys.count() > 0)
    (head.key.is_transposed ? mix_rows : dot_rows)(rows_of(head.key, keys), queries, scores, stride);
  for (Index query = 0; query < head.queries; ++query) {
    weigh(head, query, keys, scores + query * stride, partial + query * query_floats(head) + sum_floats(head));
  }
  const Rows weights = {scores, head.queries, keys.count(), stride};
  if (keys.count() == 0) return mix_rows({nullptr, 0, head.value.depth, 0}, weights, partial, query_floats(head));
  (head.value.is_transposed ? dot_rows : mix_rows)(rows_of(head.value, keys), weights, partial, query_floats(head));
}

void join_parts(const AttentionHead& head, Index parts, const float* partials) {
  const Index step = partial_floats(head);
  for (Index query = 0; query < head.queries; ++query) {
    const float *sums = partials + query * query_floats(head), *summaries = sums + sum_floats(head);
    float largest = summaries[kLargest], total = 0, shares[DecodingKernels::kMostParts];
    for (Index part = 1; part < parts; ++part) largest = greatest(largest, summaries[part * step + kLargest]);
    for (Index part = 0; part < parts; ++part) {
      F32 share[] = {splat(summaries[part * step + kLargest] - largest)};
      exp_of_negatives(share);
      shares[part] = share[0][0];
      total += shares[part] * summaries[part * step + kTotal];
    }
    const float scale = 1 / total;
    for_each_vector(head.value.depth, [&](Index i, auto... rest) {
      F32 sum = {};
      for (Index part = 0; part < parts; ++part) sum = fma(load(sums + part * step + i), splat(shares[part]), sum);
      store(head.output + query * head.output_stride + i, sum * scale, rest...);
    });
  }
}

}  // namespace

extern const DecodingKernels decoding_kernels = {scratch_floats, partial_floats, attend_part, join_parts};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
