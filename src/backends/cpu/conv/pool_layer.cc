#include <algorithm>

#include "backends/cpu/conv/layers.h"
#include "base/leave_trail.h"
#include "kernels/pool.h"

namespace slipstream::cpu {
namespace {

// A line is pooled in pieces, so that what the first pass leaves for the second stays in the first-level cache.
constexpr Index kPieceBytes = 12 << 10;

class PoolLayer : public Layer {
 public:
  PoolLayer(const Builder& builder, const Node& node, const Geometry& geometry, Finishing finishing)
      : kernels_(*builder.kernels.pool),
        convert_(*builder.kernels.convert),
        y_(geometry.y),
        x_(geometry.x),
        finishing_(std::move(finishing)) {
    const ops::Pool::Kind kind = node.as<ops::Pool>()->kind;
    kind_ = kind == ops::Pool::max ? kernels::PoolKind::max
                                   : (kind == ops::Pool::average ? kernels::PoolKind::average : kernels::PoolKind::l2);
    name = (kind == ops::Pool::max ? "max pool" : (kind == ops::Pool::average ? "average pool" : "l2 pool")) +
           finishing_.name;
    in = geometry.in;
    out = geometry.out;
    demand = {.format = format_of(builder.graph.input(node)), .keeps_lines = true};
    // LiteRT pools the stored values, so it is the output's zero point that centres them.
    own_format = format_of(builder.graph[finishing_.result]);
    result_size_ = kernels::pools_bytes(kind_, demand.format.storage) ? 1 : 4;
    vector_channels_ = 4 * builder.kernels.lanes / result_size_;

    const Index pixel_bytes = in.channels * result_size_;
    piece_ = std::min(out.width, std::max(kPieceBytes / pixel_bytes, 4 * std::min(x_.size, in.width)) / x_.stride + 1);
    list_bytes_ = round_up(std::min(y_.size, in.height) * Index{sizeof(void*)}, kCacheLine);
    columns_bytes_ = round_up(std::min(x_.covered_by({0, piece_}).size(), in.width) * pixel_bytes, kCacheLine);
    scratch_bytes = list_bytes_ + columns_bytes_ + piece_ * pixel_bytes + kCacheLine;
    cycles = out.height * ceil_div(out.channels, vector_channels_) *
             (in.width * std::min(y_.size, in.height) + out.width * (std::min(x_.size, in.width) + 2));
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    tables.add(this);
    epilogue_ = finishing_.epilogue(output.format);
    if (result_size_ == 1) {
      ending_ = output.format == own_format ? Ending::none : Ending::restore;
    } else if (finishing_.rounds) {
      ending_ = Ending::encode;
    } else {
      const bool only_clamps = epilogue_.scale == nullptr && epilogue_.bias == nullptr && epilogue_.slope == nullptr &&
                               !epilogue_.hard_swish && !finishing_.has_residual();
      ending_ = only_clamps ? Ending::none : Ending::epilogue;
    }
  }

  void run(const LayerCall& call) const override {
    leave_trail();
    const bool by_lines = call.lines.size() >= 2 * call.parts;
    const Range part = by_lines ? part_of(call.lines.size(), call.part, call.parts) : Range{0, call.lines.size()};
    const Range channels =
        by_lines ? Range{0, out.channels} : part_of(out.channels, call.part, call.parts, 2 * vector_channels_);
    if (channels.size() == 0) return;
    for (Index y = call.lines.begin + part.begin; y < call.lines.begin + part.end; ++y) {
      for (Index x = 0; x < out.width; x += piece_) run_piece(call, y, {x, std::min(out.width, x + piece_)}, channels);
    }
  }

 private:
  // What the kernel's results still need before they are the output.
  enum class Ending { none, restore, encode, epilogue };

  kernels::Bounds kernel_bounds() const {
    if (ending_ == Ending::epilogue) return {ops::Clamp{}.min, ops::Clamp{}.max};
    const auto shift = static_cast<float>(result_size_ == 1 ? own_format.zero : 0);
    return {finishing_.bounds.min + shift, finishing_.bounds.max + shift};
  }

  void run_piece(const LayerCall& call, Index y, Range pixels, Range channels) const {
    const Range down = y_.covered_by({y, y + 1}), across = x_.covered_by(pixels);
    const Index first = std::clamp<Index>(across.begin, 0, in.width);
    auto* lines = reinterpret_cast<const std::byte**>(call.scratch);
    Index count = 0;
    for (Index line = std::max<Index>(down.begin, 0); line < std::min(down.end, in.height); ++line) {
      lines[count++] = input_line(call, line) + first * input.step + channels.begin * size_of(input.format.storage);
    }
    std::byte* const results = call.scratch + list_bytes_ + columns_bytes_;
    std::byte* const pixel = call.out + y * output.line_step + pixels.begin * output.step;
    std::byte* const to = pixel + channels.begin * size_of(output.format.storage);
    kernels_.pool_line({.kind = kind_,
                        .storage = input.format.storage,
                        .lines = lines,
                        .line_count = count,
                        .input_step = input.step,
                        .input_width = std::clamp(across.end, first, in.width) - first,
                        .window = x_.size,
                        .stride = x_.stride,
                        .before = first - across.begin,
                        .width = pixels.size(),
                        .channels = channels.size(),
                        .columns = call.scratch + list_bytes_,
                        .zero = static_cast<float>(own_format.zero),
                        .bounds = kernel_bounds(),
                        .out = ending_ == Ending::none ? to : results,
                        .out_step = ending_ == Ending::none ? output.step : channels.size() * result_size_});
    const auto* floats = reinterpret_cast<const float*>(results);
    if (ending_ == Ending::restore) {
      convert_.restore(results, channels.size(), own_format.storage, output.format.zero - own_format.zero,
                       pixels.size(), channels.size(), output.format.storage, to, output.step);
    } else if (ending_ == Ending::encode) {
      convert_.encode(floats, 1, finishing_.bounds, output.format.zero, true, pixels.size(), channels.size(),
                      output.format.storage, to, output.step);
    } else if (ending_ == Ending::epilogue) {
      const kernels::Walk residual = finishing_.residual(call, out);
      kernels_.finish_line(floats, pixels.size(), channels.begin, channels.size(), epilogue_,
                           {residual.first + y * residual.line_step + pixels.begin * residual.step, residual.step},
                           {pixel, output.step});
    }
  }

  const kernels::PoolKernels& kernels_;
  const kernels::ConvertKernels& convert_;
  kernels::PoolKind kind_;
  Slide y_, x_;
  Index result_size_, vector_channels_;
  Index piece_;  // Pixels of output.
  Index list_bytes_, columns_bytes_;
  Finishing finishing_;
  Ending ending_ = Ending::none;
  kernels::Epilogue epilogue_;
};

}  // namespace

Geometry pool_geometry(const Dims& input, const Dims& output, const ops::Window& window) {
  constexpr Index kShortLine = 256;
  Geometry geometry = image_geometry(input, output, window);
  const auto [height, width, channels] = geometry.in;
  const Slide &y = geometry.y, &x = geometry.x;
  if (geometry.out.width > 1 || geometry.out.height == 1 || x.size - x.before < width || width * channels > kShortLine)
    return geometry;
  // Windows that span whole short lines slide along one long line, which takes one call.
  geometry.x = {y.size * width, y.stride * width, 1, y.before * width};
  geometry.y = {};
  geometry.in = {1, height * width, channels};
  geometry.out = {1, geometry.out.height, channels};
  return geometry;
}

LayerPtr make_pool_layer(const Builder& builder, const Node& node, const Geometry& geometry, Finishing finishing) {
  return std::make_unique<PoolLayer>(builder, node, geometry, std::move(finishing));
}

}  // namespace slipstream::cpu
