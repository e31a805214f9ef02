#include "backends/cpu/conv/weight_choice.h"

#include <cstdlib>
#include <optional>

#include "backends/cpu/conv/positive.h"
#include "backends/cpu/conv/products.h"

namespace slipstream::cpu {
namespace {

// Up to this many weights are stored as wide as they are multiplied, if enough pixels reuse them.
constexpr Index kFewWeights = 32 << 10;

bool is_centred(const Quantization& weights) {
  return weights.zero_point == 0 && (weights.varying == nullptr || weights.varying->zero_points.empty());
}

bool fits_nibble_kernel(const Graph& graph, const Convolution& conv) {
  const Tensor& filter = graph[conv.filter];
  const VaryingScales* varying = filter.quantization.varying.get();
  return is_packed(filter.type) && conv.is_matrix && conv.strides.input == 1 &&
         conv.in.channels % kernels::kNibbleBlock == 0 && is_centred(filter.quantization) &&
         (varying == nullptr || varying->block_size % kernels::kNibbleBlock == 0);
}

// With four lanes, the kernel for blocks is slower than that for bytes, so only dynamic-range layers take it.
bool takes_nibble_kernel(const Builder& builder, const Convolution& conv) {
  if (!fits_nibble_kernel(builder.graph, conv)) return false;
  const Index products = 255 * -integer_range(builder.graph[conv.filter].type).min * conv.in.channels;
  return conv.numerics == Numerics::dynamic ||
         (conv.numerics == Numerics::bytes && conv.weight_count() > kFewWeights && builder.kernels.lanes > 4 &&
          sums_fit_floats(builder.graph, conv.bias, products));
}

// Many weights of fewer than 8 bits stay so, where the processor has a kernel for those with one scale for each column.
std::optional<WeightKind> choose_packed(const Builder& builder, const Convolution& conv) {
  const Tensor& filter = builder.graph[conv.filter];
  const VaryingScales* varying = filter.quantization.varying.get();
  if (!is_packed(filter.type) || !conv.is_matrix || conv.numerics == Numerics::shorts ||
      !is_centred(filter.quantization) || (varying != nullptr && varying->block_size > 0)) {
    return std::nullopt;
  }
  const WeightKind kind = filter.type == DType::i4 ? WeightKind::i4_quads : WeightKind::i2_quads;
  if (builder.kernels.gemm->multiply[kind] == nullptr) return std::nullopt;
  const bool fits = conv.in.channels % (4 * packed_steps(kind)) == 0 && conv.in.channels <= kernels::kMostPackedDepth &&
                    conv.out.channels > builder.kernels.gemm->panel_columns;
  return fits && conv.weight_count() > kFewWeights ? kind : WeightKind::i8_quads;
}

// Weights that a DEQUANTIZE makes of small integers stay those, if their scales can wait for the sums.
bool stays_in_bytes(const Builder& builder, const Convolution& conv) {
  const Constant::Stored& stored = builder.graph[conv.filter].constant->stored();
  if (!conv.is_matrix || conv.weight_count() <= kFewWeights) return false;
  if (conv.out.pixels() > 1 && may_skip_zeros(builder, conv)) return false;  // One row waits for its weights.
  if ((stored.type != DType::i8 && !is_packed(stored.type)) || stored.quantization.zero_point != 0) return false;
  const VaryingScales* varying = stored.quantization.varying.get();
  if (varying == nullptr) return true;
  return varying->block_size == 0 && varying->zero_points.empty() && stored.shape[varying->axis] == conv.out.channels &&
         dense_strides(stored.shape)[varying->axis] == conv.strides.output;
}

// Rounding the activations pays for enough outputs, and scaling the sums for enough inputs. Arm, and AVX-512 without
// VNNI, multiply shorts no faster than floats.
bool gains_in_shorts(const Builder& builder, const Convolution& conv) {
  constexpr Index kLeastChannels = 64, kMostInputs = 1 << 14;  // With more, the steps get coarse.
  if (builder.kernels.gemm->splits_pairs || builder.kernels.isa == Isa::avx512bw) return false;
  return conv.is_pointwise() && !conv.transposed && conv.groups == 1 && conv.in.channels >= kLeastChannels &&
         conv.in.channels <= kMostInputs && conv.out.channels >= kLeastChannels;
}

// Whether 16-bit activations times these weights always fit 32 bits.
bool sums_of_shorts_fit(const Tensor& filter, const Convolution& conv) {
  constexpr Index kLimit = 65535;
  const Index depth = conv.weight_count() / conv.out.channels;
  if (filter.type == DType::i16) return false;
  if (depth * ((1 << bit_width(filter.type)) - 1) <= kLimit) return true;
  if (filter.type != DType::i8 || conv.strides.output != depth) return false;
  const int8_t* weights = filter.constant->as<int8_t>();
  for (Index channel = 0; channel < conv.out.channels; ++channel, weights += depth) {
    const int zero = filter.quantization.zero_point_at(channel);
    Index total = 0;
    for (Index i = 0; i < depth; ++i) total += std::abs(weights[i] - zero);
    if (total > kLimit) return false;
  }
  return true;
}

// Where most activations lie as uint8, if that is known.
std::optional<int32_t> expected_zero(const Builder& builder, const Convolution& conv) {
  const Tensor& input = builder.graph[conv.input];
  if (conv.numerics == Numerics::bytes) return unsigned_zero_of(input);
  if (!conv.asymmetric) return 128;
  return is_mostly_positive(builder, conv.input) ? std::optional(0) : std::nullopt;
}

std::optional<WeightKind> choose_guarded(const Builder& builder, const Convolution& conv) {
  const Index inputs = conv.group_inputs(), steps = conv.y.size * conv.x.size * ceil_div(inputs, 4);
  // Looking over the activations pays only for enough weights, and the pixels of a photograph are far from any zero.
  const bool few_rows = conv.out.pixels() <= 2;
  if (inputs < 8 || 4 * steps * conv.group_outputs() < (few_rows ? 2048 : 512)) return std::nullopt;
  if (conv.groups > 1 && conv.group_outputs() <= builder.kernels.lanes) return std::nullopt;
  // With few rows, even a step that is at risk takes no longer than in shorts.
  const std::optional<int32_t> zero = expected_zero(builder, conv);
  if (!few_rows && zero.value_or(255) > 160) return std::nullopt;
  const kernels::GemmKernels& gemm = *builder.kernels.gemm;
  return guarded_kind(gemm, steps / conv.x.size * most_taps_across(conv, gemm.panel_columns), zero.value_or(128));
}

}  // namespace

bool runs_dequantized(const Graph& graph, const Convolution& conv) {
  if (conv.numerics != Numerics::dynamic) return false;
  const VaryingScales* varying = graph[conv.filter].quantization.varying.get();
  return conv.is_depthwise() || (varying != nullptr && varying->block_size > 0 && !fits_nibble_kernel(graph, conv));
}

WeightKind choose_weights(const Builder& builder, const Convolution& conv) {
  const Tensor& filter = builder.graph[conv.filter];
  const kernels::GemmKernels& gemm = *builder.kernels.gemm;
  const bool wide = conv.weight_count() <= kFewWeights && conv.batch * conv.out.pixels() >= 24;
  if (conv.numerics == Numerics::real) {
    if (stays_in_bytes(builder, conv)) return WeightKind::i8_floats;
    if (builder.options.fast_math && gains_in_shorts(builder, conv)) return WeightKind::i16_pairs;
    // Arm widens halves in the pipes that multiply, so there they pay only where few pixels share them.
    const bool floats = wide || (builder.kernels.isa >= Isa::neon && conv.batch * conv.out.pixels() >= 24);
    const bool halves = filter.constant->stored().type == DType::f16 ? !floats : builder.options.half_weights;
    return halves && gemm.halves_are_fast ? WeightKind::f16 : WeightKind::f32;
  }
  if (runs_dequantized(builder.graph, conv)) return WeightKind::f32;
  if (const auto packed = choose_packed(builder, conv)) return *packed;
  if (takes_nibble_kernel(builder, conv)) return WeightKind::i4_blocks;
  if (conv.numerics == Numerics::shorts && !sums_of_shorts_fit(filter, conv))
    return stays_in_bytes(builder, conv) && is_centred(filter.quantization) ? WeightKind::i8_floats : WeightKind::f32;

  const VaryingScales* varying = filter.quantization.varying.get();
  if (varying != nullptr && !varying->zero_points.empty()) return WeightKind::i16_pairs;
  const bool quads = gemm.multiply[WeightKind::i8_quads] != nullptr;
  if (quads && conv.numerics != Numerics::shorts) return WeightKind::i8_quads;
  if (const auto guarded = conv.numerics != Numerics::shorts ? choose_guarded(builder, conv) : std::nullopt)
    return *guarded;
  if (wide) return WeightKind::i16_pairs;
  if (filter.type == DType::u8) return quads ? WeightKind::i16_pairs : WeightKind::u8_pairs;
  return filter.quantization.zero_point == 0 ? WeightKind::i8_pairs : WeightKind::i16_pairs;
}

Demand demand_for(const Graph& graph, const kernels::GemmKernels& gemm, const Convolution& conv, WeightKind kind) {
  Demand demand{{activation_storage(gemm, kind)}};
  if (conv.numerics == Numerics::dynamic && !runs_dequantized(graph, conv)) {
    demand.dynamic = conv.is_matrix ? Dynamic::per_row : Dynamic::per_image;
    demand.asymmetric = conv.asymmetric;
  } else if (conv.numerics == Numerics::real && kind == WeightKind::i16_pairs) {
    demand.dynamic = Dynamic::per_row;
    demand.by_length = true;
  } else if (step_depth(kind) == 4) {
    const Tensor& input = graph[conv.input];
    demand.format.zero = unsigned_zero_of(input) - (demand.format.storage == Storage::i8 ? 128 : 0);
  }
  return demand;
}

bool may_skip_zeros(const Builder& builder, const Convolution& conv) {
  constexpr Index kLeastPixels = 8;  // Fewer would not pay for a copy of the weights.
  constexpr Index kLeastRowWeights = 8192, kMostRowDepth = 1 << 30;
  if (builder.kernels.gemm->skipping == nullptr || conv.numerics != Numerics::real) return false;
  if (conv.out.pixels() == 1 && conv.is_pointwise()) {
    return conv.group_outputs() >= 32 && conv.weight_count() >= kLeastRowWeights && conv.in.channels < kMostRowDepth &&
           has_some_zeros(builder, conv.input);
  }
  return conv.out.pixels() >= kLeastPixels && conv.group_outputs() >= Index{4} * builder.kernels.lanes &&
         has_many_zeros(builder, conv.input);
}

bool gains_by_skipping_zeros(const Builder& builder, const Convolution& conv) {
  return conv.out.channels >= Index{8} * builder.kernels.lanes && may_skip_zeros(builder, conv);
}

}  // namespace slipstream::cpu
