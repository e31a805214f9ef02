#include "kernels/resize.h"

#include "kernels/simd/math.h"
#include "kernels/simd/stored.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

static_assert(kLanes <= kStretchSlack);

// What a pixel's last vector writes beyond its channels, the next pixel overwrites.
void stretch(const float* x, const Blend* blends, Index pixels, Index channels, float* y) {
  for (Index pixel = 0; pixel < pixels; ++pixel, y += channels) {
    const float *low = x + blends[pixel].low, *high = x + blends[pixel].high;
    const F32 low_weight = splat(blends[pixel].low_weight), high_weight = splat(blends[pixel].high_weight);
    for (Index c = 0; c < channels; c += kLanes) {
      store(y + c, fma(load(high + c), high_weight, load(low + c) * low_weight));
    }
  }
}

// Growing by two units in the last place moves ties away from zero.
constexpr float kTieBreaker = 1 + 0x1p-22F;

template <class T>
void mix_as(const float* low, const float* high, const Blend& blend, Index count, T* y) {
  constexpr float kGrowth = std::is_same_v<T, float> ? 1 : kTieBreaker;
  const F32 low_weight = splat(blend.low_weight * kGrowth), high_weight = splat(blend.high_weight * kGrowth);
  const auto mixed = [=](Index i, auto... rest) {
    return fma(load(high + i, rest...), high_weight, load(low + i, rest...) * low_weight);
  };
  Index done = 0;
  if constexpr (!std::is_same_v<T, float>) {
    for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
      store_narrowed(y + done, round_to_int(mixed(done)), round_to_int(mixed(done + kLanes)));
    }
  }
  for_each_vector(count - done, [=](Index i, auto... rest) { store(y + done + i, mixed(done + i, rest...), rest...); });
}

void mix(Storage type, const float* low, const float* high, const Blend& blend, Index count, void* y) {
  with_real_type(type, [&]<class T>(T /*element*/) { mix_as(low, high, blend, count, static_cast<T*>(y)); });
}

template <bool kRounds>
void best_of_mix_as(const float* low, const float* high, const Blend& blend, float sign, Index channels, Index stride,
                    Index pixels, int32_t* y) {
  const float factor = kRounds ? sign * kTieBreaker : sign;
  const F32 low_weight = splat(blend.low_weight * factor), high_weight = splat(blend.high_weight * factor);
  for_each_vector(pixels, [=](Index pixel, auto... rest) {
    const auto mixed = [&](Index channel) {
      const Index at = channel * stride + pixel;
      const F32 value = fma(load(high + at, rest...), high_weight, load(low + at, rest...) * low_weight);
      return kRounds ? round_even(value) : value;
    };
    F32 best = mixed(0);
    I32 place = {}, number = {};
    for (Index channel = 1; channel < channels; ++channel) {
      const F32 value = mixed(channel);
      number += 1;
      place = greatest(place, (value > best) & number);
      best = at_least(best, value);
    }
    store_ints(y + pixel, place, rest...);
  });
}

void best_of_mix(bool rounds, const float* low, const float* high, const Blend& blend, float sign, Index channels,
                 Index stride, Index pixels, int32_t* y) {
  (rounds ? best_of_mix_as<true> : best_of_mix_as<false>)(low, high, blend, sign, channels, stride, pixels, y);
}

void max_with_position(const float* x, const WindowTap* taps, Index tap_count, Index pixels, Index step, Index channels,
                       float min, float max, float* y, float* positions) {
  for (Index pixel = 0; pixel < pixels; ++pixel, x += step, y += channels, positions += channels) {
    for_each_vector(channels, [=](Index c, auto... rest) {
      F32 best = splat(-kInfinity), position = {};
      for (Index tap = 0; tap < tap_count; ++tap) {
        const F32 value = load(x + taps[tap].offset + c, rest...);
        const I32 wins = (value > best) | is_nan(value);
        best = wins < 0 ? value : best;
        position = wins < 0 ? splat(taps[tap].position) : position;
      }
      store(y + c, clamp(best, splat(min), splat(max)), rest...);
      store(positions + c, position, rest...);
    });
  }
}

bool unpool(const float* x, const float* positions, const WindowTap* taps, Index tap_count, Index pixels, Index step,
            Index channels, float* y) {
  I32 valid = splat(-1);
  const F32 end = splat(static_cast<float>(tap_count));
  for (Index pixel = 0; pixel < pixels; ++pixel, x += channels, positions += channels, y += step) {
    for_each_vector(channels, [&](Index c, auto... rest) {
      const F32 value = load(x + c, rest...), given = load(positions + c, rest...), position = floor(given);
      valid &= (given >= 0) & (given < end);
      for (Index tap = 0; tap < tap_count; ++tap) {
        store(y + taps[tap].offset + c, position == taps[tap].position ? value : F32{}, rest...);
      }
    });
  }
  return sum_lanes(valid) == -kLanes;
}

}  // namespace

extern const ResizeKernels resize_kernels = {stretch, mix, best_of_mix, max_with_position, unpool};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
