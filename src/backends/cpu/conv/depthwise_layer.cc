#include <algorithm>

#include "backends/cpu/conv/float_taps.h"
#include "backends/cpu/conv/layers.h"
#include "base/error.h"
#include "base/leave_trail.h"
#include "kernels/depthwise.h"

namespace slipstream::cpu {
namespace {

constexpr Index kLeastLinesToSlide = 4;

// A window that is one pixel wide shares its inputs with those below it. Each must meet the image.
bool slides_down_columns(const Convolution& conv, Index lanes) {
  const Margins margins = conv.margins();
  if (conv.x.size > 1 || conv.y.dilation > 1 || conv.out.channels < lanes) return false;
  if (margins.left + margins.right > 0 || std::max(margins.top, margins.bottom) >= conv.y.size) return false;
  // Long lines are quicker in the order of memory, unless many taps share each load and the lines stay in the cache.
  constexpr Index kLongLine = 32, kMostLineBytes = 16 << 10;
  return conv.out.width < kLongLine ||
         (conv.y.size > 3 * conv.y.stride && 4 * conv.in.width * conv.in.channels < kMostLineBytes);
}

class DepthwiseLayer : public Layer {
 public:
  DepthwiseLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : y_(conv.y), x_(conv.x), finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    // Channels that do not fill a vector cannot slide, but they may fill a narrower one.
    const kernels::Table& table = out.channels < builder.kernels.lanes ? builder.narrower_kernels() : builder.kernels;
    lanes_ = table.lanes;
    kernels_ = table.depthwise;
    // At stride 1, a dilated window is a plain one over every so-manyth pixel. One row of taps is too little work for a
    // sweep over a few pixels.
    const bool has_long_phases = x_.dilation == 1 || (x_.stride == 1 && (y_.size > 1 || out.width >= 4 * x_.dilation));
    const bool slides = out.channels >= lanes_ && has_long_phases && x_.before < x_.span() &&
                        (out.width - 1) * x_.stride - x_.before < in.width && x_.dilation <= in.width;
    kernel_ = slides ? table.depthwise->sliding(x_.size, x_.stride) : nullptr;
    sliding_ = kernel_ != nullptr;
    if (sliding_ && y_.dilation == 1 && y_.size > 2 * y_.stride)
      two_lines_ = table.depthwise->sliding_two_lines(x_.size, x_.stride);
    if (!sliding_) kernel_ = table.depthwise->general;
    if (slides_down_columns(conv, lanes_)) down_column_ = table.depthwise->sliding(y_.size, y_.stride);

    // With less than a vector of channels, neighbouring pixels pass for more channels of one.
    if (out.channels < lanes_ && x_.stride == 1 && in.width >= x_.span() + 2 * lanes_ && !finishing_.has_residual())
      merged_ = lanes_;
    needs_dense_output = merged_ > 1;
    finishing_.repeat(merged_);
    initial_ = finishing_.initial_floats();
    initial_.resize(merged_ * out.channels + kernels::kColumnSlack);

    weight_step_ = round_up(merged_ * out.channels, kernels::kColumnSlack);
    weights_ = packed_taps(builder, conv, weight_step_, merged_);

    name = text("depthwise ", y_.size, 'x', x_.size, finishing_.name);
    demand.keeps_lines = true;
    demand.pixels_apart = 4 * in.channels % 1024 == 0 && in.width >= 7 && in.height >= 7;
    // For the kernel that makes two lines at once. Whether it serves is known only later, and others lose nothing.
    if ((sliding_ && y_.size == 3 && x_.size == 3) || two_lines_ != nullptr) band_lines = 2 * y_.dilation;
    own_format = format_of(builder.graph[finishing_.result]);
    macs = conv.macs();
    cycles = out.pixels() * ceil_div(out.channels, lanes_) * (y_.size * x_.size * 2 / 3 + 2);
    weight_bytes = 4 * conv.weight_count();
    scratch_bytes = y_.size * x_.size * Index{sizeof(kernels::TapRow)};
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    epilogue_ = finishing_.epilogue(output.format);
    if (sliding_) {
      for (Index phase = 0; phase < std::min(x_.dilation, out.width); ++phase) {
        const Index count = ceil_div(out.width - phase, x_.dilation), pieces = pieces_of_line(count);
        for (Index piece = 0; piece < pieces; ++piece) {
          const Range part = part_of(count, piece, pieces);
          add_sweep(phase + part.begin * x_.dilation, part.size(), x_.dilation, x_.dilation, 1);
        }
      }
      if (y_.size == 3 && x_.size == 3 &&
          std::all_of(sweeps_.begin(), sweeps_.end(), [&](const Sweep& sweep) { return has_middle_columns(sweep); })) {
        const bool long_lines = sweeps_.front().count >= 64 && sweeps_.front().count * input.step >= 32 << 10;
        three_by_three_ = kernels_->three_by_three(x_.stride, epilogue_, out.channels, long_lines);
      }
    } else if (merged_ > 1) {  // Only where every tap of every pixel exists.
      const Index first = std::min(x_.before, out.width);
      const Index count = (std::min(out.width, in.width + x_.before - x_.span() + 1) - first) / merged_,
                  end = first + count * merged_;
      add_sweep(0, first, 1, 1, 1);
      add_sweep(first, count, merged_, merged_, merged_);
      add_sweep(end, out.width - end, 1, 1, 1);
    } else {
      add_sweep(0, out.width, 1, x_.stride, 1);
    }
    tables.add(this);
    tables.add(weights_.get());
    tables.add_arrays(sweeps_, *weights_, initial_, finishing_.scale, finishing_.slope);
    for (const Sweep& sweep : sweeps_) tables.add_arrays(sweep.runs);
  }

  void run(const LayerCall& call) const override {
    leave_trail();
    const auto [part, channels] = share_of(call.lines.size(), call.part, call.parts);
    const Range lines = {call.lines.begin + part.begin, call.lines.begin + part.end};
    if (down_column_ != nullptr && call.in_ring == 0 && lines.size() >= kLeastLinesToSlide)
      return run_down_columns(call, lines, channels);
    three_by_three_.one_line != nullptr ? run_three_by_three(call, lines, channels) : run_any(call, lines, channels);
  }

  std::optional<ImagePatch> patch_of(Index part, Index parts) const override {
    const auto [lines, channels] = share_of(out.height, part, parts);
    return ImagePatch{{lines.begin * out.width, lines.end * out.width}, channels, out.channels};
  }

 private:
  // The lines and the channels.
  std::pair<Range, Range> share_of(Index lines, Index part, Index parts) const {
    const bool by_channels = parts > 1 && (splits_channels || lines < 2 * parts) && out.channels >= 2 * lanes_ * parts;
    if (!by_channels) return {part_of(lines, part, parts), {0, out.channels}};
    // The last part takes the odd channels, so that each has at least a vector.
    Range channels = part_of(out.channels - out.channels % (2 * lanes_), part, parts, 2 * lanes_);
    if (part + 1 == parts) channels.end = out.channels;
    return {{0, lines}, channels};
  }

  void run_three_by_three(const LayerCall& call, Range lines, Range channels) const {
    const kernels::Walk residual = finishing_.residual(call, out);
    // Lines that are a dilation apart read the same lines of input.
    const Index apart = y_.dilation, stride = x_.stride;
    const bool pairs = y_.stride == stride;
    for (Index y = lines.begin, position = 0; y < lines.end; ++y) {
      const bool two = pairs && y + apart < lines.end;
      const std::byte* inputs[5] = {};
      for (Index i = 0, line = y * y_.stride - y_.before; i < (two ? 3 + stride : 3); ++i, line += y_.dilation) {
        if (line >= 0 && line < in.height) inputs[i] = input_line(call, line);
      }
      for (const Sweep& sweep : sweeps_) {
        const Run& run = sweep.runs.front();
        const Index input_step = input.step * sweep.in_step, skipped = run.input + run.begin * input_step;
        const auto from = [&](int i) { return inputs[i] != nullptr ? inputs[i] + skipped : nullptr; };
        (two ? three_by_three_.two_lines
             : three_by_three_.one_line)({.lines = {from(0), from(1), from(2), from(3), from(4)},
                                          .input_step = input_step,
                                          .lacks_first = run.begin > 0,
                                          .lacks_last = run.end < (sweep.count - 1) * stride + 3,
                                          .width = sweep.count,
                                          .weights = weights_->data(),
                                          .weight_step = weight_step_,
                                          .first_channel = channels.begin,
                                          .end_channel = channels.end,
                                          .initial = initial_.data(),
                                          .out = sweep.along({call.out, output.step, output.line_step}, y, apart),
                                          .residual = sweep.along(residual, y, apart),
                                          .epilogue = &epilogue_});
      }
      if (pairs && ++position == apart) {
        y += apart;
        position = 0;
      }
    }
  }

  void run_any(const LayerCall& call, Range lines, Range channels) const {
    const kernels::Walk residual = finishing_.residual(call, out);
    auto* rows = reinterpret_cast<kernels::TapRow*>(call.scratch);
    for (Index y = lines.begin; y < lines.end; ++y) {
      const bool two = two_lines_ != nullptr && y + 1 < lines.end;
      const auto weights_of = [&](Index tap, const Run& run) {
        return tap >= 0 && tap < y_.size ? weights_->data() + tap * x_.size * weight_step_ + run.weights : nullptr;
      };
      for (const Sweep& sweep : sweeps_) {
        Index count = 0;
        for (Index tap = 0, line = y * y_.stride - y_.before; tap < y_.size + (two ? y_.stride : 0);
             ++tap, line += y_.dilation) {
          if (line < 0 || line >= in.height) continue;
          const std::byte* pixels = input_line(call, line);
          for (const Run& run : sweep.runs)
            rows[count++] = {pixels + run.input, weights_of(tap, run), run.begin, run.end,
                             two ? weights_of(tap - y_.stride, run) : nullptr};
        }
        (two ? two_lines_ : kernel_)({.rows = rows,
                                      .row_count = count,
                                      .taps = x_.size,
                                      .input_step = input.step * sweep.in_step,
                                      .weight_step = weight_step_,
                                      .width = sweep.count,
                                      .first_channel = channels.begin,
                                      .end_channel = channels.end * sweep.merged,
                                      .initial = initial_.data(),
                                      .out = sweep.along({call.out, output.step, output.line_step}, y, 1),
                                      .residual = sweep.along(residual, y, 1),
                                      .epilogue = &epilogue_});
      }
      if (two) ++y;
    }
  }

  // It adds the taps in the same order as run_any does, which serves where the lines lie in a ring.
  void run_down_columns(const LayerCall& call, Range lines, Range channels) const {
    const kernels::Walk residual = finishing_.residual(call, out);
    const Index top = lines.begin * y_.stride - y_.before;
    for (Index x = 0; x < out.width; ++x) {
      const auto down = [&](const kernels::Walk& image) {
        return kernels::Walk{image.first + lines.begin * image.line_step + x * image.step, image.line_step};
      };
      const kernels::TapRow column = {call.in + top * input.line_step + x * x_.stride * input.step, weights_->data(),
                                      std::max<Index>(0, -top), in.height - top};
      down_column_({.rows = &column,
                    .row_count = 1,
                    .taps = y_.size,
                    .input_step = input.line_step,
                    .weight_step = weight_step_,
                    .width = lines.size(),
                    .first_channel = channels.begin,
                    .end_channel = channels.end,
                    .initial = initial_.data(),
                    .out = down({call.out, output.step, output.line_step}),
                    .residual = down(residual),
                    .epilogue = &epilogue_});
    }
  }

  struct Run {
    Index input, weights, begin, end;  // As in TapRow, but relative to a line and to a row of the filter.
  };
  // One call of the kernel per line. It makes `count` outputs, of `merged` pixels each, from pixel `first` on.
  struct Sweep {
    Index first, count, out_step, in_step, merged;
    std::vector<Run> runs = {};

    // Its pixels in an image, from line `y` on in lines that are `apart`.
    kernels::Walk along(const kernels::Walk& image, Index y, Index apart) const {
      return {image.first + y * image.line_step + first * image.step, out_step * image.step, apart * image.line_step};
    }
  };

  // The 3x3 kernel stores a vector in each pixel of a sweep before it takes the next channels. Pixels that are half
  // pages apart compete for two sets of the cache.
  Index pieces_of_line(Index pixels) const {
    constexpr Index kHalfPage = 2048, kLongLine = 48 << 10, kPiece = 8;
    const bool crowds = output.step % kHalfPage == 0 && pixels * output.step >= kLongLine;
    return y_.size == 3 && x_.size == 3 && x_.before <= x_.dilation && crowds ? ceil_div(pixels, kPiece) : 1;
  }

  bool has_middle_columns(const Sweep& sweep) const {
    return sweep.runs.front().begin <= 1 && sweep.runs.front().end >= (sweep.count - 1) * x_.stride + 2;
  }

  void add_sweep(Index first, Index count, Index out_step, Index in_step, Index merged) {
    Sweep sweep{first, count, out_step, in_step, merged};
    for (Index tap = 0; tap < (sliding_ ? 1 : x_.size); ++tap) {
      // The run sees the input's columns `start`, `start` + `in_step`... as its columns 0, 1...
      const Index start = first * x_.stride + tap * x_.dilation - x_.before;
      sweep.runs.push_back({start * input.step, tap * weight_step_, ceil_div(std::max<Index>(0, -start), in_step),
                            (std::max<Index>(0, in.width - start) + in_step - merged) / in_step});
    }
    if (count > 0) sweeps_.push_back(std::move(sweep));
  }

  Slide y_, x_;
  Finishing finishing_;
  std::vector<float> initial_;
  kernels::Epilogue epilogue_;
  Index lanes_;
  const kernels::DepthwiseKernels* kernels_;
  kernels::ThreeByThreeKernels three_by_three_ = {};
  kernels::DepthwiseKernel kernel_, two_lines_ = nullptr, down_column_ = nullptr;
  bool sliding_;
  Index merged_ = 1;
  Index weight_step_;
  std::shared_ptr<const std::vector<float>> weights_;
  std::vector<Sweep> sweeps_;
};

}  // namespace

LayerPtr make_depthwise_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<DepthwiseLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
