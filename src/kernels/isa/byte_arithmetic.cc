#include "kernels/byte_arithmetic.h"

#include "kernels/isa/byte_writer.h"
#include "kernels/simd/math.h"
#include "kernels/simd/stored.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// Stores `steps(position, rest...)` for all positions.
SLIPSTREAM_INLINE void store_steps(const ByteResult& result, Index count, void* out, auto steps) {
  auto* const to = static_cast<uint8_t*>(out);
  const ByteWriter writer(result);
  Index i = 0;
  for (; i + kFour <= count; i += kFour)
    writer.store_four(to + i, {steps(i), steps(i + kLanes), steps(i + 2 * kLanes), steps(i + 3 * kLanes)});
  for (; i + 2 * kLanes <= count; i += 2 * kLanes)
    store_narrowed(to + i, writer.stored(steps(i)), writer.stored(steps(i + kLanes)));
  for_each_vector(
      count - i, [&](Index k, auto... rest) { store_ints(to + i + k, writer.stored(steps(i + k, rest...)), rest...); });
}

template <class First, class Second>
void combine_as(const Combination how, const First* first, const Second* second, Index count, void* to) {
  leave_trail();
  const auto store_all = [&](auto function) SLIPSTREAM_INLINE_LAMBDA {
    store_steps(how.result, count, to, [=](Index i, auto... rest) SLIPSTREAM_INLINE_LAMBDA {
      return function(load_real(first + i, how.first.scale, how.first.zero, rest...),
                      load_real(second + i, how.second.scale, how.second.zero, rest...)) *
             how.multiplier;
    });
  };
  if (how.kind == Combination::product) return store_all([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return a * b; });
  if (how.kind == Combination::sum) return store_all([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return a + b; });
  store_all([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return (a + b) * (a + b); });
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

template <int kVectors>
SLIPSTREAM_INLINE void apply(const Stage& stage, Index position, F32 (&values)[kVectors]) {
  SLIPSTREAM_UNROLL for (F32& value : values) value *= stage.scale;
  const auto combine_by = [&](auto function) SLIPSTREAM_INLINE_LAMBDA {
    const float* operands = stage.operands + position;
    asm volatile("" : "+r"(operands));  // Or all kinds would share their loads, which takes twice the registers.
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = function(values[v], load(operands + v * kLanes));
  };
  if (stage.kind == Combination::product) {
    combine_by([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return a * b; });
  } else if (stage.kind == Combination::prelu) {
    combine_by([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return prelu(a, b); });
  } else {
    combine_by([](F32 a, F32 b) SLIPSTREAM_INLINE_LAMBDA { return a + b; });
  }
  if (stage.kind == Combination::squared_sum) {
    SLIPSTREAM_UNROLL for (F32& value : values) value *= value;
  }
  SLIPSTREAM_UNROLL for (F32& value : values) value *= stage.multiplier;
}

template <class Byte>
void pass_through_as(const Pipeline& how, const Byte* x, Index count, uint8_t* to) {
  leave_trail();
  const ByteWriter writer(how.result);
  const F32 zero = splat(static_cast<float>(how.zero));
  const Stage *const first = how.stages, *const last = first + how.count - 1;
  const auto pass = [&]<int kVectors>(const Byte* from, Index position, uint8_t* out) SLIPSTREAM_INLINE_LAMBDA {
    F32 values[kVectors];
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; ++v) values[v] = load(from + v * kLanes) - zero;
    for (const Stage* stage = first; stage != last; ++stage) {
      apply(*stage, position, values);
      const F32 min = splat(stage->bounds.min), max = splat(stage->bounds.max);
      SLIPSTREAM_UNROLL for (F32& value : values) value = round_even(clamp(value, min, max));
    }
    apply(*last, position, values);
    SLIPSTREAM_UNROLL for (int v = 0; v < kVectors; v += 4)
        writer.store_four(out + v * kLanes, {values[v], values[v + 1], values[v + 2], values[v + 3]});
  };
  Index i = 0;
  // Each vector is one long chain, so it takes many to keep the core busy.
  if constexpr (kLanes == 16) {
    for (; i + 4 * kFour <= count; i += 4 * kFour) pass.template operator()<16>(x + i, i, to + i);
  }
  for (; i + 2 * kFour <= count; i += 2 * kFour) pass.template operator()<8>(x + i, i, to + i);
  uint8_t rest[kFour] = {};
  for (; i < count; i += kFour) {
    const bool is_whole = count - i >= kFour;
    if (!is_whole) copy_few(rest, x + i, count - i);
    pass.template operator()<4>(is_whole ? x + i : reinterpret_cast<const Byte*>(rest), i, is_whole ? to + i : rest);
    if (!is_whole) copy_few(to + i, rest, count - i);
  }
}

void pass_through(const Pipeline& how, const void* x, Index count, void* to) {
  with_bytes(how.storage, x, [&](const auto* bytes) { pass_through_as(how, bytes, count, static_cast<uint8_t*>(to)); });
}

template <class T>
SLIPSTREAM_INLINE void pick_by(auto pick, const T* first, const T* second, Index count, T* to) {
  Index i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes)
    store_raw(to + i, pick(load_raw<Bytes<T>>(first + i), load_raw<Bytes<T>>(second + i)));
  if (i == count) return;
  const auto rest_of = [=](const T* from) { return as<Bytes<T>>(load_bytes(from + i, count - i)); };
  store_bytes(to + i, as<U8>(pick(rest_of(first), rest_of(second))), count - i);
}

void pick(bool wants_greater, Storage storage, const void* first, const void* second, Index count, void* to) {
  with_bytes(storage, first, [=]<class T>(const T* bytes) {
    const auto* others = static_cast<const T*>(second);
    if (wants_greater)
      return pick_by([](auto a, auto b) { return greatest(a, b); }, bytes, others, count, static_cast<T*>(to));
    pick_by([](auto a, auto b) { return least(a, b); }, bytes, others, count, static_cast<T*>(to));
  });
}

}  // namespace

extern const ByteArithmeticKernels byte_arithmetic_kernels = {combine, pass_through, pick};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
