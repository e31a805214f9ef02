// With many queries, each lane is a query. Keys and values are then only broadcast, so they need no transposing, and
// the softmax needs no sum across lanes. Keys come in blocks, and the softmax runs along: when a block raises a
// query's maximum, what was summed before is scaled down.
#include "kernels/attention.h"

#include "kernels/movement.h"
#include "kernels/normalize.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

extern const MovementKernels movement_kernels;
extern const NormalizeKernels normalize_kernels;

namespace {

// A panel is an array of [any number][kPanel queries]. The last one may use fewer of its vectors.
constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanel = kPanelVectors * kLanes;
constexpr int kTileRows = kLanes == 4 ? kRegisters / 4 : 6;
constexpr Index kMostKeys = 288 / kPanelVectors;  // Their scores take part of the first-level cache.
constexpr Index kFloat = sizeof(float);

// y[row] = the sum over i of a[row x row_stride + i x step] x panel[i], plus y[row] x `keep` if that is given.
struct Product {
  const float* a;
  Index row_stride, step, terms;
  const float* panel;
  const F32* keep;
  float* y;
};

template <int kRows, int kVectors>
SLIPSTREAM_INLINE void multiply_tile(const Product& p, Index first_row) {
  float* const y = p.y + first_row * kPanel;
  F32 sums[kRows][kVectors];
  SLIPSTREAM_EACH_IN_TILE sums[r][v] = F32{};
  const float* a = p.a + first_row * p.row_stride;
  const float* const end = p.panel + p.terms * kPanel;
  _Pragma("GCC unroll 2") for (const float* panel = p.panel; panel != end; panel += kPanel, a += p.step) {
    F32 vectors[kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) vectors[v] = load(panel + v * kLanes);
    SLIPSTREAM_UNROLL for (int r = 0; r < kRows; ++r) {
      const F32 factor = load_splat(a + r * p.row_stride);
      SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(factor, vectors[v], sums[r][v]);
    }
  }
  if (p.keep != nullptr) {
    SLIPSTREAM_EACH_IN_TILE sums[r][v] = fma(load(y + r * kPanel + v * kLanes), p.keep[v], sums[r][v]);
  }
  SLIPSTREAM_EACH_IN_TILE store(y + r * kPanel + v * kLanes, sums[r][v]);
}

template <int kVectors, int kRows = (kVectors < kPanelVectors ? 8 : kTileRows)>
SLIPSTREAM_INLINE void multiply_rows(const Product& p, Index rows, Index row = 0) {
  // A last tile of fewer than four rows would wait for its own sums, so two tiles of four stand in for 6 + 2.
  for (; row + kRows <= rows && (kRows != 6 || rows - row != 8); row += kRows) multiply_tile<kRows, kVectors>(p, row);
  if constexpr (kRows > 1) multiply_rows<kVectors, (kRows > 4 ? 4 : kRows / 2)>(p, rows, row);
}

template <int kVectors = kPanelVectors>
SLIPSTREAM_INLINE void multiply(const Product& p, Index rows, Index vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiply<kVectors - 1>(p, rows, vectors);
  }
  multiply_rows<kVectors>(p, rows);
}

[[gnu::noinline]] void score(const float* keys, Index count, Index depth, const float* queries, Index vectors,
                             float* scores) {
  multiply({keys, depth, 1, depth, queries, nullptr, scores}, count, vectors);
}

[[gnu::noinline]] void add_values(const float* values, Index count, Index depth, const float* weights, Index vectors,
                                  const F32* keep, float* sums) {
  multiply({values, 1, depth, count, weights, keep, sums}, depth, vectors);
}

// y[column][row] = x[row][column]
void transpose(const float* x, Index rows, Index columns, Index x_stride, float* y, Index y_stride) {
  movement_kernels.transpose({columns, rows, kFloat, kFloat, x_stride * kFloat, y_stride * kFloat, kFloat},
                             reinterpret_cast<const std::byte*>(x), reinterpret_cast<std::byte*>(y));
}

// Rows that lie far apart compete for the same few sets of the cache.
const float* dense_rows(const float* x, Index rows, Index columns, Index stride, float* copy) {
  if (stride == columns) return x;
  movement_kernels.copy({1, rows, columns * kFloat, 0, stride * kFloat, 0, columns * kFloat},
                        reinterpret_cast<const std::byte*>(x), reinterpret_cast<std::byte*>(copy));
  return copy;
}

void set(float* y, Index count, float value) {
  for (Index i = 0; i < count; i += kLanes) store(y + i, splat(value));
}

void cap_logits(float* scores, Index count, float cap) {
  for_each_vector(
      count, [=](Index i, auto... rest) { store(scores + i, tanh(load(scores + i, rest...) / cap) * cap, rest...); });
}

bool has_equal_rows(const float* x, Index rows, Index columns, Index stride) {
  constexpr Index kRowsAtOnce = 8;
  for (Index first = 1; first < rows; first += kRowsAtOnce) {
    I32 differs = {};
    for (Index row = first; row < least(rows, first + kRowsAtOnce); ++row) {
      for_each_vector(columns, [&](Index i, auto... rest) {
        differs |= load(x + row * stride + i, rest...) != load(x + i, rest...);
      });
    }
    if (sum_lanes(differs) != 0) return false;
  }
  return true;
}

// `mask` points at the panel's first query and the block's first key.
void add_mask(const AttentionHead& head, const float* mask, Index queries, Index keys, float* scores, float* spare) {
  const Index mask_keys = head.mask_key_stride == 0 ? 1 : keys;
  // A causal mask differs between queries only near its diagonal.
  if (head.mask_query_stride == 0 || has_equal_rows(mask, queries, mask_keys, head.mask_query_stride)) {
    for (Index key = 0; key < keys; ++key, scores += kPanel, mask += head.mask_key_stride) {
      const float offset = *mask;
      if (offset == 0) continue;
      SLIPSTREAM_UNROLL for (int i = 0; i < kPanel; i += kLanes) store(scores + i, load(scores + i) + offset);
    }
    return;
  }
  if (queries < kPanel) set(spare, mask_keys * kPanel, 0);
  transpose(mask, queries, mask_keys, head.mask_query_stride, spare, kPanel);
  for (Index key = 0; key < keys; ++key, scores += kPanel, spare += kPanel * head.mask_key_stride) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kPanel; i += kLanes) store(scores + i, load(scores + i) + load(spare + i));
  }
}

template <int kKeys>
SLIPSTREAM_INLINE F32 weigh_keys(float* scores, F32 largest) {
  F32 weights[kKeys], sum = {};
  SLIPSTREAM_UNROLL for (int i = 0; i < kKeys; ++i) weights[i] = load(scores + i * kPanel) - largest;
  exp_of_negatives(weights);
  SLIPSTREAM_UNROLL for (int i = 0; i < kKeys; ++i) {
    store(scores + i * kPanel, weights[i]);
    sum = i == 0 ? weights[i] : sum + weights[i];
  }
  return sum;
}

// Turns one vector's column of scores into weights, and returns the factor for what earlier blocks summed.
[[gnu::noinline]] F32 weigh(float* scores, Index keys, float* running_max, float* running_sum) {
  const auto at = [=](Index key) { return load(scores + key * kPanel); };
  const Index whole = keys - keys % 4;
  F32 largest = load(running_max), sum = {};
  for (Index key = 0; key < whole; key += 4) {
    largest = at_least(largest, at_least(at_least(at(key), at(key + 1)), at_least(at(key + 2), at(key + 3))));
  }
  for (Index key = whole; key < keys; ++key) largest = at_least(largest, at(key));
  for (Index key = 0; key < whole; key += 4) sum += weigh_keys<4>(scores + key * kPanel, largest);
  for (Index key = whole; key < keys; ++key) sum += weigh_keys<1>(scores + key * kPanel, largest);
  F32 keep[] = {load(running_max) - largest};
  exp_of_negatives(keep);
  store(running_max, largest);
  store(running_sum, fma(load(running_sum), keep[0], sum));
  return keep[0];
}

// Asks for rows `first` up to `end` to be brought to the second-level cache.
void prefetch_rows(const float* x, Index first, Index end, Index columns, Index stride) {
  for (Index row = first; row < end; ++row) {
    for (Index i = 0; i < columns; i += 16) __builtin_prefetch(x + row * stride + i, 0, 2);
  }
}

// What is kept for each panel of queries.
struct Panel {
  Panel(const AttentionHead& head, float* all, Index number)
      : queries(all + number * floats(head)),
        sums(queries + head.depth * kPanel),
        largest(sums + head.value_depth * kPanel),
        total(largest + kPanel),
        first(number * kPanel),
        count(least(kPanel, head.queries - first)),
        vectors(ceil_div(count, kLanes)) {}

  static Index floats(const AttentionHead& head) { return (head.depth + head.value_depth + 2) * kPanel; }

  float *queries, *sums, *largest, *total;
  Index first, count, vectors;
};

Index scratch_for_many(const AttentionHead& head) {
  return kMostKeys * (2 * kPanel + head.depth + head.value_depth) +
         ceil_div(head.queries, kPanel) * Panel::floats(head);
}

void attend_many(const AttentionHead& head, float* scratch) {
  float* const scores = scratch;
  float* const spare = scores + kMostKeys * kPanel;
  float* const key_copy = spare + kMostKeys * kPanel;
  float* const value_copy = key_copy + kMostKeys * head.depth;
  float* const all_panels = value_copy + kMostKeys * head.value_depth;
  const Index panels = ceil_div(head.queries, kPanel);

  if (head.queries < kPanel) set(scores, least(kMostKeys, head.keys) * kPanel, 0);  // Masks pass over whole rows.
  for (Index number = 0; number < panels; ++number) {
    const Panel panel(head, all_panels, number);
    if (panel.count < kPanel) set(panel.queries, head.depth * kPanel, 0);
    transpose(head.query + panel.first * head.query_stride, panel.count, head.depth, head.query_stride, panel.queries,
              kPanel);
    for (Index i = 0; i < head.depth * kPanel; i += kLanes) {
      store(panel.queries + i, load(panel.queries + i) * head.scale);
    }
    set(panel.largest, kPanel, -__FLT_MAX__);  // Finite, so that a block that is all masked gives no NaN.
    set(panel.total, kPanel, 0);
  }

  const Index block = round_up(ceil_div(head.keys, ceil_div(head.keys, kMostKeys)), kTileRows);
  for (Index first = 0; first < head.keys; first += block) {
    const Index count = least(block, head.keys - first);
    const float* keys = dense_rows(head.key + first * head.key_stride, count, head.depth, head.key_stride, key_copy);
    const float* values =
        dense_rows(head.value + first * head.value_stride, count, head.value_depth, head.value_stride, value_copy);
    for (Index number = 0; number < panels; ++number) {
      const Panel panel(head, all_panels, number);
      // Each panel fetches its share of the next block.
      const Index ahead = first + block + block * number / panels;
      const Index ahead_end = least(head.keys, first + block + block * (number + 1) / panels);
      prefetch_rows(head.key, ahead, ahead_end, head.depth, head.key_stride);
      score(keys, count, head.depth, panel.queries, panel.vectors, scores);
      if (head.logit_cap > 0) cap_logits(scores, count * kPanel, head.logit_cap);
      if (head.mask != nullptr) {
        const float* mask = head.mask + panel.first * head.mask_query_stride + first * head.mask_key_stride;
        add_mask(head, mask, panel.count, count, scores, spare);
      }
      F32 keep[kPanelVectors];
      for (Index v = 0; v < panel.vectors; ++v)
        keep[v] = weigh(scores + v * kLanes, count, panel.largest + v * kLanes, panel.total + v * kLanes);
      prefetch_rows(head.value, ahead, ahead_end, head.value_depth, head.value_stride);
      add_values(values, count, head.value_depth, scores, panel.vectors, first > 0 ? keep : nullptr, panel.sums);
    }
  }

  for (Index number = 0; number < panels; ++number) {
    const Panel panel(head, all_panels, number);
    for (Index query = 0; query < panel.count; query += kLanes) {
      const F32 share = 1.0F / load(panel.total + query);
      for (Index i = query; i < head.value_depth * kPanel; i += kPanel)
        store(panel.sums + i, load(panel.sums + i) * share);
    }
    transpose(panel.sums, head.value_depth, panel.count, kPanel, head.output + panel.first * head.output_stride,
              head.output_stride);
  }
}

template <int kVectors, class... Rest>
SLIPSTREAM_INLINE void mix_values(const AttentionHead& head, const float* weights, Index column, float* y,
                                  Rest... rest) {
  F32 sums[kVectors] = {};
  const float* value = head.value + column;
  for (Index key = 0; key < head.keys; ++key, value += head.value_stride) {
    SLIPSTREAM_UNROLL for (int i = 0; i < kVectors; ++i) {
      sums[i] = fma(splat(weights[key]), load(value + i * kLanes, rest...), sums[i]);
    }
  }
  SLIPSTREAM_UNROLL for (int i = 0; i < kVectors; ++i) store(y + column + i * kLanes, sums[i], rest...);
}

Index scratch_for_few(const AttentionHead& head) { return head.keys; }

void attend_few(const AttentionHead& head, float* scores) {
  for (Index row = 0; row < head.queries; ++row) {
    const float* query = head.query + row * head.query_stride;
    for (Index key = 0; key < head.keys; ++key) {
      F32 sum = {};
      for_each_vector(head.depth, [&](Index i, auto... rest) {
        sum = fma(load(query + i, rest...), load(head.key + key * head.key_stride + i, rest...), sum);
      });
      scores[key] = sum_lanes(sum) * head.scale;
    }
    if (head.logit_cap > 0) cap_logits(scores, head.keys, head.logit_cap);
    for (Index key = 0; head.mask != nullptr && key < head.keys; ++key) {
      scores[key] += head.mask[row * head.mask_query_stride + key * head.mask_key_stride];
    }
    normalize_kernels.softmax(scores, 1, head.keys, 1, false, scores);
    float* const y = head.output + row * head.output_stride;
    Index done = 0;
    for (; done + 4 * kLanes <= head.value_depth; done += 4 * kLanes) mix_values<4>(head, scores, done, y);
    for_each_vector(head.value_depth - done,
                    [&](Index i, auto... rest) { mix_values<1>(head, scores, done + i, y, rest...); });
  }
}

// A few queries beyond the last whole vector, such as a picture's class token, are not worth another one.
void attend_in_panels(const AttentionHead& head, float* scratch) {
  const Index rest = head.queries % kLanes;
  if (rest == 0 || rest > kLanes / 5) return attend_many(head, scratch);
  AttentionHead part = head;
  part.queries -= rest;
  if (part.queries > 0) attend_many(part, scratch);
  part.query += part.queries * head.query_stride;
  part.output += part.queries * head.output_stride;
  if (head.mask != nullptr) part.mask += part.queries * head.mask_query_stride;
  part.queries = rest;
  attend_few(part, scratch);
}

Index scratch_for_panels(const AttentionHead& head) { return greatest(scratch_for_many(head), scratch_for_few(head)); }

}  // namespace

extern const AttentionKernels attention_kernels = {
    .many_queries = {kPanel, scratch_for_panels, attend_in_panels},
    .few_queries = {1, scratch_for_few, attend_few},
    .has_equal_rows = has_equal_rows,
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
