// Float convolutions by Winograd's algorithm along their lines (kernels/line_winograd.h): those over sequences,
// dilated or not, and those over images with a window other than 3x3.
//
// The pixels of one stride count as the channels of one *wide* pixel, over which a shorter filter runs at stride 1.
// Outputs that would leave lanes empty are *merged*: neighbouring pixels count as one, with a longer stride.
#include <utility>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/products.h"
#include "backends/cpu/conv/weight_choice.h"
#include "base/error.h"
#include "kernels/line_winograd.h"

namespace slipstream::cpu {
namespace {

using kernels::kLineTile;

// How the filter's rows are cut. Each piece has four taps, but the last has what is left, up to `points` - 3.
struct FilterPieces {
  explicit FilterPieces(Index taps)
      : count(std::max<Index>(1, ceil_div(taps - 1, kLineTile))),
        points(taps <= 3 ? 6 : (taps > count * kLineTile ? 8 : 7)) {}

  Index count;
  int points;
};

Index wide_taps(const Convolution& conv) { return ceil_div(conv.x.size, conv.x.stride); }
Index wide_channels(const Convolution& conv) { return conv.x.stride * conv.in.channels; }

Convolution with_merged_outputs(Convolution conv, Index merged) {
  conv.x.size += (merged - 1) * conv.x.stride;
  conv.x.stride *= merged;
  conv.out.width = ceil_div(conv.out.width, merged);
  conv.out.channels *= merged;
  return conv;
}

Index tiles_per_line(const Convolution& conv) {
  return ceil_div(conv.out.width, kLineTile * conv.x.dilation) * conv.x.dilation;
}

// What each tap of a piece contributes to a point's weight.
std::vector<float> tap_factors(int points, int point) {
  std::vector<float> factors(points - 3);
  if (point == points - 1) {
    factors.back() = 1;
    return factors;
  }
  const double place = kernels::line_point(points, point);
  double factor = 1;
  for (int other = 0; other < points - 1; ++other) {
    if (other != point) factor /= place - kernels::line_point(points, other);
  }
  for (float& entry : factors) entry = static_cast<float>(std::exchange(factor, factor * place));
  return factors;
}

class LineWinogradLayer : public Layer {
 public:
  // `conv` is `plain` with its outputs merged.
  LineWinogradLayer(const Builder& builder, const Convolution& plain, const Convolution& conv, Finishing finishing)
      : table_(builder.kernels_for(conv.out.channels)),
        y_(conv.y),
        x_(conv.x),
        merged_(conv.out.channels / plain.out.channels),
        pieces_(wide_taps(conv)),
        channels_(wide_channels(conv)),
        across_(tiles_per_line(conv)),
        finishing_(std::move(finishing)),
        depth_(conv.y.size * pieces_.count * channels_),
        columns_(round_up(conv.out.channels, table_.lanes)) {
    in = plain.in;
    out = plain.out;
    needs_dense_output = merged_ > 1;
    finishing_.repeat(merged_);
    initial_ = finishing_.initial_floats();
    initial_.resize(columns_);
    weight_bytes = 4 * pieces_.points * depth_ * columns_;
    const Tensor& filter = builder.graph[conv.filter];
    const std::string layout = text("line winograd ", table_.isa, ' ', filter.shape, " stride ", plain.x.stride, " by ",
                                    merged_, conv.turned ? " turned" : "");
    weights_ = *builder.weights.get<std::shared_ptr<std::byte>>(filter.constant, layout, [&] {
      std::shared_ptr<std::byte> memory = builder.weights.allocate(weight_bytes);
      transform_weights(*filter.constant, plain, reinterpret_cast<float*>(memory.get()));
      return memory;
    });
    plan_blocks();
    // A wide pixel is read whole or not at all.
    if (x_.stride > 1)
      demand.zeros = {0, 0, x_.before, round_up(x_.before + in.width, x_.stride) - x_.before - in.width};

    name = text("winograd by lines ", y_.size, 'x', plain.x.size, " f32",
                merged_ > 1 ? text(" by ", merged_, " pixels") : "", finishing_.name);
    band_lines = block_lines_;
    macs = plain.macs();
    cycles = static_cast<Index>(line_winograd_cycles(builder, conv));
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void run(const LayerCall& call) const override {
    const bool by_lines = call.lines.size() >= 2 * call.parts;
    const Range lines = by_lines ? part_of(call.lines.size(), call.part, call.parts) : Range{0, call.lines.size()};
    const Range tiles = by_lines ? Range{0, across_} : part_of(across_, call.part, call.parts, 2);
    const Index blocks = ceil_div(tiles.size(), block_tiles_);
    for (Index line = lines.begin; line < lines.end; line += block_lines_) {
      const Range these = {call.lines.begin + line, call.lines.begin + std::min(lines.end, line + block_lines_)};
      for (Index block = 0; block < blocks; ++block) {
        const Range part = part_of(tiles.size(), block, blocks, kRowMultiple);
        run_block(call, these, {tiles.begin + part.begin, tiles.begin + part.end});
      }
    }
  }

 private:
  static constexpr Index kRowMultiple = 6;  // Of the matrix kernel's tile.

  // Into [point][panel][line of the window][piece][input channel][column of the panel].
  void transform_weights(const Constant& filter, const Convolution& plain, float* to) const {
    const Index panel = table_.gemm->panel_columns, taps = ceil_div(x_.size, x_.stride);
    const Index row_weights = plain.x.size * in.channels;
    std::vector<std::vector<float>> factors(pieces_.points);
    for (int point = 0; point < pieces_.points; ++point) factors[point] = tap_factors(pieces_.points, point);
    std::vector<float> column(y_.size * row_weights), source;
    for (Index first = 0; first < columns_; first += panel) {
      const Index width = std::min(panel, columns_ - first), run = channels_ * width;
      source.assign(y_.size * taps * run, 0);  // [line][tap][input channel][column]
      for (Index i = 0; i < std::min(width, merged_ * out.channels - first); ++i) {
        const Index channel = (first + i) % out.channels, skipped = (first + i) / out.channels * plain.x.stride;
        read_reals(*table_.convert, filter.stored(), channel * plain.strides.output, std::ssize(column), column.data());
        for (Index row = 0; row < y_.size; ++row) {
          for (Index k = 0; k < row_weights; ++k)
            source[row * taps * run + (skipped * in.channels + k) * width + i] = column[row * row_weights + k];
        }
      }
      for (Index part = 0; part < y_.size * pieces_.count; ++part) {
        const Index row = part / pieces_.count, tap = part % pieces_.count * kLineTile;
        const Index count = part % pieces_.count + 1 < pieces_.count ? kLineTile : taps - tap;
        for (int point = 0; point < pieces_.points; ++point) {
          table_.line_winograd->combine_taps(&source[(row * taps + tap) * run], factors[point].data(), count, run,
                                             to + (point * columns_ + first) * depth_ + part * run);
        }
      }
    }
  }

  // A block's transformed inputs and sums stay in the second-level cache.
  void plan_blocks() {
    constexpr Index kBudget = 192 << 10;
    const Index wanted =
        std::clamp<Index>(kBudget / (4 * pieces_.points * (y_.stride * channels_ + columns_)), 24, 384);
    block_tiles_ = round_up(std::min(wanted, across_), kRowMultiple);
    block_lines_ = std::min(out.height, std::max(ceil_div(y_.span(), y_.stride) - 1, ceil_div(wanted, across_)));
    line_step_ = (block_tiles_ + (pieces_.count - 1) * x_.dilation) * 4 * channels_;
    // Odd numbers of cache lines keep the points from competing for a few sets, and leave room for a last vector.
    const auto apart = [](Index bytes) { return ((ceil_div(bytes, kCacheLine) + 1) | 1) * kCacheLine; };
    inputs_step_ = apart(checked_multiply(input_lines({0, block_lines_}).size(), line_step_));
    sums_step_ = apart(block_lines_ * block_tiles_ * 4 * columns_);
    scratch_bytes = checked_multiply(pieces_.points, inputs_step_ + sums_step_);

    const Index joined = x_.dilation == 1 ? pieces_.count : 1;
    segment_steps_ = joined * channels_;
    for (Index row = 0; row < y_.size; ++row) {
      for (Index piece = 0; piece < pieces_.count; piece += joined) {
        segments_.push_back(row * y_.dilation * line_step_ + piece * x_.dilation * 4 * channels_);
      }
    }
  }

  void run_block(const LayerCall& call, Range lines, Range tiles) const {
    const kernels::LineWinogradKernels& kernels = *table_.line_winograd;
    const int variant = pieces_.points - kernels::kFewestLinePoints;
    const Range needed = input_lines(lines);
    const Margins& zeros = demand.zeros;
    const Index width = (zeros.left + in.width + zeros.right) / x_.stride;
    kernels::LineTiles inputs{.first = tiles.begin,
                              .count = tiles.size() + (pieces_.count - 1) * x_.dilation,
                              .dilation = x_.dilation,
                              .shift = zeros.left - x_.before,
                              .width = width,
                              .channels = channels_,
                              .tile_step = 4 * channels_,
                              .point_step = inputs_step_};
    for (Index y = needed.begin; y < needed.end; ++y) {
      const bool exists = y >= 0 && y < in.height;
      inputs.width = exists ? width : 0;
      kernels.transform_input[variant](inputs, exists ? input_line(call, y) - zeros.left * input.step : nullptr,
                                       x_.stride * input.step, call.scratch + (y - needed.begin) * line_step_);
    }

    std::byte* const sums = call.scratch + pieces_.points * inputs_step_;
    const Index sum_step = 4 * columns_;
    kernels::GemmCall product{.rows = lines.size() * tiles.size(),
                              .columns = columns_,
                              .width = tiles.size(),
                              .segments = segments_.data(),
                              .segment_count = std::ssize(segments_),
                              .segment_steps = segment_steps_,
                              .column_bytes = 4 * depth_,
                              .epilogue = {.storage = Storage::i32}};
    for (Index point = 0; point < pieces_.points; ++point) {
      product.weights = weights_.get() + point * 4 * depth_ * columns_;
      product.activations = {call.scratch + point * inputs_step_, inputs.tile_step, y_.stride * line_step_};
      product.out = {sums + point * sums_step_, sum_step, tiles.size() * sum_step};
      table_.gemm->multiply[kernels::WeightKind::f32](product);
    }
    finish_tiles(call, lines, tiles, sums);
  }

  void finish_tiles(const LayerCall& call, Range lines, Range tiles, const std::byte* sums) const {
    const auto transform = table_.line_winograd->transform_output[pieces_.points - kernels::kFewestLinePoints];
    const Index sum_step = 4 * columns_, whole = out.width / merged_, left = out.width % merged_;
    const kernels::LineTiles all{tiles.begin, tiles.size(),           x_.dilation, 0,
                                 whole,       merged_ * out.channels, sum_step,    sums_step_};
    // Where merging leaves some pixels over, the last tile is finished again, with only as many in each of its own.
    const kernels::LineTiles last{across_ - 1, 1, 1, 0, whole + 1, left * out.channels, sum_step, sums_step_};
    kernels::Epilogue epilogue = finishing_.epilogue(output.format);
    epilogue.residual_columns *= merged_;
    const kernels::Walk residual = finishing_.residual(call, out);
    for (Index y = lines.begin; y < lines.end; ++y) {
      const kernels::Walk to = {call.out + y * output.line_step, merged_ * output.step};
      transform(all, sums, initial_.data(), epilogue,
                {residual.first + y * residual.line_step, merged_ * residual.step}, to);
      sums += tiles.size() * sum_step;
      if (left > 0 && tiles.end == across_) transform(last, sums - sum_step, initial_.data(), epilogue, {}, to);
    }
  }

  const kernels::Table& table_;
  Slide y_, x_;
  Index merged_;
  FilterPieces pieces_;
  Index channels_;  // Of a wide pixel.
  Index across_;    // Tiles in a line.
  Finishing finishing_;
  std::vector<float> initial_;
  Index depth_, columns_;  // Of each point's matrix.
  std::shared_ptr<std::byte> weights_;
  Index block_tiles_ = 0, block_lines_ = 0;
  Index line_step_ = 0;                    // Between lines of transformed inputs.
  Index inputs_step_ = 0, sums_step_ = 0;  // Between points.
  std::vector<Index> segments_;
  Index segment_steps_ = 0;
};

// How many pixels to merge, or 0 if no number leaves enough taps and outputs.
Index best_merging(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  constexpr double kCopying = 1.1;  // Wide pixels mostly need a margin.
  const Index in_panel = std::max<Index>(1, builder.kernels.gemm->panel_columns / conv.out.channels);
  // A filter over one channel often keeps a small part of a signal, in which Winograd's error would show.
  const Index most = finishing.has_dense_residual() && conv.x.dilation == 1 && conv.in.channels > 1 ? in_panel : 1;
  Index best = 0;
  double least = 0;
  for (Index merged = 1; merged <= most; ++merged) {
    const Convolution wide = with_merged_outputs(conv, merged);
    if (wide_taps(wide) < 3 || 2 * wide.out.channels < builder.kernels.lanes) continue;
    // A residual may lie where the result goes, and would be added twice to a tile that is finished again.
    if (conv.out.width % merged != 0 && finishing.has_residual()) continue;
    const bool waits_for_loads = builder.kernels.lanes == 8 && wide.out.channels <= 8;  // One for each product.
    const double cycles =
        line_winograd_cycles(builder, wide) * (merged > 1 ? kCopying : 1) * (waits_for_loads ? 1.2 : 1);
    if (best > 0 && cycles >= least) continue;
    best = merged;
    least = cycles;
  }
  return best;
}

}  // namespace

double line_winograd_cycles(const Builder& builder, const Convolution& conv) {
  const Index lanes = builder.kernels_for(conv.out.channels).lanes, vectors = ceil_div(conv.out.channels, lanes);
  const FilterPieces pieces(wide_taps(conv));
  const auto depth = static_cast<double>(conv.y.size * pieces.count * wide_channels(conv));
  // A tile of one wide vector has too few products to hide the start of each line of its window.
  const double starts = vectors == 1 && builder.kernels.lanes == 16 ? 1.5 * static_cast<double>(conv.y.size) : 0;
  const auto per_point = static_cast<double>(vectors) * (depth / 2 + 6) + starts +
                         static_cast<double>(ceil_div(wide_channels(conv), lanes) * conv.y.stride) * 4;
  return static_cast<double>(conv.out.height * tiles_per_line(conv)) * pieces.points * per_point;
}

bool suits_line_winograd(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  const Index lanes = builder.kernels.lanes;
  if (conv.numerics != Numerics::real || conv.groups != 1 || conv.transposed ||
      (conv.x.stride > 1 && conv.x.dilation > 1) || conv.y.dilation != 1 || (conv.turned && conv.y.size > 1)) {
    return false;
  }
  const Index merged = best_merging(builder, conv, finishing);
  if (merged == 0) return false;
  const Convolution wide = with_merged_outputs(conv, merged);
  // The weights grow about twofold, and are kept as float32. The more they are, the more often they must be used:
  // twelve tiles take as long as their weights do from the shared cache.
  const Index tiles = conv.out.height * tiles_per_line(wide);
  const Index most_weights = tiles >= 48 ? 2 << 20 : (tiles >= 12 ? 640 << 10 : (tiles >= 4 ? 40 << 10 : 0));
  if (wide.weight_count() > most_weights) return false;
  // A small layer has nothing to gain that is worth the larger rounding error.
  constexpr double kLeastCycles = 15'000;
  const bool skips = gains_by_skipping_zeros(builder, conv);
  const double direct = share_after_merging(conv, lanes) *
                        static_cast<double>(conv.out.pixels() * ceil_div(conv.out.channels, lanes)) *
                        (static_cast<double>(conv.y.size * conv.x.size * conv.in.channels) / (skips ? 2.8 : 2) + 3);
  return direct >= kLeastCycles && line_winograd_cycles(builder, wide) < 0.85 * direct;
}

LayerPtr make_line_winograd_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  const Convolution wide = with_merged_outputs(conv, best_merging(builder, conv, finishing));
  return std::make_unique<LineWinogradLayer>(builder, conv, wide, std::move(finishing));
}

}  // namespace slipstream::cpu
