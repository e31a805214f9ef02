// With many queries, each lane is a query. Keys and values are then only broadcast, so they need no transposing, and
// the softmax needs no sum across lanes. Keys come in blocks, and the softmax runs along: when a block raises a
// query's maximum, what was summed before is scaled down.
#include "kernels/attention.h"

#include "kernels/isa/attention_scores.h"
#include "kernels/isa/crossed_panels.h"
#include "kernels/isa/planes.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

extern const DecodingKernels decoding_kernels;

namespace {

// A panel is an array of [any number][kPanel queries]. The last one may use fewer of its vectors.
constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;
constexpr Index kPanel = kPanelVectors * kLanes;
constexpr int kTileRows = kLanes == 4 ? kRegisters / 4 : 6;
constexpr Index kMostKeys = 288 / kPanelVectors;  // Their scores take part of the first-level cache.
constexpr bool kCanCross = kPanel == kCrossedPanel;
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

// A result for each row of `a`, or for each of its columns.
[[gnu::noinline]] void multiply_rows_of(const float* a, Index stride, Index results, Index terms, const float* panel,
                                        Index vectors, const F32* keep, float* y) {
  multiply({a, stride, 1, terms, panel, keep, y}, results, vectors);
}

[[gnu::noinline]] void multiply_columns_of(const float* a, Index stride, Index results, Index terms, const float* panel,
                                           Index vectors, const F32* keep, float* y) {
  multiply({a, 1, stride, terms, panel, keep, y}, results, vectors);
}

// Rows that lie far apart compete for the same few sets of the cache.
AttentionMatrix dense_block(const AttentionMatrix& matrix, Keys keys, float* copy) {
  const Rows rows = rows_of(matrix, keys);
  const Index bytes = rows.length * kFloat;
  if (rows.stride == rows.length) return {matrix.depth, rows.length, matrix.is_transposed, rows.first};
  movement_kernels.copy({1, rows.count, bytes, 0, rows.stride * kFloat, 0, bytes},
                        reinterpret_cast<const std::byte*>(rows.first), reinterpret_cast<std::byte*>(copy));
  return {matrix.depth, rows.length, matrix.is_transposed, copy};
}

void set(float* y, Index count, float value) {
  for (Index i = 0; i < count; i += kLanes) store(y + i, splat(value));
}

// Calls `body` with the place of each vector in a panel's row that holds some of these queries.
SLIPSTREAM_INLINE void for_each_vector_of(Index queries, auto body) {
  SLIPSTREAM_UNROLL for (int i = 0; i < kPanel; i += kLanes) {
    if (i < queries) body(i);
  }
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

// `mask` points at the panel's first query and the block's first key. Returns false if it was all zeros.
bool add_mask(const AttentionHead& head, const float* mask, Index queries, Index keys, float* scores, float* spare) {
  const Index mask_keys = head.mask_key_stride == 0 ? 1 : keys;
  // A causal mask differs between queries only near its diagonal.
  if (head.mask_query_stride == 0 || has_equal_rows(mask, queries, mask_keys, head.mask_query_stride)) {
    bool adds = false;
    for (Index key = 0; key < keys; ++key, scores += kPanel, mask += head.mask_key_stride) {
      const float offset = *mask;
      if (offset == 0) continue;
      adds = true;
      for_each_vector_of(queries, [=](int i) { store(scores + i, load(scores + i) + offset); });
    }
    return adds;
  }
  transpose_to_lanes(mask, queries, mask_keys, head.mask_query_stride, spare, kPanel);
  for (Index key = 0; key < keys; ++key, scores += kPanel, spare += kPanel * head.mask_key_stride)
    for_each_vector_of(queries, [=](int i) { store(scores + i, load(scores + i) + load(spare + i)); });
  return true;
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

// Asks for one of several equal parts of a block to be brought to the second-level cache.
void prefetch_part(const AttentionMatrix& matrix, Keys keys, Index part, Index parts) {
  if (keys.count() <= 0) return;
  const Rows rows = rows_of(matrix, keys);
  for (Index row = rows.count * part / parts; row < rows.count * (part + 1) / parts; ++row) {
    for (Index i = 0; i < rows.length; i += 16) __builtin_prefetch(rows[row] + i, 0, 2);
  }
}

Keys overlap(Keys a, Keys b) { return {greatest(a.begin, b.begin), least(a.end, b.end)}; }

// What is kept for each panel of queries.
struct Panel {
  Panel(const AttentionHead& head, float* all, Index number)
      : queries(all + number * floats(head)),
        sums(queries + head.key.depth * kPanel),
        largest(sums + head.value.depth * kPanel),
        total(largest + kPanel),
        visible(total + kPanel),
        staged(total + 2 * kPanel),
        first(number * kPanel),
        count(least(kPanel, head.queries - first)),
        vectors(ceil_div(count, kLanes)) {}

  static Index floats(const AttentionHead& head) {
    return (head.key.depth + head.value.depth + 3 + (head.may_cross ? head.key.depth + 2 : 0)) * kPanel;
  }

  float *queries, *sums, *largest, *total;
  void* visible;  // Its Keys.
  float* staged;  // The queries for crossed products.
  Index first, count, vectors;
};

// A block of keys or of values in the forms that products read, each made when it is first wanted.
class Operand {
 public:
  // The results of its product are either its keys or its depths.
  static Index floats(const AttentionHead& head, Index depth, bool has_key_results) {
    const Index staged = has_key_results ? kMostKeys * staged_row_bytes(depth) : depth * staged_row_bytes(kMostKeys);
    return round_up(kMostKeys * depth, kLanes) + (head.may_cross ? staged / kFloat : 0);
  }

  Operand(const AttentionMatrix& matrix, bool has_key_results, Keys block, float* memory)
      : matrix_(matrix), has_key_results_(has_key_results), block_(block), memory_(memory) {}

  // Of some of the block's keys.
  void multiply(Keys keys, const float* panel, Index vectors, const F32* keep, float* y) {
    if (dense_.first == nullptr) dense_ = dense_block(matrix_, block_, memory_);
    (has_result_rows() ? multiply_rows_of : multiply_columns_of)(
        at_key(dense_, keys.begin - block_.begin), dense_.stride, has_key_results_ ? keys.count() : dense_.depth,
        has_key_results_ ? dense_.depth : keys.count(), panel, vectors, keep, y);
  }

  // These two take the whole block.
  void cross_scores(const float* queries, float* scores) {
    if constexpr (kCanCross) multiply_staged_panel(staged(), block_.count(), matrix_.depth, queries, scores);
  }
  void cross_values(const float* weights, const F32* keep, float* sums) {
    if constexpr (kCanCross) multiply_weight_panel(staged(), matrix_.depth, block_.count(), weights, keep, sums);
  }

 private:
  const float* staged() {
    float* const to = memory_ + round_up(kMostKeys * matrix_.depth, kLanes);
    if (is_staged_) return to;
    Rows rows = rows_of(matrix_, block_);
    if (!has_result_rows()) {
      const Index stride = staged_row_bytes(rows.count) / kFloat;
      transpose_floats(rows.first, rows.count, rows.length, rows.stride, to, stride);
      rows = {to, rows.length, rows.count, stride};
    }
    if constexpr (kCanCross) stage_for_panels(rows, to);
    is_staged_ = true;
    return to;
  }

  bool has_result_rows() const { return has_key_results_ != matrix_.is_transposed; }

  const AttentionMatrix& matrix_;
  bool has_key_results_;
  Keys block_;
  float* memory_;
  AttentionMatrix dense_ = {};
  bool is_staged_ = false;
};

Index scratch_for_many(const AttentionHead& head) {
  return 2 * kMostKeys * kPanel + Operand::floats(head, head.key.depth, true) +
         Operand::floats(head, head.value.depth, false) + ceil_div(head.queries, kPanel) * Panel::floats(head);
}

void attend_many(const AttentionHead& head, float* scratch) {
  float* const scores = scratch;
  float* const spare = scores + kMostKeys * kPanel;
  float* const key_copy = spare + kMostKeys * kPanel;
  float* const value_copy = key_copy + Operand::floats(head, head.key.depth, true);
  float* const all_panels = value_copy + Operand::floats(head, head.value.depth, false);
  const Index panels = ceil_div(head.queries, kPanel);
  const auto may_cross = [&](const Panel& panel) {
    return kCanCross && head.may_cross && panel.vectors == kPanelVectors;
  };

  if (head.queries < kPanel && head.logit_cap > 0) set(scores, kMostKeys * kPanel, 0);  // The cap takes whole rows.
  Keys wanted = {head.keys, 0};
  for (Index number = 0; number < panels; ++number) {
    const Panel panel(head, all_panels, number);
    const Keys visible = visible_keys(head, panel.first, panel.count);
    store_raw(panel.visible, visible);
    wanted = {least(wanted.begin, visible.begin), greatest(wanted.end, visible.end)};
    transpose_to_lanes(head.query + panel.first * head.query_stride, panel.count, head.key.depth, head.query_stride,
                       panel.queries, kPanel);
    const F32 scale = splat(head.scale);
    for (float* row = panel.queries; row != panel.sums; row += kPanel)
      for_each_vector_of(panel.count, [=](int i) { store(row + i, load(row + i) * scale); });
    if constexpr (kCanCross) {
      if (may_cross(panel)) stage_panel(panel.queries, head.key.depth, panel.staged);
    }
    set(panel.largest, kPanel, -__FLT_MAX__);  // Finite, so that a block that is all masked gives no NaN.
    set(panel.total, kPanel, 0);
  }

  // The blocks lie where they do whichever queries come together, so threads change no result.
  const Index length = round_up(ceil_div(head.keys, ceil_div(head.keys, kMostKeys)), kTileRows);
  for (Index first = wanted.begin / length * length; first < wanted.end; first += length) {
    const Keys block = overlap(wanted, {first, first + length});
    const Keys next = overlap(wanted, {first + length, first + 2 * length});
    Operand key(head.key, true, block, key_copy), value(head.value, false, block, value_copy);
    for (Index number = 0; number < panels; ++number) {
      const Panel panel(head, all_panels, number);
      const Keys visible = load_raw<Keys>(panel.visible), keys = overlap(block, visible);
      const Index count = keys.count();
      if (count <= 0) continue;
      prefetch_part(head.key, next, number, panels);
      const bool crosses = may_cross(panel) && count == least(length, head.keys - first);
      crosses ? key.cross_scores(panel.staged, scores)
              : key.multiply(keys, panel.queries, panel.vectors, nullptr, scores);
      if (head.logit_cap > 0) cap_logits(scores, count * kPanel, head.logit_cap);
      bool is_masked = false;
      if (head.mask != nullptr) {
        const float* mask = head.mask + panel.first * head.mask_query_stride + keys.begin * head.mask_key_stride;
        is_masked = add_mask(head, mask, panel.count, count, scores, spare);
      }
      F32 keep[kPanelVectors];
      for (Index v = 0; v < panel.vectors; ++v)
        keep[v] = weigh(scores + v * kLanes, count, panel.largest + v * kLanes, panel.total + v * kLanes);
      prefetch_part(head.value, next, number, panels);
      const F32* const kept = keys.begin > visible.begin ? keep : nullptr;
      // A crossed sum errs by all its block's values, and hidden ones could be anything.
      crosses && !is_masked ? value.cross_values(scores, kept, panel.sums)
                            : value.multiply(keys, scores, panel.vectors, kept, panel.sums);
    }
  }

  for (Index number = 0; number < panels; ++number) {
    const Panel panel(head, all_panels, number);
    for (Index query = 0; query < panel.count; query += kLanes) {
      const F32 share = 1.0F / load(panel.total + query);
      for (Index i = query; i < head.value.depth * kPanel; i += kPanel)
        store(panel.sums + i, load(panel.sums + i) * share);
    }
    transpose_floats(panel.sums, head.value.depth, panel.count, kPanel, head.output + panel.first * head.output_stride,
                     head.output_stride);
  }
}

// A few queries beyond the last whole vector, such as a picture's class token, are not worth another one.
constexpr Index kMostLeftovers = kLanes / 5;

void attend(const AttentionHead& head, float* scratch) {
  const Index rest = head.queries % kLanes;
  if (rest == 0 || rest > kMostLeftovers) return attend_many(head, scratch);
  AttentionHead part = head;
  part.queries -= rest;
  if (part.queries > 0) attend_many(part, scratch);
  part.query += part.queries * head.query_stride;
  part.output += part.queries * head.output_stride;
  if (head.mask != nullptr) part.mask += part.queries * head.mask_query_stride;
  part.queries = rest;
  decoding_kernels.attend_part(part, 0, 1, scratch, scratch + decoding_kernels.partial_floats(part));
  decoding_kernels.join_parts(part, 1, scratch);
}

Index scratch_floats(const AttentionHead& head) {
  AttentionHead rest = head;
  rest.queries = kMostLeftovers;
  return greatest(scratch_for_many(head),
                  decoding_kernels.partial_floats(rest) + decoding_kernels.scratch_floats(rest));
}

}  // namespace

extern const AttentionKernels attention_kernels = {kPanel, scratch_floats, attend, has_equal_rows};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
