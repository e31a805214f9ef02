// Convolutions by Winograd's algorithm (kernels/winograd.h), in float or exactly on 8-bit numbers.
//
// Transformed weights are several times as many and often twice as wide. Few are transformed once; many are transformed
// as they are used, a panel at a time, which costs less than fetching them from memory and keeps start-up short. For a
// few tiles they are transformed in registers.
#include <algorithm>
#include <span>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/winograd_choice.h"
#include "backends/cpu/conv/winograd_tiling.h"
#include "backends/cpu/matrix.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/leave_trail.h"
#include "kernels/crossing.h"
#include "kernels/winograd.h"

namespace slipstream::cpu {
namespace {

constexpr Index kSide = kernels::kWinogradSide;

// Fetching and transforming weights takes about as long as multiplying this many tiles.
constexpr Index kTilesForWeights = 12;

const kernels::WinogradTransforms& transforms_for(const Builder& builder, const Convolution& conv) {
  const Slide& slide = conv.x.size == 1 ? conv.y : conv.x;
  const kernels::WinogradKernels& kernels = *builder.kernels.winograd;
  return (has_one_axis(conv) ? kernels.one_axis : kernels.two_axes)[ceil_div(slide.size, phase_count(slide)) - 2];
}

// An odd number of cache lines, so that the positions do not compete for a few sets.
Index spread(Index bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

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

class WinogradLayer : public Layer {
 public:
  WinogradLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : gemm_(*builder.kernels.gemm),
        transforms_(transforms_for(builder, conv)),
        crossing_(crosses_tiles(builder, conv) ? gemm_.short_crossing : nullptr),
        few_tiles_(has_few_tiles(builder, conv) ? builder.kernels.winograd->few_tiles : nullptr),
        lanes_(builder.kernels.lanes),
        integers_(conv.numerics != Numerics::real),
        y_(conv.y, conv.transposed, conv.out.height),
        x_(conv.x, conv.transposed, conv.out.width),
        positions_(position_count(conv)),
        groups_(conv.groups),
        inputs_(conv.group_inputs()),
        outputs_(conv.group_outputs()),
        phase_steps_(integers_ ? ceil_div(inputs_, 2) : inputs_),
        steps_(phase_steps_ * (conv.transposed ? 1 : phase_count(conv))),
        finishing_(std::move(finishing)),
        initial_(first_sums(finishing_.initial, conv.out.channels, integers_ ? WeightKind::i16_pairs : WeightKind::f32,
                            0, {})),
        zeros_(4 * phase_steps_ + kCacheLine) {
    in = conv.in;
    out = conv.out;
    own_format = format_of(builder.graph[finishing_.result]);
    demand = {.format = {integers_ ? Storage::i16 : Storage::f32},
              .overreads = integers_,
              .dynamic = conv.numerics == Numerics::dynamic ? Dynamic::per_image : Dynamic::no,
              .asymmetric = conv.asymmetric};
    const bool once = transforms_once(conv);
    block_columns_ = once ? round_up(outputs_, lanes_) : gemm_.panel_columns;
    weights_step_ = spread(4 * steps_ * block_columns_);
    for (const WinogradPhase& y : y_.phases) {
      for (const WinogradPhase& x : x_.phases) {
        if (passes_.empty() || conv.transposed) passes_.emplace_back();
        passes_.back().phases.push_back({y, x});
      }
    }
    for (Index group = 1; group < groups_; ++group) passes_.push_back({passes_.front().phases, group});
    // The last positions along the outer axis have only its last taps, which some phases lack.
    const WinogradAxis& outer = y_.side > 1 ? y_ : x_;
    const Index size = (y_.side > 1 ? conv.y : conv.x).size;
    const Index lacking = std::count_if(outer.phases.begin(), outer.phases.end(), [&](const WinogradPhase& phase) {
      return !conv.transposed && phase.filter_first + (outer.taps - 1) * outer.filter_step >= size;
    });
    last_steps_ = steps_ - lacking * steps_ / std::ssize(outer.phases);
    for (Pass& pass : passes_) {
      pack(builder, conv, pass);
      weight_bytes += once ? positions_ * weights_step_ : pass.matrix->bytes();
    }

    // Weights that stay in the cache need only a few tiles at a time, which then stay there too.
    block_tiles_ = !once ? kMostTilesPerBlock : (transformed_bytes(conv) <= cache_sizes().level2 / 2 ? 12 : 24);
    // With few channels the products are so short that starting them counts.
    if (inputs_ * outputs_ <= 256 && steps_ == phase_steps_) block_tiles_ = 48;
    block_tiles_ *= tile_factor(conv);
    const Index tiles = std::min(block_tiles_, y_.tiles * x_.tiles);
    if (few_tiles_ != nullptr) {
      inputs_step_ = 4 * lanes_;
      vector_step_ = positions_ * inputs_step_;
      tile_step_ = spread(ceil_div(steps_, lanes_) * vector_step_);
      sums_offset_ = tiles * tile_step_;
    } else {
      vector_step_ = 4 * lanes_;
      tile_step_ = round_up(4 * (steps_ - phase_steps_) + round_up(4 * phase_steps_, vector_step_), vector_step_);
      inputs_step_ = spread(tiles * tile_step_);
      sums_offset_ = positions_ * inputs_step_;
    }
    sums_step_ = spread(tiles * 4 * block_columns_);
    crosses_offset_ =
        sums_offset_ + positions_ * sums_step_ + (once || few_tiles_ != nullptr ? 0 : kSide * weights_step_);
    scratch_bytes = crosses_offset_ + (crossing_ != nullptr ? 4 * positions_ * tiles : 0);

    const Pass& first = passes_.front();
    name = text(conv.transposed ? "transposed winograd " : "winograd ", conv.y.size, 'x', conv.x.size, ' ',
                name_of(first.matrix->kind), crossing_ != nullptr ? " crossed" : "",
                few_tiles_ != nullptr ? " in registers" : "", finishing_.name);
    line_multiple = y_.tile * y_.dilation * y_.out_step;
    band_lines = line_multiple * ceil_div(once ? 2 * block_tiles_ : block_tiles_, x_.tiles * y_.dilation);
    splits_channels = !once;
    if (!once)
      band_cycles =
          kWeightTransformCycles / tile_factor(conv) * std::ssize(passes_) * steps_ * ceil_div(outputs_, lanes_);
    macs = conv.macs();
    cycles = winograd_cycles(builder, conv);
    arithmetic = integers_ ? Arithmetic::int8 : Arithmetic::f32;
    first_weights =
        once ? kernels::Upcoming{first.transformed.get(), first.transformed.get() + positions_ * weights_step_}
             : panel_at(first, 0);
    tables.add(this);
    tables.add_arrays(passes_, first.phases, initial_, zeros_, finishing_.scale, finishing_.bias, finishing_.slope);
  }

  Range input_lines(Range lines) const override { return y_.inputs_of(lines); }

  void run(const LayerCall& call) const override {
    leave_trail();
    const Index first = y_.tiles_before(call.lines.begin) * x_.tiles;
    const Index all = y_.tiles_before(call.lines.end) * x_.tiles - first;
    const Index count = std::ssize(passes_);
    const bool by_groups = splits_channels && (groups_ % call.parts == 0 || groups_ >= 2 * call.parts);
    const Range passes = by_groups ? part_of(count, call.part, call.parts) : Range{0, count};
    const auto [tiles, columns] =
        by_groups         ? Cell{{0, all}, {0, outputs_}}
        : splits_channels ? cell_of({all, 1, outputs_, gemm_.panel_columns, kTilesForWeights}, call.part, call.parts)
                          : Cell{part_of(all, call.part, call.parts), {0, outputs_}};
    const Index blocks = ceil_div(tiles.size(), block_tiles_);
    for (Index block = 0; block < blocks; ++block) {
      const Range part = part_of(tiles.size(), block, blocks, 6);
      const Range these = {first + tiles.begin + part.begin, first + tiles.begin + part.end};
      for (const Pass& pass : std::span(passes_).subspan(passes.begin, passes.size())) {
        transform_inputs(call, pass, these);
        for (Index column = columns.begin; column < columns.end; column += block_columns_) {
          const Range some = {column, std::min(columns.end, column + block_columns_)};
          if (few_tiles_ != nullptr) {
            multiply_few_tiles(call, pass, these.size(), some);
          } else {
            multiply_positions(call, pass, these.size(), some, column == columns.begin);
          }
          transform_outputs(call, pass, these, some);
        }
      }
    }
  }

 private:
  struct Phase {
    WinogradPhase y, x;
  };
  // Phases that make the same pixels of a group. Their channels lie side by side, as those of one deeper image would.
  struct Pass {
    std::vector<Phase> phases;
    Index group = 0;
    std::shared_ptr<const PackedMatrix> matrix = {};
    std::shared_ptr<std::byte> transformed = {};
    std::shared_ptr<const std::vector<int32_t>> column_crosses = {};  // [position][whole vectors of columns]
  };

  void pack(const Builder& builder, const Convolution& conv, Pass& pass) const {
    const Tensor& filter = builder.graph[conv.filter];
    const Index taps = y_.taps * x_.taps, padded = phase_steps_ * (integers_ ? 2 : 1);
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      column += pass.group * outputs_;
      for (Index tap = 0, depth = 0; tap < taps; ++tap) {
        for (const Phase& phase : pass.phases) {
          const Index y = phase.y.filter_first + tap / x_.taps * y_.filter_step;
          const Index x = phase.x.filter_first + tap % x_.taps * x_.filter_step;
          if (y < conv.y.size && x < conv.x.size)
            list.push_back({depth, column * conv.strides.output + y * conv.strides.y + x * conv.strides.x, inputs_});
          depth += padded;
        }
      }
      return column;
    };
    const std::string layout = text("taps of ", filter.shape, " from ", pass.phases[0].y.filter_first, ' ',
                                    pass.phases[0].x.filter_first, " by ", y_.filter_step, ' ', x_.filter_step,
                                    conv.turned ? " turned" : "", " of group ", pass.group, '/', conv.groups);
    MatrixSource source{filter, outputs_, taps * std::ssize(pass.phases) * padded, runs, layout};
    source.has_narrow_panels = few_tiles_ != nullptr;
    pass.matrix = pack_matrix(builder, source, stored_kind(builder, conv));
    const std::string key = text("winograd ", builder.kernels.isa, ' ', name_of(pass.matrix->kind), ' ', layout, ' ',
                                 fingerprint(filter.quantization));
    if (crossing_ != nullptr) {
      pass.column_crosses = builder.weights.get<std::vector<int32_t>>(
          filter.constant, text("crosses of ", last_steps_, ' ', key), [&] { return cross_columns(*pass.matrix); });
    }
    if (!transforms_once(conv)) return;
    pass.transformed = *builder.weights.get<std::shared_ptr<std::byte>>(filter.constant, key, [&] {
      std::shared_ptr<std::byte> memory = builder.weights.allocate(positions_ * weights_step_);
      for (Index column = 0; column < outputs_; column += gemm_.panel_columns) {
        for (int row = 0; row < positions_ / kSide; ++row)
          transform_panel(*pass.matrix, column, row, memory.get() + row * kSide * weights_step_ + column * 4 * steps_);
      }
      return memory;
    });
  }

  Index steps_at(Index position) const { return position < positions_ - positions_ / kSide ? steps_ : last_steps_; }
  Index padded_columns() const { return round_up(outputs_, lanes_); }

  std::vector<int32_t> cross_columns(const PackedMatrix& matrix) const {
    std::vector<int32_t> crosses(positions_ * padded_columns());
    const Buffer transformed(kSide * weights_step_);
    for (Index column = 0; column < outputs_; column += gemm_.panel_columns) {
      for (Index position = 0; position < positions_; ++position) {
        if (position % kSide == 0)
          transform_panel(matrix, column, static_cast<int>(position / kSide), transformed.data());
        crossing_->cross_columns({.columns = std::min(gemm_.panel_columns, outputs_ - column),
                                  .segment_steps = steps_at(position),
                                  .weights = transformed.data() + position % kSide * weights_step_},
                                 &crosses[position * padded_columns() + column]);
      }
    }
    return crosses;
  }

  void transform_panel(const PackedMatrix& matrix, Index column, int row, std::byte* to) const {
    const Index vectors = ceil_div(std::min(gemm_.panel_columns, outputs_ - column), lanes_);
    transforms_.weights(matrix.kind, matrix.weight_zero, matrix.data.get() + column * matrix.column_bytes,
                        vectors * steps_, row, to, weights_step_);
  }

  void transform_inputs(const LayerCall& call, const Pass& pass, Range tiles) const {
    // Lines past the band's own feed no output, and may not be in memory.
    const Index height = std::min(in.height, input_lines(call.lines).end);
    const auto list =
        y_.side == 1
            ? &WinogradLayer::list_pixels<1, kSide>
            : (x_.side == 1 ? &WinogradLayer::list_pixels<kSide, 1> : &WinogradLayer::list_pixels<kSide, kSide>);
    const std::byte* const image = call.in + pass.group * inputs_ * size_of(demand.format.storage);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Index top = y_.first_position(tile / x_.tiles) * y_.in_step;
      const Index left = x_.first_position(tile % x_.tiles) * x_.in_step;
      std::byte* to = call.scratch + (tile - tiles.begin) * tile_step_;
      for (const Phase& phase : pass.phases) {
        const std::byte* pixels[kSide * kSide];
        (this->*list)(image, height, top + phase.y.in_first, left + phase.x.in_first, pixels);
        transforms_.input[integers_](pixels, inputs_, to, inputs_step_, vector_step_);
        to += 4 * phase_steps_;
      }
    }
  }

  template <Index kHeight, Index kWidth>
  void list_pixels(const std::byte* image, Index height, Index top, Index left, const std::byte** pixels) const {
    const Index down = y_.dilation * y_.in_step, across = x_.dilation * x_.in_step;
    for (Index y = 0, line = top; y < kHeight; ++y, line += down) {
      const bool exists = line >= 0 && line < height;
      const std::byte* const first = exists ? image + line * input.line_step + left * input.step : zeros_.data();
      const Index step = exists ? across * input.step : 0;
      for (Index x = 0; x < kWidth; ++x) pixels[y * kWidth + x] = first + x * step;
    }
    const auto clear_column = [&](Index x) {
      for (Index y = 0; y < kHeight; ++y) pixels[y * kWidth + x] = zeros_.data();
    };
    for (Index x = 0; x < kWidth && left + x * across < 0; ++x) clear_column(x);
    for (Index x = kWidth - 1; x >= 0 && left + x * across >= in.width; --x) clear_column(x);
  }

  kernels::Upcoming panel_at(const Pass& pass, Index column) const {
    return pass.matrix->memory_of({column, std::min(outputs_, column + block_columns_)});
  }

  // Nothing after the last of all.
  kernels::Upcoming panel_after(const Pass& pass, Range columns) const {
    if (columns.end < outputs_) return panel_at(pass, columns.end);
    return &pass != &passes_.back() ? panel_at(*(&pass + 1), 0) : kernels::Upcoming{};
  }

  std::byte* sums(const LayerCall& call) const { return call.scratch + sums_offset_; }

  void multiply_few_tiles(const LayerCall& call, const Pass& pass, Index tiles, Range columns) const {
    const PackedMatrix& matrix = *pass.matrix;
    for (Index column = columns.begin; column < columns.end; column += lanes_) {
      few_tiles_->multiply[matrix.kind]({.weights = matrix.data.get() + column * matrix.column_bytes,
                                         .steps = steps_,
                                         .inputs = call.scratch,
                                         .tile_step = tile_step_,
                                         .tiles = std::max(tiles, kernels::kLeastTilesAtOnce),  // There is room.
                                         .sums = sums(call) + 4 * (column - columns.begin),
                                         .sums_position_step = sums_step_,
                                         .sums_tile_step = 4 * block_columns_});
    }
  }

  void multiply_positions(const LayerCall& call, const Pass& pass, Index tiles, Range columns, bool are_first) const {
    constexpr Index kSegment = 0;
    const std::byte* const transformed = pass.transformed.get();
    std::byte* fresh_weights = sums(call) + positions_ * sums_step_;
    kernels::Upcoming next_panel = panel_after(pass, columns);
    kernels::GemmCall product{
        .rows = tiles,
        .columns = columns.size(),
        .segments = &kSegment,
        .segment_count = 1,
        .column_bytes = 4 * steps_,
        .epilogue = {.storage = Storage::i32},
        .upcoming = transformed != nullptr || next_panel.next == nullptr ? call.upcoming : &next_panel};
    for (Index position = 0; position < positions_; ++position) {
      if (transformed == nullptr && position % kSide == 0)
        transform_panel(*pass.matrix, columns.begin, static_cast<int>(position / kSide), fresh_weights);
      product.segment_steps = steps_at(position);
      product.weights = transformed != nullptr ? transformed + position * weights_step_
                                               : fresh_weights + position % kSide * weights_step_;
      product.activations = {call.scratch + position * inputs_step_, tile_step_};
      product.out = {sums(call) + position * sums_step_, 4 * block_columns_};
      if (crossing_ == nullptr) {
        gemm_.multiply[integers_ ? WeightKind::i16_pairs : WeightKind::f32](product);
        continue;
      }
      int32_t* const row_crosses = reinterpret_cast<int32_t*>(call.scratch + crosses_offset_) + position * tiles;
      if (are_first) crossing_->cross_rows(product, row_crosses);
      product.initial = &(*pass.column_crosses)[position * padded_columns() + columns.begin];
      crossing_->multiply(product, row_crosses);
    }
  }

  void transform_outputs(const LayerCall& call, const Pass& pass, Range tiles, Range columns) const {
    const Phase& phase = pass.phases.front();
    const Index channel = pass.group * outputs_ + columns.begin;
    const kernels::Epilogue epilogue = finishing_.epilogue(output.format, channel);
    const kernels::Walk residual = finishing_.residual(call, out);
    const Index down = y_.dilation * y_.out_step, across = x_.dilation * x_.out_step;
    const bool runs_down = x_.side == 1;  // The kernels' single row is then a column.
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Index y = y_.first_position(tile / x_.tiles) * y_.out_step + phase.y.out_first;
      const Index x = x_.first_position(tile % x_.tiles) * x_.out_step + phase.x.out_first;
      if (y >= out.height || x >= out.width) continue;
      const Index skipped = residual.first != nullptr ? y * residual.line_step + x * residual.step + 4 * channel : 0;
      transforms_.output[integers_]({
          .sums = sums(call) + (tile - tiles.begin) * 4 * block_columns_,
          .position_step = sums_step_,
          .channels = columns.size(),
          .height = runs_down ? 1 : y_.outputs_from(y),
          .width = runs_down ? y_.outputs_from(y) : x_.outputs_from(x),
          .out = {call.out + y * output.line_step + x * output.step + channel * size_of(output.format.storage),
                  runs_down ? down * output.line_step : across * output.step, down * output.line_step},
          .residual = {residual.first + skipped, runs_down ? down * residual.line_step : across * residual.step,
                       down * residual.line_step},
          .initial = initial_.data() + channel,
          .factor = demand.dynamic == Dynamic::no ? 1 : call.image_scale.scale,
          .epilogue = &epilogue,
      });
    }
  }

  const kernels::GemmKernels& gemm_;
  const kernels::WinogradTransforms& transforms_;
  const kernels::ShortCrossingKernels* crossing_;  // Null if the products are plain.
  const kernels::FewTilesKernels* few_tiles_;      // Null if the weights are transformed into memory.
  Index lanes_;
  bool integers_;
  WinogradAxis y_, x_;
  Index positions_;
  Index groups_;
  Index inputs_, outputs_;  // The channels of a group.
  Index phase_steps_, steps_, last_steps_;
  Finishing finishing_;
  std::vector<int32_t> initial_;  // Floats' bits, if the sums are float.
  std::vector<std::byte> zeros_;  // A pixel outside the image.
  std::vector<Pass> passes_;
  Index block_tiles_, block_columns_;
  Index tile_step_;                               // Between tiles' transformed inputs.
  Index inputs_step_, sums_step_, weights_step_;  // Between positions.
  Index vector_step_;                             // Between vectors of transformed inputs.
  Index sums_offset_, crosses_offset_;            // In the scratch.
};

}  // namespace

LayerPtr make_winograd_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<WinogradLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
