// Convolution as matrix products that read the image in place: a row of activations is a few segments of it.
#include <algorithm>
#include <span>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/products.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/crossed_matrix.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/leave_trail.h"

namespace slipstream::cpu {
namespace {

// Merging pixels lets a NaN or an infinity reach its neighbours, which a small layer gains nothing for. Lanes
// that stay empty count too.
constexpr Index kLeastMacsToMerge = 100'000;

constexpr Index kManyWeightBytes = 64 << 20;

// Weights take about as long to reach a core from the shared cache as this many rows take to multiply.
constexpr Index kRowsForWeights = 24;

// Groups cannot fill their lanes with neighbouring pixels.
const kernels::Table& table_for(const Builder& builder, const Convolution& conv) {
  const bool in_groups = conv.groups > 1 && conv.numerics == Numerics::real;
  return in_groups ? builder.kernels_for(conv.group_outputs()) : builder.kernels;
}

// Tiles are fastest on evenly spaced rows, and in a tall image with short lines those are its columns. Lines of twelve
// hold whole tiles already.
bool has_longer_runs_in_columns(Index lines, Index width) {
  constexpr Index kTallestTile = 16;
  return width < kTallestTile && width != 12 && lines >= std::max(kTallestTile, 2 * width);
}

void run_down_columns(kernels::GemmCall& call, Index lines) {
  call.width = lines;
  for (kernels::Walk* walk : {&call.activations, &call.out, &call.residual}) std::swap(walk->step, walk->line_step);
}

// For a product of one row. All its columns count, or the order of the sums would depend on how threads share them.
bool gains_by_staggering(const kernels::Table& table, const PackedMatrix& matrix, Index segment_steps) {
  constexpr Index kLeastSteps = 48, kMostColumns = 48;
  const bool lies_side_by_side = table.lanes == 16 && matrix.columns <= 4 && matrix.kind != WeightKind::f16;
  return segment_steps >= kLeastSteps && !matrix.skips_zeros && !lies_side_by_side &&
         matrix.columns <= std::min(kMostColumns, 3 * table.gemm->panel_columns);
}

class GemmLayer : public Layer {
 public:
  GemmLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : table_(table_for(builder, conv)),
        gemm_(*table_.gemm),
        kind_(choose_weights(builder, conv)),
        conv_(conv),
        finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    own_format = format_of(builder.graph[finishing_.result]);
    demand = demand_for(builder.graph, gemm_, conv, kind_);
    if (kind_ == WeightKind::i8_floats && conv.numerics == Numerics::real)
      finishing_.scale_sums(builder.graph[conv.filter].constant->stored().quantization);
    if (demand.by_length) finishing_.scale_sums({1, 0});

    const Index lane_macs = conv.macs() / out.channels * round_up(out.channels, table_.lanes);
    const bool may_merge = finishing_.has_dense_residual() && lane_macs >= kLeastMacsToMerge && !demand.by_length;
    const std::vector<Product> products = split_into_products(conv, table_.lanes, gemm_.panel_columns, may_merge);
    const Index merged = products.front().x.merged;
    finishing_.repeat(merged);
    needs_dense_output = merged > 1;
    const bool meets_zeros = (kind_ == WeightKind::f32 || kind_ == WeightKind::f16) && may_skip_zeros(builder, conv);
    for (const Product& product : products) add_pass(builder, product, meets_zeros);

    name =
        conv.is_matrix ? "gemm" : text(conv.transposed ? "transposed conv " : "conv ", conv.y.size, 'x', conv.x.size);
    name += text(' ', name_of(kind_), passes_.front().tiles != nullptr ? " amx" : "",
                 passes_.front().matrix->is_crossed() ? " crossed" : "",
                 passes_.front().matrix->outliers.lists() != nullptr ? " with outliers" : "",
                 merged > 1 ? text(" by ", merged, " pixels") : "", finishing_.name);
    macs = conv.macs();
    first_weights = passes_.front().matrix->memory_of({0, passes_.front().matrix->columns});
    if (!takes_floats(kind_)) arithmetic = conv.numerics == Numerics::shorts ? Arithmetic::int16 : Arithmetic::int8;
    // Each thread reads all of what is not split. Weights are only read, so they are cheaper to share than activations.
    splits_channels = weight_bytes > 4 * in.pixels() * in.channels * size_of(demand.format.storage);
    // Weights that do not stay in the cache need many pixels to pay for each trip through them.
    const Index band_pixels = weight_bytes > cache_sizes().level2 / 2 ? 384 : 192;
    // Lines that two bands share are staged twice, which counts where few outputs are made of them.
    const bool restages = conv.y.size > conv.y.stride && out.channels <= 32;
    band_lines = std::max(ceil_div(band_pixels * passes_.front().product.y.out_step, passes_.front().product.x.count),
                          restages ? 2 * conv.y.span() / conv.y.stride : 1);
    if (conv.transposed) band_lines = round_up(band_lines, conv.y.stride);
    // Bands may cut between lines that are made of the same one, which should then not be computed again.
    demand.keeps_lines =
        conv.transposed && conv.y.size <= conv.y.stride && demand.zeros == Margins{} && demand.dynamic == Dynamic::no;
  }

  Range input_lines(Range lines) const override {
    if (!conv_.transposed) return conv_.y.covered_by(lines);
    Range all = {INT64_MAX, INT64_MIN};
    for (const Pass& pass : passes_) {
      const Range positions = pass.product.y.positions_in(lines);
      if (positions.size() == 0) continue;
      const Range inputs = pass.product.y.inputs_of(positions);
      all = {std::min(all.begin, inputs.begin), std::max(all.end, inputs.end)};
    }
    return all;
  }

  void prepare() override {
    const Index element = size_of(input.format.storage);
    for (Pass& pass : passes_) {
      const auto& [y, x, group] = pass.product;
      for (Index row = 0; row < y.taps; ++row) {
        for (Index tap = 0; tap < (joins_taps(x) ? 1 : x.taps); ++tap) {
          pass.segments.push_back(row * y.dilation * input.line_step + tap * x.dilation * input.step);
        }
      }
      const Index first_channel = group * conv_.group_outputs();
      kernels::GemmCall& call = pass.call;
      call.width = x.count;
      call.activations = {nullptr, x.in_step * input.step, y.in_step * input.line_step};
      call.out = {nullptr, x.out_step * output.step, y.out_step * output.line_step};
      call.segments = pass.segments.data();
      call.segment_count = std::ssize(pass.segments);
      call.initial = pass.initial.empty() ? nullptr : pass.initial.data();
      call.epilogue = finishing_.epilogue(output.format, first_channel);
      call.epilogue.residual_columns = std::min(call.epilogue.residual_columns * x.merged, pass.matrix->columns);
      if (demand.dynamic == Dynamic::per_row && step_depth(kind_) == 4)
        call.column_sums = pass.matrix->float_sums.data();
      if (demand.dynamic == Dynamic::per_row) call.row_scale_step = input.step;
      pass.in_offset = y.in_first * input.line_step + x.in_first * input.step + group * conv_.group_inputs() * element;
      pass.out_offset =
          y.out_first * output.line_step + x.out_first * output.step + first_channel * size_of(output.format.storage);
      // Lines that follow each other without a gap are one long line, over which tiles need not be cut.
      pass.is_one_line = call.activations.line_step == x.count * call.activations.step && y.out_step == 1 &&
                         x.count * x.out_step == out.width;
      tables.add(pass.matrix.get());
      tables.add_arrays(pass.initial, pass.segments, pass.matrix->sums, pass.matrix->extremes, pass.matrix->balance);
    }
    if (out.pixels() == 1 && passes_.size() == 1 && !conv_.transposed && demand.dynamic == Dynamic::no &&
        !finishing_.has_residual() && !passes_.front().matrix->is_crossed()) {
      prepare_one_row(passes_.front());
    }
    tables.add(this);
    tables.add_arrays(passes_, finishing_.scale, finishing_.bias, finishing_.slope);
  }

  void run(const LayerCall& call) const override {
    leave_trail();
    if (one_row_.kernel != nullptr && call.parts == 1) {
      kernels::GemmCall gemm = one_row_.call;
      gemm.activations.first = call.in + one_row_.in_offset;
      gemm.out.first = call.out;
      if (one_row_.skipping == nullptr || !one_row_.skipping(gemm, call.scratch, false)) one_row_.kernel(gemm);
      return;
    }
    const Index count = std::ssize(passes_);
    const bool by_passes = call.parts > 1 && count >= 2 * call.parts && conv_.groups > 1;
    const Range passes = by_passes ? part_of(count, call.part, call.parts) : Range{0, count};
    for (Index pass = passes.begin; pass < passes.end; ++pass) {
      const ProductAxis& y = passes_[pass].product.y;
      // In a ring, lines follow each other only up to its end.
      for (Range lines = y.positions_in(call.lines); lines.size() > 0;) {
        const Index first = y.in_first + lines.begin, laps = call.in_ring > 0 ? first - first % call.in_ring : 0;
        const Index end = call.in_ring > 0 ? std::min(lines.end, lines.begin + laps + call.in_ring - first) : lines.end;
        run_pass(passes_[pass], call, call.in - laps * input.line_step, {lines.begin, end}, by_passes ? 0 : call.part,
                 by_passes ? 1 : call.parts);
        lines.begin = end;
      }
    }
  }

  std::optional<ImagePatch> patch_of(Index part, Index parts) const override {
    const Pass& pass = passes_.front();
    const Index rows = pass.product.y.count * pass.product.x.count;
    if (passes_.size() > 1 || rows * pass.matrix->columns != out.pixels() * out.channels) return std::nullopt;
    return share_of(rows, pass.matrix->columns, part, parts);
  }

 private:
  struct Pass {
    Product product;
    std::shared_ptr<const PackedMatrix> matrix = {};
    std::vector<int32_t> initial = {};  // Floats' bits, if the sums are float.
    std::vector<Index> segments = {};
    kernels::GemmCall call = {};  // All that is the same for every call.
    Index in_offset = 0, out_offset = 0;
    bool is_one_line = false;
    bool widens = false;
    const kernels::TileKernels* tiles = nullptr;  // If they may pay.
    Index kernel_scratch = 0;                     // Bytes. The scales of a dynamic image follow.
  };

  // The weights of a single row push all else out of the first-level cache, so its call is kept whole, in one place.
  struct OneRow {
    void (*kernel)(const kernels::GemmCall&) = nullptr;
    bool (*skipping)(const kernels::GemmCall&, std::byte*, bool) = nullptr;
    Index in_offset = 0;
    kernels::GemmCall call = {};
  };

  void prepare_one_row(const Pass& pass) {
    const WeightKind kind = pass.matrix->kind;
    one_row_ = {gemm_.multiply[kind], pass.matrix->skips_zeros ? gemm_.skipping->multiply[kind] : nullptr,
                pass.in_offset, pass.call};
    one_row_.call.rows = 1;
    one_row_.call.columns = pass.matrix->columns;
    set_weights(one_row_.call, *pass.matrix);
  }

  bool joins_taps(const ProductAxis& x) const { return conv_.groups == 1 && x.dilation == 1; }

  void add_pass(const Builder& builder, const Product& product, bool meets_zeros) {
    const ProductAxis &y = product.y, &x = product.x;
    const Index inputs = conv_.group_inputs(), outputs = conv_.group_outputs(), first_channel = product.group * outputs;
    const bool joined = joins_taps(x);
    // A line of a transposed convolution that no tap reaches is only its bias, and gets the shortest product.
    const bool unreached = y.taps == 1 && y.filter_first >= conv_.y.size;
    const Index used = unreached ? step_depth(kind_) : (joined ? x.taps * inputs : inputs),
                length = round_up(used, step_depth(kind_));
    const Index row_depth = joined ? length : x.taps * length;
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      const Index channel = first_channel + column % outputs;
      for (Index row = 0; row < y.taps; ++row) {
        for (Index tap = 0; tap < x.taps; ++tap) {
          const Index filter_y = y.filter_tap(row, 0), filter_x = x.filter_tap(tap, column / outputs);
          if (filter_y < 0 || filter_y >= conv_.y.size || filter_x < 0 || filter_x >= conv_.x.size) continue;
          list.push_back({row * row_depth + tap * (joined ? inputs : length),
                          channel * conv_.strides.output + filter_y * conv_.strides.y + filter_x * conv_.strides.x,
                          inputs, conv_.strides.input});
        }
      }
      return channel;
    };
    const std::string layout = text(
        first_channel, '+', outputs, ' ', inputs, ' ', conv_.strides.output, ' ', conv_.strides.y, ' ', conv_.strides.x,
        ' ', conv_.strides.input, ' ', y.taps, ' ', y.filter_first, ' ', y.filter_per_tap, ' ', x.taps, ' ',
        x.filter_first, ' ', x.filter_per_tap, ' ', x.merged > 1 ? x.filter_per_output : 0, joined ? " joined" : "");
    const Index rows = y.count * x.count, columns = x.merged * outputs, steps = y.taps * row_depth / step_depth(kind_);
    MatrixSource source = {builder.graph[conv_.filter],
                           columns,
                           y.taps * row_depth,
                           runs,
                           layout,
                           runs_dequantized(builder.graph, conv_),
                           meets_zeros,
                           &table_};
    // A language model's signatures should share one packing, and its single rows wait for memory either way.
    const bool is_shared = conv_.is_matrix && builder.matrix_bytes >= kManyWeightBytes;
    source.may_cross = conv_.numerics == Numerics::real && x.merged == 1 &&
                       gains_by_crossing(builder, source, kind_, is_shared ? INT64_MAX : rows);
    const bool has_tiles = (kind_ == WeightKind::i8_quads || packed_steps(kind_) > 1) && table_.tiles != nullptr;
    const Index tile_scratch = has_tiles ? table_.tiles->scratch_bytes(rows, steps, columns) : 0;
    if (tile_scratch == 0) source.segment_steps = length / step_depth(kind_);
    Pass pass{product, pack_matrix(builder, source, kind_)};
    for (Index i = 0; i < std::ssize(pass.matrix->steps); ++i) finishing_.scale[i] *= pass.matrix->steps[i];
    pass.call.segment_steps = length / step_depth(kind_);
    pass.call.staggers = rows == 1 && gains_by_staggering(table_, *pass.matrix, pass.call.segment_steps);
    if (!finishing_.initial.empty() || demand.format.zero != 0) {
      const std::span<const double> bias =
          std::span(finishing_.initial).subspan(finishing_.initial.empty() ? 0 : first_channel);
      pass.initial = first_sums(bias, pass.matrix->columns, kind_, demand.format.zero, pass.matrix->sums);
    }

    const Range down = y.inputs_of({0, y.count}), across = x.inputs_of({0, x.count});
    Margins& zeros = demand.zeros;
    zeros = {std::max(zeros.top, -down.begin), std::max(zeros.bottom, down.end - in.height),
             std::max(zeros.left, -across.begin), std::max(zeros.right, across.end - in.width)};
    demand.joins_pixels |= joined && x.taps > 1;
    demand.overreads |= length != used || length > x.taps * inputs;
    weight_bytes += pass.matrix->bytes();
    if (pass.matrix->is_crossed()) {
      pass.kernel_scratch = crossed_scratch_bytes(table_, *pass.matrix, rows);
    } else if (tile_scratch > 0 && kind_ == WeightKind::i8_quads) {
      pass.kernel_scratch = tile_scratch;
      pass.tiles = table_.tiles;
    } else {
      pass.kernel_scratch = widening_scratch_bytes(table_, *pass.matrix, rows);
      pass.widens = pass.kernel_scratch > 0;
      if (pass.widens && tile_scratch > 0) {
        pass.kernel_scratch += tile_scratch;
        pass.tiles = table_.tiles;
      }
      if (pass.matrix->skips_zeros) {
        const Index segments = y.taps * (joined ? 1 : x.taps);
        pass.kernel_scratch = std::max(pass.kernel_scratch, gemm_.skipping->scratch_bytes(rows, segments, length));
      }
    }
    const Index folded_bytes = demand.dynamic == Dynamic::per_image ? folded_scale_bytes(columns) : 0;
    scratch_bytes = std::max(scratch_bytes, pass.kernel_scratch + folded_bytes);
    // A few rows cannot hide the time that weights take to arrive.
    cycles += std::max<Index>(rows, 3) * ceil_div(columns, table_.lanes) *
              (pass.tiles != nullptr ? steps / 6 + 5 : steps * 3 / 5 + 2);
    passes_.push_back(std::move(pass));
  }

  ImagePatch share_of(Index rows, Index columns, Index part, Index parts) const {
    if (parts == 1 || (!splits_channels && rows >= 6 * parts))
      return {part_of(rows, part, parts, 2), {0, columns}, columns};
    const Cell cell = cell_of({rows, 2, columns, gemm_.panel_columns, kRowsForWeights}, part, parts);
    return {cell.rows, cell.columns, columns};
  }

  void run_pass(const Pass& pass, const LayerCall& call, std::byte* image, Range lines, Index part, Index parts) const {
    leave_trail();
    const auto& [y, x, group] = pass.product;
    const auto [rows, columns, all_columns] = share_of(lines.size() * x.count, pass.matrix->columns, part, parts);
    if (rows.size() == 0 || columns.size() == 0) return;

    kernels::GemmCall gemm = pass.call;
    const Index skipped = rows.begin > 0 ? rows.begin / x.count : 0, line = lines.begin + skipped;
    gemm.rows = rows.size();
    gemm.first_x = rows.begin - skipped * x.count;
    if (pass.is_one_line) gemm.width = INT64_MAX;
    gemm.activations.first = image + pass.in_offset + line * gemm.activations.line_step;
    gemm.out.first = call.out + pass.out_offset + line * gemm.out.line_step;
    if (gemm.epilogue.residual_columns > 0) {
      const kernels::Walk residual = finishing_.residual(call, out);
      gemm.residual = {residual.first + (y.out_first + line * y.out_step) * residual.line_step +
                           x.out_first * residual.step + 4 * group * conv_.group_outputs(),
                       x.out_step * residual.step, y.out_step * residual.line_step};
    }
    if (demand.dynamic == Dynamic::per_image) {
      fold_image_scale(*table_.convert, call.image_scale, input.format.storage, pass.matrix->sums, all_columns, columns,
                       call.scratch + pass.kernel_scratch, gemm);
    }
    if (demand.dynamic == Dynamic::per_row) {
      gemm.row_scales = reinterpret_cast<const kernels::RowScale*>(gemm.activations.first + gemm.first_x * input.step +
                                                                   row_scale_offset(in.channels, input.format.storage));
    }
    if (!pass.is_one_line && rows.size() == lines.size() * x.count && has_longer_runs_in_columns(lines.size(), x.count))
      run_down_columns(gemm, lines.size());
    gemm.upcoming = call.upcoming;
    if (pass.matrix->is_crossed()) return multiply_crossed(table_, *pass.matrix, gemm, columns, call.scratch);
    if (pass.widens && widening_scratch_bytes(table_, *pass.matrix, gemm.rows) > 0)
      return multiply_widened(table_, *pass.matrix, gemm, columns, call.scratch, pass.tiles);
    multiply(gemm_, *pass.matrix, gemm, columns, call.scratch, pass.widens ? nullptr : pass.tiles);
  }

  OneRow one_row_;
  const kernels::Table& table_;
  const kernels::GemmKernels& gemm_;
  WeightKind kind_;
  Convolution conv_;
  Finishing finishing_;
  std::vector<Pass> passes_;
};

}  // namespace

LayerPtr make_gemm_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<GemmLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
