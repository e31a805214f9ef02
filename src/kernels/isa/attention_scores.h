// What the attention kernels share: which keys count, where they lie, and the cap on scores.
#pragma once

#include "kernels/attention.h"
#include "kernels/simd/math.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

struct Keys {
  Index begin, end;

  Index count() const { return end - begin; }
};

// A key whose mask is below the first has no weight beside one whose mask is above the second, unless their scores are
// so large that a float cannot tell them from their neighbours anyway.
constexpr float kHiddenMask = -5e8F, kVisibleMask = -1e8F;

template <int kCount>
SLIPSTREAM_INLINE bool are_hidden(const float* mask) {
  if constexpr (kCount == 1) {
    return *mask < kHiddenMask;
  } else {
    I32 hidden = splat(-1);
    SLIPSTREAM_UNROLL for (int i = 0; i < kCount; i += kLanes) hidden &= load(mask + i) < kHiddenMask;
    return all_lanes(hidden);
  }
}

// How many of up to `most` keys in a row are hidden, from `edge` on or, going backwards, before it.
template <bool kBackwards>
Index count_hidden(const float* edge, Index most) {
  Index count = 0;
  const auto pass = [&]<int kCount>() {
    while (count + kCount <= most && are_hidden<kCount>(kBackwards ? edge - count - kCount : edge + count)) {
      count += kCount;
    }
  };
  if (most == 0 || !are_hidden<1>(kBackwards ? edge - 1 : edge)) return 0;
  pass.template operator()<16 * kLanes>();
  pass.template operator()<2 * kLanes>();
  pass.template operator()<1>();
  return count;
}

// The keys without those at either end that the mask hides from all these queries: padding, the future, or the unused
// part of a cache.
inline Keys visible_keys(const AttentionHead& head, Index first_query, Index queries) {
  const Keys all = {0, head.keys};
  if (head.mask == nullptr || head.mask_key_stride == 0) return all;
  Keys visible = {head.keys, 0};
  for (Index query = head.mask_query_stride == 0 ? 0 : queries - 1; query >= 0 && visible.count() < head.keys;
       --query) {
    const float* mask = head.mask + (first_query + query) * head.mask_query_stride;
    const Index begin = count_hidden<false>(mask, head.keys);
    if (begin == head.keys || !(mask[begin] > kVisibleMask)) return all;
    visible = {least(visible.begin, begin), head.keys - count_hidden<true>(mask + head.keys, head.keys - visible.end)};
  }
  return visible;
}

inline void cap_logits(float* scores, Index count, float cap) {
  for_each_vector(
      count, [=](Index i, auto... rest) { store(scores + i, tanh(load(scores + i, rest...) / cap) * cap, rest...); });
}

SLIPSTREAM_INLINE const float* at_key(const AttentionMatrix& matrix, Index key) {
  return matrix.first + key * (matrix.is_transposed ? 1 : matrix.stride);
}

struct Rows {
  const float* first;
  Index count, length, stride;

  const float* operator[](Index row) const { return first + row * stride; }
};

// Some keys or values as they lie in memory.
inline Rows rows_of(const AttentionMatrix& matrix, Keys keys) {
  const float* first = at_key(matrix, keys.begin);
  return matrix.is_transposed ? Rows{first, matrix.depth, keys.count(), matrix.stride}
                              : Rows{first, keys.count(), matrix.depth, matrix.stride};
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
