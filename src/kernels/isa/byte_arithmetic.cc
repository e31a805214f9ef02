#include "kernels/byte_arithmetic.h"

#include "kernels/simd/vector.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Stores `steps(position, rest...)` for all positions.
SLIPSTREAM_INLINE void store_steps(const ByteResult result, Index count, void* out, auto steps) {
  auto* const to = static_cast<uint8_t*>(out);
  const F32 min = splat(result.bounds.min), max = splat(result.bounds.max);
  Index i = 0;
#ifdef SLIPSTREAM_PACKS_BYTES
  const uint8_t flip = result.storage == Storage::i8 ? 128 : 0;
  const auto zero = static_cast<int16_t>(result.zero + flip);
  const U8 lowest = U8{} + static_cast<uint8_t>(round_to_int(min)[0] + zero);
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    I32 four[4];  // What is too low for them becomes the lowest integer.
    SLIPSTREAM_UNROLL for (int v = 0; v < 4; ++v) four[v] = round_to_int(at_most(steps(i + v * kLanes), max));
    store_raw(to + i, greatest(pack_bytes<uint8_t>(four, I16{} + zero), lowest) ^ flip);
  }
#endif
  const auto stored = [=](Index at, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    return (round_to_int(clamp(steps(at, rest...), min, max)) + result.zero) & 255;
  };
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) store_narrowed(to + i, stored(i), stored(i + kLanes));
  for_each_vector(count - i, [&](Index k, auto... rest) { store_ints(to + i + k, stored(i + k, rest...), rest...); });
}

// With the scales' ratios as factors, and the zero points in constants, either takes two or three instructions.
template <class First, class Second>
void combine_as(const Combination how, const First* first, const Second* second, Index count, void* to) {
  const float multiplier = how.kind == Combination::squared_sum ? __builtin_sqrtf(how.multiplier) : how.multiplier;
  const float first_factor = how.first.scale * multiplier, second_factor = how.second.scale * multiplier;
  if (how.kind == Combination::product) {
    const F32 first_zero = splat(static_cast<float>(how.first.zero)), factor = splat(first_factor * how.second.scale);
    return store_steps(how.result, count, to, [=](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      return (load(first + i, rest...) - first_zero) * to_float(load_ints(second + i, rest...) - how.second.zero) *
             factor;
    });
  }
  const F32 constant =
      splat(static_cast<float>(-(double{first_factor} * how.first.zero + double{second_factor} * how.second.zero)));
  const auto sum = [=](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    return fma(load(first + i, rest...), splat(first_factor),
               fma(load(second + i, rest...), splat(second_factor), constant));
  };
  if (how.kind == Combination::sum) return store_steps(how.result, count, to, sum);
  store_steps(how.result, count, to, [=](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
    const F32 root = sum(i, rest...);
    return root * root;
  });
}

SLIPSTREAM_INLINE void with_bytes(Storage storage, const void* x, auto body) {
  storage == Storage::i8 ? body(static_cast<const int8_t*>(x)) : body(static_cast<const uint8_t*>(x));
}

void combine(const Combination& how, const void* first, const void* second, Index count, void* to) {
  with_bytes(how.second.storage, second, [&](const auto* others) {
    if (how.first.storage == Storage::f32) return combine_as(how, static_cast<const float*>(first), others, count, to);
    with_bytes(how.first.storage, first, [&](const auto* bytes) { combine_as(how, bytes, others, count, to); });
  });
}

void scale(const Scaling& how, const void* x, const float* factors, const float* offsets, Index count, void* to) {
  const F32 zero = splat(static_cast<float>(how.zero)), gain = splat(how.gain);
  const F32 min = splat(how.inner.min), max = splat(how.inner.max);
  with_bytes(how.storage, x, [&](const auto* bytes) {
    const auto product = [=](Index i, auto... rest)
                             SLIPSTREAM_INLINE_LAMBDA { return (load(bytes + i, rest...) - zero) * load(factors + i); };
    if (offsets == nullptr) return store_steps(how.result, count, to, product);
    store_steps(how.result, count, to, [=](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      return fma(round_even(clamp(product(i, rest...), min, max)), gain, load(offsets + i));
    });
  });
}

}  // namespace

extern const ByteArithmeticKernels byte_arithmetic_kernels = {combine, scale};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
