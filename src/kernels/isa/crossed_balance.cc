// Brings the depths and the columns of packed weights to a like size, for crossed products.
#include "kernels/isa/crossed_tile.h"
#include "kernels/isa/gemm_tile.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
namespace {

// A vector of columns in a panel.
template <class T>
struct Strip {
  T* first;
  Index stride, column;

  SLIPSTREAM_INLINE T* operator[](Index step) const { return first + step * stride; }
};

template <class T>
struct Packed {
  T* weights;
  Index columns, depth;

  SLIPSTREAM_INLINE void for_each_strip(auto body) const {
    const Index padded = round_up(columns, kLanes);
    for (Index column = 0; column < padded; column += kLanes) {
      const Index panel = column - column % kPanelColumns;
      body(Strip<T>{weights + panel * depth + (column - panel), least<Index>(padded - panel, kPanelColumns), column});
    }
  }
};

// Of each column, with each depth times its factor.
template <class T>
F32 mean_sizes(Strip<T> strip, Index depth, const float* factors) {
  F32 sums[4] = {};
  Index step = 0;
  const auto add = [&](F32& sum, Index at) { sum = fma(abs(load(strip[at])), abs(splat(factors[at])), sum); };
  for (; step + 4 <= depth; step += 4) {
    SLIPSTREAM_UNROLL for (int i = 0; i < 4; ++i) add(sums[i], step + i);
  }
  for (; step < depth; ++step) add(sums[0], step);
  return (sums[0] + sums[1] + sums[2] + sums[3]) / static_cast<float>(depth);
}

// Sets `factors` to what activations are multiplied by, and `inverses` to the same for weights.
template <class T>
void weigh_depths(const Packed<T>& packed, float* factors, float* inverses) {
  constexpr float kLeastShare = 0x1p-40F;
  const Index depth = packed.depth;
  for (Index step = 0; step < depth; ++step) inverses[step] = 1, factors[step] = 0;
  packed.for_each_strip([&](Strip<T> strip) {
    const F32 factor = normalizer_for<0>(as<I32>(mean_sizes(strip, depth, inverses))).factor;
    for (Index step = 0; step < depth; step += 4) {
      F32 sizes[4];
      SLIPSTREAM_UNROLL for (int i = 0; i < 4; ++i) sizes[i] = abs(load(strip[least(step + i, depth - 1)])) * factor;
      const F32 sums = sum_lanes_of_four(sizes);
      for (Index i = 0; i < least<Index>(4, depth - step); ++i) factors[step + i] += sums[i];
    }
  });
  float largest = 0;
  for (Index step = 0; step < depth; ++step) largest = greatest(largest, factors[step]);
  for (Index step = 0; step < depth; ++step) {
    // Depths within a fifth of the largest get the same factor as it, which is 1.
    const float share = greatest(1.25F * factors[step] / largest, kLeastShare);
    const auto [inverse, factor] = normalizer_for<0>(as<int32_t>(share));
    const float sign = step % 2 == 0 && __builtin_parityll(step) != 0 ? -1 : 1;
    factors[step] = factors[step] == 0 ? 0 : sign * factor;
    inverses[step] = sign * inverse;
  }
}

// Finds the columns' mean sizes, and tells whether the weights suit.
template <class T>
bool weigh_columns(const Packed<T>& packed, const float* inverses, float* sizes) {
  constexpr float kNegligible = 0x1p-8F, kLargest = 0x1p100F;
  Index negligible = 0;
  I32 is_wild = {};
  packed.for_each_strip([&](Strip<T> strip) {
    const F32 size = mean_sizes(strip, packed.depth, inverses), bound = size * kNegligible;
    I32 count = {};
    for (Index step = 0; step < packed.depth; ++step) count -= abs(load(strip[step]) * inverses[step]) < bound;
    negligible += sum_lanes(count);
    is_wild |= ~(size < kLargest);
    store(sizes + strip.column, size);
  });
  return sum_lanes(is_wild) == 0 && negligible <= packed.columns * packed.depth / 4;
}

template <class T>
bool balance_as(const Packed<T>& packed, const Balance& balance) {
  const Index depth = packed.depth;
  float* const inverses = balance.spare;
  weigh_depths(packed, balance.factors, inverses);
  if (!weigh_columns(packed, inverses, balance.column_scales)) return false;

  // Rows are scaled by their largest value, which may stand alone or be like all others. The error is then the same.
  const F32 spread = sqrt(sqrt(splat(static_cast<float>(depth))));
  packed.for_each_strip([&](Strip<T> strip) {
    const auto [factor, scale] =
        normalizer_for<kCrossedExponent>(as<I32>(load(balance.column_scales + strip.column) * spread));
    F32 crosses = {}, before = {};
    for (Index step = 0; step < depth; ++step) {
      store(strip[step], load(strip[step]) * inverses[step] * factor);
      const F32 stored = load(strip[step]);
      if (step > 0 && starts_crossed_pair(step - 1, depth)) crosses = fma(before, stored, crosses);
      before = stored;
    }
    store(balance.column_scales + strip.column, scale);
    store(balance.column_crosses + strip.column, crosses);
  });
  return true;
}

}  // namespace

bool balance_weights(WeightKind kind, std::byte* weights, Index columns, Index depth, const Balance& balance) {
  if (kind == WeightKind::f16) return balance_as<Half>({reinterpret_cast<Half*>(weights), columns, depth}, balance);
  return balance_as<float>({reinterpret_cast<float*>(weights), columns, depth}, balance);
}

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
