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

// Growing by two units in the last place moves ties away from zero, unless large parts of both signs cancel.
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

// Finding the channels that can win takes as long as two lines, and in most of a picture it leaves one or two.
constexpr Index kLeastLinesToSift = 4, kMostChannelsToSift = 256;

// Lists the channels that, for some of these pixels, are not far below one other channel in both rows. A mixture rises
// with both its parts, so the others win at no blend. Returns how many there are.
template <bool kRounds>
SLIPSTREAM_INLINE Index list_contenders(const BestOfMix& call, Index pixel, int32_t* channels, auto... rest) {
  const auto signed_load = [&](const float* row, Index channel) {
    return load(row + channel * call.stride + pixel, rest...) * call.sign;
  };
  F32 assured = splat(-kInfinity), total = {};
  for (Index channel = 0; channel < call.channels; ++channel) {
    const F32 low = signed_load(call.low, channel), high = signed_load(call.high, channel);
    assured = at_least(assured, at_most(low, high));
    if constexpr (!kRounds) total += low + high;
  }
  // The margin covers the mixtures' errors and their rounding. A value that is not finite makes it NaN.
  const F32 bound = assured - (kRounds ? splat(1.125F) : abs(assured) * 0x1p-20F + 0x1p-100F + total * 0.0F);
  const I32 is_unused = lane_numbers() >= static_cast<int32_t>(least<Index>(call.pixels - pixel, kLanes));
  Index count = 0;
  for (Index channel = 0; channel < call.channels; ++channel) {
    const I32 loses = at_least(signed_load(call.low, channel), signed_load(call.high, channel)) < bound;
    channels[count] = static_cast<int32_t>(channel);
    count += all_lanes(loses | is_unused) ? 0 : 1;
  }
  return count;
}

// Among `count` channels, in rising order, of which `channel(i)` gives one.
template <bool kRounds>
SLIPSTREAM_INLINE void pick_best(const BestOfMix& call, Index pixel, Index count, auto channel, auto... rest) {
  const float factor = kRounds ? call.sign * kTieBreaker : call.sign;
  for (Index line = 0; line < call.lines; ++line) {
    const Blend& blend = call.blends[line];
    const F32 low_weight = splat(blend.low_weight * factor), high_weight = splat(blend.high_weight * factor);
    const auto mixed = [&](Index i) {
      const Index at = channel(i) * call.stride + pixel;
      const F32 value = fma(load(call.high + at, rest...), high_weight, load(call.low + at, rest...) * low_weight);
      return kRounds ? round_even(value) : value;
    };
    F32 best = mixed(0);
    I32 place = splat(channel(0));
    for (Index i = 1; i < count; ++i) {
      const F32 value = mixed(i);
      place = greatest(place, (value > best) & splat(channel(i)));
      best = at_least(best, value);
    }
    store_ints(call.y + line * call.pixels + pixel, place, rest...);
  }
}

template <bool kRounds>
void best_of_mix_as(const BestOfMix call) {
  const bool sifts = call.lines >= kLeastLinesToSift && call.channels <= kMostChannelsToSift;
  for_each_vector(call.pixels, [&](Index pixel, auto... rest) {
    if (!sifts)
      return pick_best<kRounds>(
          call, pixel, call.channels, [](Index i) { return static_cast<int32_t>(i); }, rest...);
    int32_t contenders[kMostChannelsToSift];
    const Index count = list_contenders<kRounds>(call, pixel, contenders, rest...);
    pick_best<kRounds>(
        call, pixel, count, [&](Index i) { return contenders[i]; }, rest...);
  });
}

void best_of_mix(const BestOfMix& call) { (call.rounds ? best_of_mix_as<true> : best_of_mix_as<false>)(call); }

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
  return all_lanes(valid);
}

}  // namespace

extern const ResizeKernels resize_kernels = {stretch, mix, best_of_mix, max_with_position, unpool};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
