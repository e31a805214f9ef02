#include "backends/cpu/conv/weight_choice.h"

#include <cstdlib>
#include <optional>

#include "backends/cpu/conv/positive.h"

namespace slipstream::cpu {
namespace {

// Up to this many weights are stored as wide as they are multiplied, if enough pixels reuse them.
constexpr Index kFewWeights = 32 << 10;
constexpr Index kLeastGuardedWeights = 512;

bool fits_nibble_kernel(const Graph& graph, const Convolution& conv) {
  const Tensor& filter = graph[conv.filter];
  const VaryingScales* varying = filter.quantization.varying.get();
  return conv.numerics == Numerics::dynamic && filter.type == DType::i4 && conv.is_matrix && conv.strides.input == 1 &&
         conv.in.channels % kernels::kNibbleBlock == 0 && filter.quantization.zero_point == 0 &&
         (varying == nullptr || (varying->block_size % kernels::kNibbleBlock == 0 && varying->zero_points.empty()));
}

// Whether 16-bit activations times these weights always fit 32 bits.
bool sums_of_shorts_fit(const Tensor& filter, const Convolution& conv) {
  constexpr Index kLimit = 65535;
  const Index depth = conv.weight_count() / conv.out.channels;
  if (filter.type == DType::i16) return false;
  if (depth * 255 <= kLimit) return true;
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

// The guarded kernels are fast while activations stay near 0 as unsigned bytes, or near 128 and so near 0 as signed
// ones. The zero point tells which, since most values lie near it.
std::optional<WeightKind> guarded_kind(const Builder& builder, const Convolution& conv) {
  const Index inputs = conv.group_inputs(), steps = conv.y.size * conv.x.size * ceil_div(inputs, 4);
  // Looking over the activations pays only for enough weights, and the pixels of a photograph are far from any zero.
  if (builder.kernels.gemm->multiply[static_cast<int>(WeightKind::i8_guarded)] == nullptr || inputs < 8 ||
      steps > kernels::kMostGuardedSteps || 4 * steps * conv.group_outputs() < kLeastGuardedWeights) {
    return std::nullopt;
  }
  const Tensor& input = builder.graph[conv.input];
  if (conv.numerics == Numerics::dynamic) {
    if (!conv.asymmetric) return WeightKind::u8_guarded;
    return is_mostly_positive(builder, conv.input) ? std::optional(WeightKind::i8_guarded) : std::nullopt;
  }
  const int32_t zero = input.quantization.zero_point + (input.type == DType::i8 ? 128 : 0);
  if (zero > 160) return std::nullopt;
  return zero < 96 ? WeightKind::i8_guarded : WeightKind::u8_guarded;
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
    // Arm widens halves in the pipes that multiply, so there they pay only where few pixels share them.
    const bool floats = wide || (builder.kernels.isa >= Isa::neon && conv.batch * conv.out.pixels() >= 24);
    const bool halves = filter.constant->stored().type == DType::f16 ? !floats : builder.options.half_weights;
    return halves && gemm.halves_are_fast ? WeightKind::f16 : WeightKind::f32;
  }
  if (runs_dequantized(builder.graph, conv)) return WeightKind::f32;
  if (fits_nibble_kernel(builder.graph, conv)) return WeightKind::i4_blocks;
  if (conv.numerics == Numerics::shorts && !sums_of_shorts_fit(filter, conv)) return WeightKind::f32;

  const VaryingScales* varying = filter.quantization.varying.get();
  if (varying != nullptr && !varying->zero_points.empty()) return WeightKind::i16_pairs;
  const bool quads = gemm.multiply[static_cast<int>(WeightKind::i8_quads)] != nullptr;
  if (quads && conv.numerics != Numerics::shorts) return WeightKind::i8_quads;
  if (const auto guarded = guarded_kind(builder, conv); guarded && conv.numerics != Numerics::shorts) return *guarded;
  if (wide) return WeightKind::i16_pairs;
  if (filter.type == DType::u8) return quads ? WeightKind::i16_pairs : WeightKind::u8_pairs;
  return filter.quantization.zero_point == 0 ? WeightKind::i8_pairs : WeightKind::i16_pairs;
}

}  // namespace slipstream::cpu
