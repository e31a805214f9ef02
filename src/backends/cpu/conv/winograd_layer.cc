// 3x3 convolutions at stride 1, dilated or not, by Winograd's algorithm (kernels/winograd.h), in float or exactly on
// 8-bit numbers.
//
// Transformed weights are four times as many and often twice as wide. Few are transformed once; many are transformed
// as they are used, a panel at a time, which costs less than fetching them from memory and keeps start-up short.
#include <cmath>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/matrix.h"
#include "base/cpu.h"
#include "base/error.h"
#include "kernels/winograd.h"

namespace slipstream::cpu {
namespace {

constexpr Index kTile = kernels::kWinogradTile, kSide = kernels::kWinogradSide,
                kPositions = kernels::kWinogradPositions;
constexpr Index kMostTransformedBytes = 640 << 10;
constexpr Index kMostTilesPerBlock = 54;
constexpr Index kWeightTransformCycles = 70;  // For one vector of nine taps.

// The pixels of a tile lie a dilation apart, so that many tiles are interleaved. These work along one axis.
Index tiles_before(Index end, Index dilation) {
  return end / (kTile * dilation) * dilation + std::min(end % (kTile * dilation), dilation);
}
Index tile_start(Index tile, Index dilation) {
  return dilation == 1 ? tile * kTile : tile / dilation * dilation * kTile + tile % dilation;
}
int pixels_within(Index extent, Index dilation) {
  return static_cast<int>(extent >= kTile * dilation ? kTile : ceil_div(extent, dilation));
}

Index tile_count(const Convolution& conv) {
  return tiles_before(conv.out.height, conv.y.dilation) * tiles_before(conv.out.width, conv.x.dilation);
}

Index transformed_bytes(const Convolution& conv) {
  return kPositions * conv.in.channels * conv.out.channels * (conv.numerics == Numerics::real ? 4 : 2);
}

bool transforms_once(const Convolution& conv) { return transformed_bytes(conv) <= kMostTransformedBytes; }

// An odd number of cache lines, so that the 36 positions do not compete for a few sets.
Index spread(Index bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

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
  const Index depth = 9 * conv.in.channels;
  if (depth * 255 * 255 <= kernels::kWinogradLargestSum) return true;
  if (filter.type == DType::i4 || depth > (1 << 20)) return depth * 8 * 255 <= kernels::kWinogradLargestSum;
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

WeightKind stored_kind(const Builder& builder, const Convolution& conv) {
  const Tensor& filter = builder.graph[conv.filter];
  if (conv.numerics == Numerics::real) {
    return filter.constant->stored().type == DType::f16 || builder.options.half_weights ? WeightKind::f16
                                                                                        : WeightKind::f32;
  }
  const VaryingScales* varying = filter.quantization.varying.get();
  if (varying != nullptr && !varying->zero_points.empty()) return WeightKind::i16_pairs;
  if (filter.type == DType::u8) return WeightKind::u8_pairs;
  return filter.quantization.zero_point == 0 ? WeightKind::i8_pairs : WeightKind::i16_pairs;
}

struct Costs {
  double direct, winograd;
};

// In cycles, for a core that starts two vector multiplications in each.
Costs estimate(const Builder& builder, const Convolution& conv) {
  const kernels::Table& table = builder.kernels;
  const bool integers = conv.numerics != Numerics::real;
  const bool quads = table.gemm->multiply[static_cast<int>(WeightKind::i8_quads)] != nullptr;
  const bool guarded = integers && choose_weights(builder, conv) >= WeightKind::i8_guarded;
  const double pair_rate = table.isa >= Isa::neon ? 1 : (quads ? 4 : 3);  // Steps of depth per cycle.
  const bool skips = conv.out.channels >= Index{8} * table.lanes && may_skip_zeros(builder, conv);
  const double float_rate = skips ? 3.2 : 2;
  const bool in_tiles = table.tiles != nullptr && choose_weights(builder, conv) == WeightKind::i8_quads;
  // Where byte products run at their full width, it shows that the transforms take turns from them.
  const bool is_full_width = integers && quads && !halves_wide_vectors();
  const double quad_rate = is_full_width ? 7.4 : 8, transform_cycles = is_full_width ? 350 : 120;
  const double direct_rate =
                   integers ? (quads ? (in_tiles ? 24 : quad_rate) : (guarded ? 4.6 : pair_rate)) : float_rate,
               winograd_rate = integers ? pair_rate : 2;
  const auto inputs = static_cast<double>(conv.in.channels), tiles = static_cast<double>(tile_count(conv));
  const auto in_vectors = static_cast<double>(ceil_div(conv.in.channels, integers ? 2 * table.lanes : table.lanes));
  const auto out_vectors = static_cast<double>(ceil_div(conv.out.channels, table.lanes));
  const double weights = transforms_once(conv) ? 0
                                               : std::ceil(tiles / kMostTilesPerBlock) * kWeightTransformCycles *
                                                     inputs / (integers ? 2 : 1) * out_vectors;
  return {static_cast<double>(conv.out.pixels()) * out_vectors * (9 * inputs / direct_rate + 3),
          weights + tiles * 100 * in_vectors +
              std::max(tiles, is_full_width ? 6.0 : 4.0) * out_vectors *
                  (kPositions * (inputs / winograd_rate + 2) + transform_cycles)};
}

class WinogradLayer : public Layer {
 public:
  WinogradLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : gemm_(*builder.kernels.gemm),
        kernels_(*builder.kernels.winograd),
        lanes_(builder.kernels.lanes),
        integers_(conv.numerics != Numerics::real),
        y_(conv.y),
        x_(conv.x),
        across_(tiles_before(conv.out.width, conv.x.dilation)),
        steps_(integers_ ? ceil_div(conv.in.channels, 2) : conv.in.channels),
        finishing_(std::move(finishing)),
        initial_(first_sums(finishing_.initial, conv.out.channels, integers_ ? WeightKind::i16_pairs : WeightKind::f32,
                            0, {})),
        zeros_(4 * steps_ + kCacheLine) {
    in = conv.in;
    out = conv.out;
    own_format = format_of(builder.graph[finishing_.result]);
    demand = {.format = {integers_ ? Storage::i16 : Storage::f32},
              .overreads = integers_,
              .dynamic = conv.numerics == Numerics::dynamic ? Dynamic::per_image : Dynamic::no,
              .asymmetric = conv.asymmetric};
    pack(builder, conv);

    // Weights that stay in the cache need only a few tiles at a time, which then stay there too.
    block_tiles_ = !transformed_ ? kMostTilesPerBlock : (transformed_bytes(conv) <= cache_sizes().level2 / 2 ? 12 : 24);
    // With few channels the products are so short that starting them counts.
    if (in.channels * out.channels <= 256) block_tiles_ = 48;
    block_columns_ = transformed_ ? round_up(out.channels, lanes_) : gemm_.panel_columns;
    const Index tiles = std::min(block_tiles_, tile_count(conv));
    tile_step_ = round_up(4 * steps_, 4 * lanes_);
    inputs_step_ = spread(tiles * tile_step_);
    sums_step_ = spread(tiles * 4 * block_columns_);
    scratch_bytes = kPositions * (inputs_step_ + sums_step_) + (transformed_ ? 0 : kSide * weights_step_);

    name = text("winograd 3x3 ", name_of(matrix_->kind), finishing_.name);
    line_multiple = kTile * y_.dilation;
    band_lines = line_multiple * ceil_div(transformed_ ? 2 * block_tiles_ : block_tiles_, across_ * y_.dilation);
    splits_channels = !transformed_;
    if (!transformed_) band_cycles = kWeightTransformCycles * steps_ * ceil_div(out.channels, lanes_);
    macs = conv.macs();
    cycles = static_cast<Index>(estimate(builder, conv).winograd);
    arithmetic = integers_ ? Arithmetic::int8 : Arithmetic::f32;
    first_weights = transformed_
                        ? kernels::Upcoming{transformed_.get(), transformed_.get() + kPositions * weights_step_}
                        : matrix_->memory_of({0, std::min(out.channels, block_columns_)});
    weight_bytes = transformed_ ? kPositions * weights_step_ : matrix_->bytes();
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void run(const LayerCall& call) const override {
    const Index first = call.lines.begin / kTile * across_,
                all = tiles_before(call.lines.size(), y_.dilation) * across_;
    const bool by_columns = splits_channels && out.channels >= call.parts * gemm_.panel_columns;
    const Range tiles = by_columns ? Range{0, all} : part_of(all, call.part, call.parts);
    const Range columns =
        by_columns ? part_of(out.channels, call.part, call.parts, gemm_.panel_columns) : Range{0, out.channels};
    const Index blocks = ceil_div(tiles.size(), block_tiles_);
    for (Index block = 0; block < blocks; ++block) {
      const Range part = part_of(tiles.size(), block, blocks, 6);
      const Range these = {first + tiles.begin + part.begin, first + tiles.begin + part.end};
      transform_inputs(call, these);
      for (Index column = columns.begin; column < columns.end; column += block_columns_) {
        const Range some = {column, std::min(columns.end, column + block_columns_)};
        multiply_positions(call, these.size(), some);
        transform_outputs(call, these, some);
      }
    }
  }

 private:
  void pack(const Builder& builder, const Convolution& conv) {
    const Tensor& filter = builder.graph[conv.filter];
    const Index channels = in.channels, padded = steps_ * (integers_ ? 2 : 1);
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      for (Index tap = 0; tap < 9; ++tap) list.push_back({tap * padded, (column * 9 + tap) * channels, channels});
      return column;
    };
    matrix_ = pack_matrix(builder, {filter, out.channels, 9 * padded, runs, "taps"}, stored_kind(builder, conv));
    weights_step_ = spread(4 * steps_ * (transforms_once(conv) ? round_up(out.channels, lanes_) : gemm_.panel_columns));
    if (!transforms_once(conv)) return;
    const std::string layout = text("winograd ", builder.kernels.isa, ' ', name_of(matrix_->kind), ' ', out.channels,
                                    ' ', fingerprint(filter.quantization));
    transformed_ = *builder.weights.get<std::shared_ptr<std::byte>>(filter.constant, layout, [&] {
      std::shared_ptr<std::byte> memory = builder.weights.allocate(kPositions * weights_step_);
      for (Index column = 0; column < out.channels; column += gemm_.panel_columns) {
        for (int row = 0; row < kSide; ++row)
          transform_panel(column, row, memory.get() + row * kSide * weights_step_ + column * 4 * steps_);
      }
      return memory;
    });
  }

  void transform_panel(Index column, int row, std::byte* to) const {
    const Index vectors = ceil_div(std::min(gemm_.panel_columns, out.channels - column), lanes_);
    kernels_.transform_weights(matrix_->kind, matrix_->weight_zero,
                               matrix_->data.get() + column * matrix_->column_bytes, vectors * steps_, row, to,
                               weights_step_);
  }

  void transform_inputs(const LayerCall& call, Range tiles) const {
    // Lines past the band's own feed no output, and may not be in memory.
    const Index height = std::min(in.height, input_lines(call.lines).end);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Index top = tile_start(tile / across_, y_.dilation) - y_.before;
      const Index left = tile_start(tile % across_, x_.dilation) - x_.before;
      const std::byte* pixels[kPositions];
      for (Index y = 0; y < kSide; ++y) {
        const Index line = top + y * y_.dilation;
        const bool exists = line >= 0 && line < height;
        const std::byte* const first = exists ? call.in + line * input.line_step + left * input.step : zeros_.data();
        const Index step = exists ? x_.dilation * input.step : 0;
        for (Index x = 0; x < kSide; ++x) pixels[y * kSide + x] = first + x * step;
      }
      const auto clear_column = [&](Index x) {
        for (Index y = 0; y < kSide; ++y) pixels[y * kSide + x] = zeros_.data();
      };
      for (Index x = 0; x < kSide && left + x * x_.dilation < 0; ++x) clear_column(x);
      for (Index x = kSide - 1; x >= 0 && left + x * x_.dilation >= in.width; --x) clear_column(x);
      kernels_.transform_input[integers_](pixels, in.channels, call.scratch + (tile - tiles.begin) * tile_step_,
                                          inputs_step_);
    }
  }

  std::byte* sums(const LayerCall& call) const { return call.scratch + kPositions * inputs_step_; }

  void multiply_positions(const LayerCall& call, Index tiles, Range columns) const {
    constexpr Index kSegment = 0;
    std::byte* fresh_weights = sums(call) + kPositions * sums_step_;
    kernels::Upcoming next_panel =
        matrix_->memory_of({columns.end, std::min(out.channels, columns.end + block_columns_)});
    kernels::GemmCall product{.rows = tiles,
                              .columns = columns.size(),
                              .segments = &kSegment,
                              .segment_count = 1,
                              .segment_steps = steps_,
                              .column_bytes = 4 * steps_,
                              .epilogue = {.storage = Storage::i32},
                              .upcoming = transformed_ || columns.end == out.channels ? call.upcoming : &next_panel};
    for (Index position = 0; position < kPositions; ++position) {
      if (!transformed_ && position % kSide == 0)
        transform_panel(columns.begin, static_cast<int>(position / kSide), fresh_weights);
      product.weights = transformed_ ? transformed_.get() + position * weights_step_
                                     : fresh_weights + position % kSide * weights_step_;
      product.activations = {call.scratch + position * inputs_step_, tile_step_};
      product.out = {sums(call) + position * sums_step_, 4 * block_columns_};
      gemm_.multiply[static_cast<int>(integers_ ? WeightKind::i16_pairs : WeightKind::f32)](product);
    }
  }

  void transform_outputs(const LayerCall& call, Range tiles, Range columns) const {
    const kernels::Epilogue epilogue = finishing_.epilogue(output.format, columns.begin);
    const kernels::Walk residual = finishing_.residual(call, out);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Index y = tile_start(tile / across_, y_.dilation), x = tile_start(tile % across_, x_.dilation);
      const Index skipped =
          residual.first != nullptr ? y * residual.line_step + x * residual.step + 4 * columns.begin : 0;
      kernels_.transform_output[integers_]({
          .sums = sums(call) + (tile - tiles.begin) * 4 * block_columns_,
          .position_step = sums_step_,
          .channels = columns.size(),
          .height = pixels_within(out.height - y, y_.dilation),
          .width = pixels_within(out.width - x, x_.dilation),
          .out = {call.out + y * output.line_step + x * output.step + columns.begin * size_of(output.format.storage),
                  x_.dilation * output.step, y_.dilation * output.line_step},
          .residual = {residual.first + skipped, x_.dilation * residual.step, y_.dilation * residual.line_step},
          .initial = initial_.data() + columns.begin,
          .factor = demand.dynamic == Dynamic::no ? 1 : call.image_scale.scale,
          .epilogue = &epilogue,
      });
    }
  }

  const kernels::GemmKernels& gemm_;
  const kernels::WinogradKernels& kernels_;
  Index lanes_;
  bool integers_;
  Slide y_, x_;
  Index across_;  // Tiles in a line.
  Index steps_;
  Finishing finishing_;
  std::vector<int32_t> initial_;  // Floats' bits, if the sums are float.
  std::vector<std::byte> zeros_;  // A pixel outside the image.
  std::shared_ptr<const PackedMatrix> matrix_;
  std::shared_ptr<std::byte> transformed_;
  Index block_tiles_, block_columns_;
  Index tile_step_;                                   // Between tiles' transformed inputs.
  Index inputs_step_, sums_step_, weights_step_ = 0;  // Between positions.
};

}  // namespace

bool suits_winograd(const Builder& builder, const Convolution& conv) {
  const auto is_plain_three = [](const Slide& slide) { return slide.size == 3 && slide.stride == 1; };
  if (!is_plain_three(conv.y) || !is_plain_three(conv.x) || conv.groups != 1 || conv.transposed || conv.turned ||
      conv.numerics == Numerics::shorts || conv.strides.input != 1) {
    return false;
  }
  // A small layer has nothing to gain that is worth the larger rounding error of floats.
  constexpr double kLeastCycles = 20'000;
  const Costs costs = estimate(builder, conv);

  if (costs.direct < kLeastCycles || costs.winograd > 0.9 * costs.direct) return false;
  return conv.numerics == Numerics::real || sums_are_recoverable(builder.graph, conv);
}

LayerPtr make_winograd_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<WinogradLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
