// Float transposed convolutions that end in a few channels. Each input pixel is multiplied by all taps at once, which
// fills the vectors, and a second layer adds those products up where they fall in the output.
#include <algorithm>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/products.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "kernels/narrow.h"

namespace slipstream::cpu {
namespace {

Index product_count(const Convolution& conv) { return conv.y.size * conv.x.size * conv.out.channels; }

// These two are per input pixel, in vector multiplications.
Index multiplying_cost(const Convolution& conv, Index lanes) {
  return ceil_div(product_count(conv), lanes) * (conv.in.channels + 4);
}

Index spreading_cost(const Convolution& conv, Index lanes) {
  const Index block = conv.x.stride * conv.out.channels, runs = conv.y.size * ceil_div(conv.x.size, conv.x.stride);
  return ceil_div(block, lanes) * 3 * (runs + conv.y.stride) + ceil_div(8 * conv.y.stride * block, lanes);
}

// A pixel of its result is [tap row][tap column][channel], padded to whole vectors.
class TapProductLayer : public Layer {
 public:
  TapProductLayer(const Builder& builder, const Convolution& conv) : gemm_(*builder.kernels.gemm) {
    in = conv.in;
    out = {in.height, in.width, round_up(product_count(conv), builder.kernels.lanes)};
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      const Index channel = column % conv.out.channels, tap = column / conv.out.channels;
      const Index first =
          channel * conv.strides.output + tap / conv.x.size * conv.strides.y + tap % conv.x.size * conv.strides.x;
      if (column < product_count(conv)) list.push_back({0, first, in.channels, conv.strides.input});
      return channel;
    };
    const std::string layout = text("by taps ", conv.y.size, 'x', conv.x.size, ' ', conv.out.channels);
    matrix_ = pack_matrix(builder, {builder.graph[conv.filter], out.channels, in.channels, runs, layout},
                          choose_weights(builder, conv));
    name = text("transposed conv ", conv.y.size, 'x', conv.x.size, ' ', name_of(matrix_->kind), " by taps");
    macs = conv.macs();
    cycles = in.pixels() * multiplying_cost(conv, builder.kernels.lanes) * 3 / 5;
    band_lines = ceil_div(192, in.width);
    weight_bytes = matrix_->bytes();
    first_weights = matrix_->memory_of({0, out.channels});
  }

  void run(const LayerCall& call) const override {
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
    if (part.size() == 0) return;
    const Index first = call.lines.begin * out.width + part.begin, segment = 0;
    kernels::GemmCall product{.rows = part.size(),
                              .activations = {call.in + first * input.step, input.step, 0},
                              .out = {call.out + first * output.step, output.step, 0},
                              .segments = &segment,
                              .segment_count = 1,
                              .segment_steps = in.channels,
                              .epilogue = {.storage = Storage::i32},
                              .upcoming = call.upcoming};
    multiply(gemm_, *matrix_, product, {0, out.channels});
  }

 private:
  const kernels::GemmKernels& gemm_;
  std::shared_ptr<const PackedMatrix> matrix_;
};

// Before it is cropped, a line of output is a row of blocks, each a stride long. Block i takes a run of taps from input
// pixel i, the next run from pixel i - 1, and so on.
class SpreadLayer : public Layer {
 public:
  SpreadLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernels_(*builder.kernels.narrow),
        y_(conv.y),
        x_(conv.x),
        runs_in_row_(ceil_div(x_.size, x_.stride)),
        period_(kernels::kDenseVectors * builder.kernels.lanes * conv.out.channels),
        finishing_(std::move(finishing)) {
    in = {conv.in.height, conv.in.width, round_up(product_count(conv), builder.kernels.lanes)};
    out = conv.out;
    name = "spread" + finishing_.name;
    finishing_.repeat(std::max(period_ / out.channels, x_.stride));
    initial_ = finishing_.initial_floats();
    initial_.resize(std::max(std::ssize(initial_), x_.stride * out.channels + kernels::kColumnSlack));
    demand.keeps_lines = demand.overreads = true;
    needs_dense_output = true;
    band_lines = y_.stride;
    cycles = in.pixels() * spreading_cost(conv, builder.kernels.lanes) / 2;
    sums_offset_ = round_up(y_.size * runs_in_row_ * Index{sizeof(kernels::SummedRun)}, kCacheLine);
    scratch_bytes = sums_offset_ + 4 * (kMostBlocks * x_.stride * out.channels + kernels::kColumnSlack);
  }

  Range input_lines(Range lines) const override {
    const Index last = (lines.end - 1 + y_.before) / y_.stride;
    return {std::min(last, ceil_div(std::max<Index>(0, lines.begin + y_.before - y_.size + 1), y_.stride)), last + 1};
  }

  void prepare() override { epilogue_ = finishing_.epilogue(output.format); }

  void run(const LayerCall& call) const override {
    const Index first_block = x_.before / x_.stride, blocks = ceil_div(x_.before + out.width, x_.stride) - first_block;
    const Range all = part_of(call.lines.size() * blocks, call.part, call.parts);
    for (Index first = all.begin, count = 0; first < all.end; first += count) {
      const Index block = first % blocks;
      count = std::min({kMostBlocks, blocks - block, all.end - first});
      make_blocks(call, call.lines.begin + first / blocks, {first_block + block, first_block + block + count});
    }
  }

 private:
  static constexpr Index kMostBlocks = 128;

  void make_blocks(const LayerCall& call, Index y, Range blocks) const {
    auto* const sums = reinterpret_cast<float*>(call.scratch + sums_offset_);
    const Index length = x_.stride * out.channels;
    for (Index block = blocks.begin, count = 0; block < blocks.end; block += count) {
      // Near the ends of the line, each block has other runs.
      const bool has_all = block >= runs_in_row_ - 1 && block < in.width;
      count = has_all ? std::min(blocks.end, in.width) - block : 1;
      auto* const runs = reinterpret_cast<kernels::SummedRun*>(call.scratch);
      kernels_.sum_runs({runs, list_runs(call, y, block, runs), input.step, count, length, initial_.data()},
                        sums + (block - blocks.begin) * length);
    }
    const Index start = blocks.begin * x_.stride - x_.before;
    const Index x = std::max<Index>(start, 0), end = std::min(blocks.end * x_.stride - x_.before, out.width);
    const kernels::Walk residual = finishing_.residual(call, out);
    kernels_.finish(sums + (x - start) * out.channels, (end - x) * out.channels, period_, epilogue_,
                    residual.first + y * residual.line_step + x * residual.step,
                    call.out + y * output.line_step + x * output.step);
  }

  Index list_runs(const LayerCall& call, Index y, Index block, kernels::SummedRun* runs) const {
    Index count = 0, line = (y + y_.before) / y_.stride;
    for (Index row = y + y_.before - line * y_.stride; row < y_.size && line >= 0; row += y_.stride, --line) {
      if (line >= in.height) continue;
      for (Index run = std::max<Index>(0, block - in.width + 1); run < std::min(runs_in_row_, block + 1); ++run) {
        const Index tap = run * x_.stride;
        runs[count++] = {input_line(call, line) + (block - run) * input.step + 4 * (row * x_.size + tap) * out.channels,
                         std::min(x_.stride, x_.size - tap) * out.channels};
      }
    }
    return count;
  }

  const kernels::NarrowKernels& kernels_;
  Slide y_, x_;
  Index runs_in_row_, period_, sums_offset_;
  Finishing finishing_;
  std::vector<float> initial_;
  kernels::Epilogue epilogue_;
};

}  // namespace

bool suits_spreading(const Builder& builder, const Convolution& conv, const Finishing& finishing) {
  const Index lanes = builder.kernels.lanes, panel_columns = builder.kernels.gemm->panel_columns;
  if (!conv.transposed || conv.numerics != Numerics::real || conv.groups != 1 || conv.out.channels >= lanes ||
      conv.y.before < 0 || conv.x.before < 0 || conv.in.width < 2 * lanes || !finishing.has_dense_residual()) {
    return false;
  }
  constexpr Index kMostStride = 16;  // Keeps a run of blocks small.
  if (std::max(conv.y.stride, conv.x.stride) > kMostStride) return false;
  double direct = 0;
  for (const Product& product : split_into_products(conv, lanes, panel_columns, true)) {
    if (product.y.filter_first >= conv.y.size) continue;  // No tap reaches its lines.
    direct += static_cast<double>(product.y.count * product.y.taps) * line_cost(conv, product.x, lanes, panel_columns);
  }
  const Index by_taps = conv.in.pixels() * (multiplying_cost(conv, lanes) + spreading_cost(conv, lanes));
  return static_cast<double>(by_taps) < 0.9 * direct;
}

LayerPtr make_tap_product_layer(const Builder& builder, const Convolution& conv) {
  return std::make_unique<TapProductLayer>(builder, conv);
}

LayerPtr make_spread_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<SpreadLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
