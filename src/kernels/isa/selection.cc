#include "kernels/selection.h"

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// A row that is not a whole number of vectors ends with one that overlaps the one before.
template <class V, class T>
SLIPSTREAM_INLINE T maximum_of(const T* x, Index count, T lowest) {
  constexpr int kWidth = sizeof(V) / sizeof(T);
  const auto larger = [](auto best, auto next) { return next > best ? next : best; };
  if (count < kWidth) {
    for (Index i = 0; i < count; ++i) lowest = larger(lowest, x[i]);
    return lowest;
  }
  V best = larger(V{} + lowest, load_raw<V>(x + count - kWidth));
  for (Index i = 0; i + kWidth < count; i += kWidth) best = larger(best, load_raw<V>(x + i));
  if constexpr (sizeof(T) == 4) {
    return fold_lanes(best, larger);
  } else {
    // The bytes of each word first, since whole words are cheaper to move between lanes.
    for (int bits = 16; bits >= 8; bits -= 8) best = larger(best, as<V>(as<U32>(best) >> bits));
    return static_cast<T>(fold_lanes(to_float(as<I32>(best) & 0xFF), larger));
  }
}

void row_maxima(const void* x, Storage storage, Index step, Index rows, Index columns, float* maxima) {
  for (Index row = 0; row < rows; ++row) {
    maxima[row] = storage == Storage::f32
                      ? maximum_of<F32>(static_cast<const float*>(x) + row * step, columns, -kInfinity)
                      : maximum_of<U8>(static_cast<const uint8_t*>(x) + row * step, columns, uint8_t{0});
  }
}

template <class T>
void make_keys(const void* values, Index count, int32_t* keys) {
  const T* x = static_cast<const T*>(values);
  for_each_vector(count, [&](Index i, auto... rest) {
    if constexpr (std::is_same_v<T, float>) {
      const F32 value = load(x + i, rest...);
      const I32 size = as<I32>(abs(value));
      store_raw(keys + i, is_nan(value) ? splat(INT32_MIN) : (as<I32>(value) < 0 ? -size : size));
    } else {
      store_raw(keys + i, load_ints(x + i, rest...));
    }
  });
  store_raw(keys + count, splat(INT32_MIN));
}

// A bound that `k` or hardly more of whole vectors of keys reach, found bit by bit.
int32_t bound_reached_by(const int32_t* keys, Index count, Index k) {
  int64_t bound = INT32_MIN;
  for (int64_t bit = int64_t{1} << 31; bit > 0; bit /= 2) {
    const I32 below = splat(static_cast<int32_t>(bound + bit - 1));
    I32 reached = {};
    _Pragma("GCC unroll 4") for (Index i = 0; i < count; i += kLanes) reached -= load_ints(keys + i) > below;
    const Index excess = sum_lanes(reached) - k;
    bound += excess >= 0 ? bit : 0;
    if (static_cast<uint64_t>(excess) <= static_cast<uint64_t>(k / 32)) break;
  }
  return static_cast<int32_t>(bound);
}

// A bound that at least `k` keys reach, and not many more: the `k`th largest of the maxima of 2k or so groups.
int32_t bound_for(const int32_t* keys, Index count, Index k, int32_t* maxima) {
  const Index padded = round_up(count, kLanes), groups = round_up(2 * k, kLanes);
  if (padded <= groups) return bound_reached_by(keys, padded, k);
  for (Index group = 0; group < groups; group += kLanes) {
    I32 best = load_ints(keys + group);
    for (Index i = group + groups; i < padded; i += groups) best = greatest(best, load_ints(keys + i));
    store_raw(maxima + group, best);
  }
  return bound_reached_by(maxima, groups, k);
}

Index shortlist(const void* x, Storage storage, Index count, Index k, int32_t* keys, int32_t* places,
                int32_t* scratch) {
  (storage == Storage::f32   ? make_keys<float>
   : storage == Storage::i32 ? make_keys<int32_t>
   : storage == Storage::i16 ? make_keys<int16_t>
   : storage == Storage::i8  ? make_keys<int8_t>
                             : make_keys<uint8_t>)(x, count, keys);
  const int32_t bound = bound_for(keys, count, k, scratch);
  // No branch depends on the data. The first pass lists the vectors that hold a key to keep.
  int32_t* const starts = scratch;
  Index vectors = 0, kept = 0;
  for (Index i = 0; i < count; i += kLanes) {
    starts[vectors] = static_cast<int32_t>(i);
    vectors -= fold_lanes(load_ints(keys + i) >= bound, [](I32 a, I32 b) { return a | b; });
  }
  for (Index vector = 0; vector < vectors; ++vector) {
    for (Index i = starts[vector], end = least(i + kLanes, count); i < end; ++i) {
      places[kept] = static_cast<int32_t>(i);
      kept += keys[i] >= bound ? 1 : 0;
    }
  }
  for (Index i = 0; i < kept; ++i) keys[i] = keys[places[i]];
  return kept;
}

void rank(const int32_t* keys, Index count, int32_t* ranks) {
  for (Index first = 0; first < count; first += kLanes) {
    const I32 own = load_ints(keys + first), positions = lane_numbers() + static_cast<int32_t>(first);
    I32 ahead = splat(static_cast<int32_t>(first));
    Index i = 0;
    _Pragma("GCC unroll 4") for (; i < first; ++i) ahead += own > keys[i];
    for (; i < least(first + kLanes, count); ++i) {
      ahead -= (keys[i] > own) | ((keys[i] == own) & (positions > static_cast<int32_t>(i)));
    }
    _Pragma("GCC unroll 4") for (; i < count; ++i) ahead -= keys[i] > own;
    store_raw(ranks + first, ahead);
  }
}

Index last_overlapping(const Box& box, const float* sides, Index step, Index count, float least_overlap) {
  const F32 area = splat((box.bottom - box.top) * (box.right - box.left));
  for (Index first = round_up(count, kLanes) - kLanes; first >= 0; first -= kLanes) {
    const F32 top = load(sides + first), left = load(sides + step + first);
    const F32 bottom = load(sides + 2 * step + first), right = load(sides + 3 * step + first);
    const F32 height = at_most(splat(box.bottom), bottom) - at_least(splat(box.top), top);
    const F32 width = at_most(splat(box.right), right) - at_least(splat(box.left), left);
    const F32 shared = at_least(height, F32{}) * at_least(width, F32{}), other_area = (bottom - top) * (right - left);
    const F32 overlap = ((area <= 0) | (other_area <= 0)) ? F32{} : shared / (area + other_area - shared);
    const I32 places = lane_numbers() + static_cast<int32_t>(first);
    const I32 found = places | (overlap < least_overlap) | (places >= static_cast<int32_t>(count));
    const int32_t last = fold_lanes(found, [](I32 a, I32 b) { return greatest(a, b); });
    if (last >= 0) return last;
  }
  return -1;
}

}  // namespace

extern const SelectionKernels selection_kernels = {row_maxima, shortlist, rank, last_overlapping};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
