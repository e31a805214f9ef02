#include "kernels/narrow.h"

#include "kernels/isa/finish.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

template <int kDistance>
struct SecondWhereSet {
  static constexpr int lane(int i) { return (i & kDistance) != 0 ? kLanes + i : i; }
};

// Lane i of the result is the sum of the lanes of vector i.
template <int kDistance = kLanes / 2>
SLIPSTREAM_INLINE F32 sum_each(F32 (&sums)[kLanes]) {
  SLIPSTREAM_UNROLL for (int i = 0; i < kDistance; ++i) {
    const F32 kept = shuffle<SecondWhereSet<kDistance>>(sums[i], sums[i + kDistance]);
    const F32 moved = shuffle<SecondWhereSet<kDistance>>(sums[i + kDistance], sums[i]);
    sums[i] = kept + shuffle<SwapLanes<kDistance>>(moved, moved);
  }
  if constexpr (kDistance == 1) {
    return sums[0];
  } else {
    return sum_each<kDistance / 2>(sums);
  }
}

// One vector of a run, for pixels that are `step` apart.
SLIPSTREAM_INLINE void add_tap(F32 (&sums)[kLanes], const std::byte* x, Index step, const float*& weights,
                               auto... rest) {
  const F32 weight = load(weights);
  weights += kLanes;
  SLIPSTREAM_UNROLL for (int pixel = 0; pixel < kLanes; ++pixel) sums[pixel] =
      fma(load(reinterpret_cast<const float*>(x + pixel * step), rest...), weight, sums[pixel]);
}

// The same for three runs that are as far apart as the pixels, so that each load serves them all.
SLIPSTREAM_INLINE void add_three_taps(F32 (&sums)[kLanes], const std::byte* x, Index step, const float*& weights,
                                      auto... rest) {
  const F32 w[] = {load(weights), load(weights + kLanes), load(weights + 2 * kLanes)};
  weights += 3 * kLanes;
  SLIPSTREAM_UNROLL for (int column = 0; column < kLanes + 2; ++column) {
    // One pointer that advances now and then, not one per column.
    if (column % 3 == 0 && column > 0) x += 3 * step;
    if (column % 3 == 0) asm("" : "+r"(x));
    const F32 value = in_register(load(reinterpret_cast<const float*>(x + column % 3 * step), rest...));
    SLIPSTREAM_UNROLL for (int tap = 0; tap < 3; ++tap) {
      if (column >= tap && column - tap < kLanes) sums[column - tap] = fma(value, w[tap], sums[column - tap]);
    }
  }
}

// The windows of kLanes pixels, or with a `step` of 0 that of one in every lane.
template <bool kSlides>
SLIPSTREAM_INLINE F32 dot_windows(const WindowDots& dots, const std::byte* x, Index step) {
  F32 sums[kLanes];
  SLIPSTREAM_UNROLL for (F32& sum : sums) sum = F32{};
  const float* weights = dots.weights;
  const Index taps_in_threes = step != 0 ? dots.taps - dots.taps % 3 : 0;
  for (Index segment = 0; segment < dots.segment_count; ++segment) {
    const std::byte* const first = x + dots.segments[segment];
    for_each_vector(dots.length, [&](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      const std::byte* run = first + 4 * i;
      if constexpr (!kSlides) return add_tap(sums, run, step, weights, rest...);
      Index tap = 0;
      for (; tap < taps_in_threes; tap += 3, run += 3 * step) add_three_taps(sums, run, step, weights, rest...);
      for (; tap < dots.taps; ++tap, run += dots.step) add_tap(sums, run, step, weights, rest...);
    });
  }
  return sum_each(sums) + dots.initial;
}

template <bool kSlides>
void dot_all_windows(const WindowDots& given, const std::byte* x, float* y) {
  const WindowDots dots = given;
  // The last pixels overlap the ones before. If there are too few for that, each fills all the lanes.
  const bool are_few = dots.pixels < kLanes;
  const Index at_once = are_few ? 1 : kLanes, step = are_few ? 0 : dots.step;
  for (Index next = 0; next < dots.pixels; next += at_once) {
    const Index first = least(next, dots.pixels - at_once);
    const F32 sums = dot_windows<kSlides>(dots, x + first * dots.step, step);
    if (are_few) {
      y[first * dots.y_step] = sums[0];
    } else if (dots.y_step == 1) {
      store(y + first, sums);
    } else {
      SLIPSTREAM_UNROLL for (int i = 0; i < kLanes; ++i) y[(first + i) * dots.y_step] = sums[i];
    }
  }
}

void window_dots(const WindowDots& dots, const std::byte* x, float* y) {
  dots.taps > 1 ? dot_all_windows<true>(dots, x, y) : dot_all_windows<false>(dots, x, y);
}

void long_dots(const WindowDots& dots, const std::byte* x, float* y) {
  constexpr int kWays = 8;
  for (Index pixel = 0; pixel < dots.pixels; ++pixel, x += dots.step) {
    F32 sums[kWays] = {};
    for (Index segment = 0; segment < dots.segment_count; ++segment) {
      const auto* run = reinterpret_cast<const float*>(x + dots.segments[segment]);
      const float* weights = dots.weights + segment * round_up(dots.length, kLanes);
      Index done = 0;
      for (; done + kWays * kLanes <= dots.length; done += kWays * kLanes) {
        SLIPSTREAM_UNROLL for (int i = 0; i < kWays; ++i) sums[i] =
            fma(load(run + done + i * kLanes), load(weights + done + i * kLanes), sums[i]);
      }
      F32 tail = {};
      for_each_vector(dots.length - done, [&](Index i, auto... rest) {
        tail = fma(load(run + done + i, rest...), load(weights + done + i), tail);
      });
      sums[0] += tail;
    }
    const F32 total = sums[0] + sums[1] + (sums[2] + sums[3]) + (sums[4] + sums[5] + (sums[6] + sums[7]));
    y[pixel * dots.y_step] = sum_lanes(total) + dots.initial;
  }
}

template <int kBlocks>
SLIPSTREAM_INLINE void sum_blocks(const RunSums& call, Index block, Index column, float* y) {
  F32 sums[kBlocks];
  SLIPSTREAM_UNROLL for (F32& sum : sums) sum = load(call.initial + column);
  for (const SummedRun *run = call.runs, *end = run + call.run_count; run != end; ++run) {
    if (run->length <= column) continue;
    const I32 wanted = lane_numbers() < static_cast<int32_t>(least<Index>(run->length - column, kLanes));
    const std::byte* from = run->first + block * call.step + 4 * column;
    SLIPSTREAM_UNROLL for (int i = 0; i < kBlocks; ++i) sums[i] +=
        as<F32>(load_raw<I32>(from + i * call.step) & wanted);
  }
  SLIPSTREAM_UNROLL for (int i = 0; i < kBlocks; ++i) store(y + (block + i) * call.length + column, sums[i]);
}

void sum_runs(const RunSums& given, float* y) {
  constexpr int kBlocks = 8;
  const RunSums call = given;
  // A block's last vector runs into the next block's first, so that is stored later.
  for (Index column = round_up(call.length, kLanes) - kLanes; column >= 0; column -= kLanes) {
    Index block = 0;
    for (; block + kBlocks <= call.blocks; block += kBlocks) sum_blocks<kBlocks>(call, block, column, y);
    for (; block < call.blocks; ++block) sum_blocks<1>(call, block, column, y);
  }
}

void finish_dense(const float* sums, Index count, Index period, const Epilogue& given, const std::byte* residual,
                  std::byte* out) {
  Epilogue epilogue = given;
  for (Index first = 0; first < count; first += period) {
    const Index length = least(period, count - first);
    TileRows rows;
    rows.out[0] = out + first * size_of(epilogue.storage);
    rows.residual[0] = residual != nullptr ? residual + 4 * first : nullptr;
    epilogue.residual_columns = residual != nullptr ? length : 0;
    Index i = 0;
    for (; i + kDenseVectors * kLanes <= length; i += kDenseVectors * kLanes) {
      F32 tile[1][kDenseVectors];
      SLIPSTREAM_UNROLL for (int v = 0; v < kDenseVectors; ++v) tile[0][v] = load(sums + first + i + v * kLanes);
      finish(tile, epilogue, rows, i);
    }
    for (; i < length; i += kLanes) {
      const F32 last = load(sums + first + i, least<Index>(length - i, kLanes));
      finish_column<1>(&last, 1, epilogue, rows, i, length - i);
    }
  }
}

}  // namespace

extern const NarrowKernels narrow_kernels = {window_dots, long_dots, sum_runs, finish_dense};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
