#include "backends/cpu/conv/winograd_choice.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/products.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/conv/winograd_tiling.h"
#include "base/cpu.h"
#include "kernels/winograd.h"

namespace slipstream::cpu {
namespace {

constexpr Index kMostTransformedBytes = 640 << 10;

Index tile_count(const Convolution& conv) {
  return WinogradAxis(conv.y, conv.transposed, conv.out.height).tiles *
         WinogradAxis(conv.x, conv.transposed, conv.out.width).tiles;
}

// The totals of a channel's positive and negative centred weights.
template <class T>
std::pair<Index, Index> weight_totals(const T* weights, Index count, int zero) {
  int32_t sum = 0, size = 0;
  for (Index i = 0; i < count; ++i) {
    sum += weights[i] - zero;
    size += std::abs(weights[i] - zero);
  }
  return {(Index{size} + sum) / 2, (Index{size} - sum) / 2};
}

// Whether no input can take a sum out of the range that the integer transforms recover.
bool sums_are_recoverable(const Graph& graph, const Convolution& conv) {
  const Tensor& filter = graph[conv.filter];
  const Index depth = conv.y.size * conv.x.size * conv.group_inputs();
  if (depth * 255 * 255 <= kernels::kWinogradLargestSum) return true;
  if (is_packed(filter.type) || depth > (1 << 20)) return depth * 8 * 255 <= kernels::kWinogradLargestSum;
  for (Index channel = 0; channel < conv.out.channels; ++channel) {
    const int zero = filter.quantization.zero_point_at(channel);
    const auto [positive, negative] = filter.type == DType::u8
                                          ? weight_totals(filter.constant->as<uint8_t>() + channel * depth, depth, zero)
                                          : weight_totals(filter.constant->as<int8_t>() + channel * depth, depth, zero);
    // Centred inputs lie in [-z, 255 - z] for some z, so either total can meet 255 only if the other meets 0.
    if (255 * std::max(positive, negative) > kernels::kWinogradLargestSum) return false;
  }
  return true;
}

struct Costs {
  double direct, winograd;
};

// For one group, in cycles of a core that starts two vector multiplications in each.
Costs estimate(const Builder& builder, const Convolution& conv) {
  const kernels::Table& table = builder.kernels;
  const bool integers = conv.numerics != Numerics::real;
  const bool quads = table.gemm->multiply[WeightKind::i8_quads] != nullptr;
  const WeightKind kind = choose_weights(builder, conv);
  const bool guarded = integers && kind >= WeightKind::i8_guarded;
  // Sequences with both signs fill more of their range than images do, which puts more steps at risk.
  const double guarded_rate = kind == WeightKind::u8_guarded && has_one_axis(conv) ? 3.8 : 4.6;
  const double pair_rate = table.isa >= Isa::neon ? 1 : (quads ? 4 : 3);  // Steps of depth per cycle.
  const double float_rate = gains_by_skipping_zeros(builder, conv) ? 3.2 : 2;
  const bool in_tiles = table.tiles != nullptr && kind == WeightKind::i8_quads;
  // Where byte products run at their full width, it shows that the transforms take turns from them.
  const bool is_full_width = integers && quads && !halves_wide_vectors();
  const bool is_crossed = crosses_tiles(builder, conv);
  const double quad_rate = is_full_width ? 7.4 : 8, transform_cycles = is_full_width ? (is_crossed ? 250 : 350) : 120;
  const double direct_rate =
      integers ? (quads ? (in_tiles ? 24 : quad_rate) : (guarded ? guarded_rate : pair_rate)) : float_rate;
  // One wide vector of outputs uses the transformed inputs too seldom to hide their way from the second-level cache.
  const bool waits_for_inputs = is_full_width && table.lanes == 16 && conv.group_outputs() <= table.lanes;
  const double winograd_rate = is_crossed ? 5.3 : (waits_for_inputs ? 3.3 : (integers ? pair_rate : 2));
  const auto phases = static_cast<double>(phase_count(conv)), passes = conv.transposed ? phases : 1;
  const double inputs = phases * static_cast<double>(conv.group_inputs()),
               tiles = static_cast<double>(tile_count(conv));
  const auto in_vectors = static_cast<double>(ceil_div(conv.group_inputs(), integers ? 2 * table.lanes : table.lanes));
  const auto out_vectors = static_cast<double>(ceil_div(conv.group_outputs(), table.lanes));
  const auto factor = static_cast<double>(tile_factor(conv)), positions = static_cast<double>(position_count(conv));
  const double weights = transforms_once(conv)
                             ? 0
                             : std::ceil(tiles / (factor * kMostTilesPerBlock)) * kWeightTransformCycles / factor *
                                   inputs / (integers ? 2 : 1) * out_vectors;
  const Index products = conv.macs() / conv.out.channels;
  // Guarded products, and those of 8 lanes, are slower merged than Winograd's.
  const double share = table.lanes == 16 && !guarded ? share_after_merging(conv, table.lanes) : 1;
  const double direct =
      share * out_vectors * (static_cast<double>(products) / direct_rate + 3 * static_cast<double>(conv.out.pixels()));
  const double of_inputs = tiles * (is_crossed ? 240 : (is_full_width ? 160 : 100)) / factor * phases * in_vectors;
  if (has_few_tiles(builder, conv)) {  // Loads set the pace: one for each product, and 42 of each filter's taps.
    const double loads = positions * tiles + 42 * std::ceil(tiles / kernels::kMostTilesAtOnce);
    return {direct, of_inputs + out_vectors * (0.68 * loads * inputs + tiles * transform_cycles)};
  }
  return {direct, weights + of_inputs +
                      std::max(tiles, is_full_width ? 6.0 : 4.0) * out_vectors *
                          (positions * (inputs / winograd_rate + 2 * passes) + passes * transform_cycles / factor)};
}

}  // namespace

Index tile_factor(const Convolution& conv) { return has_one_axis(conv) ? 4 : 1; }

Index transformed_bytes(const Convolution& conv) {
  return position_count(conv) * phase_count(conv) * conv.group_inputs() * conv.out.channels *
         (conv.numerics == Numerics::real ? 4 : 2);
}

bool transforms_once(const Convolution& conv) { return transformed_bytes(conv) <= kMostTransformedBytes; }

bool has_few_tiles(const Builder& builder, const Convolution& conv) {
  constexpr Index kMostTiles = 12;
  if (!builder.options.crosses_products) return false;  // The transform needs spare adders, as crossing does.
  const Index tiles = tile_count(conv);
  return builder.kernels.winograd->few_tiles != nullptr && conv.numerics == Numerics::real && conv.y.size == 3 &&
         conv.x.size == 3 && phase_count(conv) == 1 && !transforms_once(conv) && tiles >= kernels::kLeastTilesAtOnce &&
         tiles <= kMostTiles;
}

bool crosses_tiles(const Builder& builder, const Convolution& conv) {
  if (conv.group_inputs() % 2 != 0) return false;  // Whatever fills the last pair could overflow.
  const Index depth = conv.group_inputs() * (conv.transposed ? 1 : phase_count(conv));
  return builder.options.crosses_products && builder.kernels.gemm->short_crossing != nullptr &&
         conv.numerics != Numerics::real && depth >= 32 && conv.group_outputs() > builder.kernels.lanes;
}

Index winograd_cycles(const Builder& builder, const Convolution& conv) {
  return conv.groups * static_cast<Index>(estimate(builder, conv).winograd);
}

bool suits_winograd(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  if (!can_be_tiled(conv)) return false;
  // With few channels, the other methods merge pixels, which the estimate does not know.
  const bool is_plain = conv.y.size == 3 && conv.x.size == 3 && phase_count(conv) == 1 && !conv.transposed;
  const Index narrowest = std::min(conv.group_inputs(), conv.group_outputs());
  if (!is_plain && narrowest < std::max(8, builder.kernels.lanes)) return false;
  constexpr Index kNarrowestGroup = 16;  // Narrower ones have a layer of their own.
  if (conv.groups > 1 && narrowest < kNarrowestGroup) return false;
  // A small layer has nothing to gain that is worth the larger rounding error of floats.
  constexpr double kLeastCycles = 15'000;
  const Costs costs = estimate(builder, conv);
  const double margin = phase_count(conv) > 1 && conv.numerics == Numerics::real ? 0.8 : 0.9;
  if (costs.direct < kLeastCycles || costs.winograd > margin * costs.direct) return false;
  // A few tiles do not pay for transforming the weights at each call, least of all beside two full 512-bit multipliers.
  const bool is_slow = builder.kernels.lanes == 16 && !halves_wide_vectors() && !has_few_tiles(builder, conv);
  const double lines_margin = is_slow ? 1.15 : 0.9;
  if (!transforms_once(conv) && suits_line_winograd(builder, conv, finishing) &&
      line_winograd_cycles(builder, conv) < lines_margin * costs.winograd) {
    return false;
  }
  return conv.numerics == Numerics::real || sums_are_recoverable(builder.graph, conv);
}

}  // namespace slipstream::cpu
