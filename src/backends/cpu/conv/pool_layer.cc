#include "backends/cpu/conv/layers.h"
#include "kernels/pool.h"

namespace slipstream::cpu {
namespace {

class PoolLayer : public Layer {
 public:
  PoolLayer(const Builder& builder, const Node& node, const Geometry& geometry, Finishing finishing)
      : kernels_(*builder.kernels.pool),
        lanes_(builder.kernels.lanes),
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
    if (own_format.zero != 0)
      finishing_.bias.assign(out.channels + kernels::kColumnSlack, static_cast<float>(-own_format.zero));
    cycles = out.pixels() * ceil_div(out.channels, lanes_) *
             (std::min(y_.size, in.height) * std::min(x_.size, in.width) + 4);
    scratch_bytes = list_bytes_ = round_up(std::min(y_.size, in.height) * Index{sizeof(void*)}, kCacheLine);
    // Where windows overlap much, the maximum down each column is worth finding once.
    separates_ =
        kind == ops::Pool::max && 2 * (y_.size * in.width + x_.size * out.width) < y_.size * x_.size * out.width;
    if (separates_) scratch_bytes += 4 * in.width * in.channels;
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }
  void prepare() override { epilogue_ = finishing_.epilogue(output.format); }

  void run(const LayerCall& call) const override {
    const bool by_lines = call.lines.size() >= 2 * call.parts;
    const Range part = by_lines ? part_of(call.lines.size(), call.part, call.parts) : Range{0, call.lines.size()};
    const Range channels = by_lines ? Range{0, out.channels} : part_of(out.channels, call.part, call.parts, 2 * lanes_);
    const kernels::Walk residual = finishing_.residual(call, out);
    auto* lines = reinterpret_cast<const std::byte**>(call.scratch);
    for (Index y = call.lines.begin + part.begin; y < call.lines.begin + part.end; ++y) {
      const Range window = y_.covered_by({y, y + 1});
      Index count = 0;
      for (Index line = std::max<Index>(window.begin, 0); line < std::min(window.end, in.height); ++line) {
        lines[count++] = input_line(call, line);
      }
      kernels::PoolCall line{.kind = kind_,
                             .storage = input.format.storage,
                             .lines = lines,
                             .line_count = count,
                             .input_step = input.step,
                             .input_width = in.width,
                             .window = x_.size,
                             .stride = x_.stride,
                             .before = x_.before,
                             .width = out.width,
                             .first_channel = channels.begin,
                             .end_channel = channels.end,
                             .out = {call.out + y * output.line_step, output.step},
                             .residual = {residual.first + y * residual.line_step, residual.step},
                             .epilogue = &epilogue_};
      if (separates_) take_columns(line, call.scratch + list_bytes_, lines);
      kernels_.pool_line(line);
    }
  }

 private:
  // Pools down the window's lines into one line of floats, and makes that the call's input.
  void take_columns(kernels::PoolCall& line, std::byte* maxima, const std::byte** lines) const {
    const kernels::Epilogue plain;
    kernels::PoolCall down = line;
    down.window = down.stride = 1;
    down.before = 0;
    down.width = in.width;
    down.out = {maxima, 4 * in.channels};
    down.epilogue = &plain;
    kernels_.pool_line(down);
    lines[0] = maxima;
    line.line_count = 1;
    line.storage = Storage::f32;
    line.input_step = down.out.step;
  }

  const kernels::PoolKernels& kernels_;
  Index lanes_;
  kernels::PoolKind kind_;
  Slide y_, x_;
  bool separates_;
  Index list_bytes_;
  Finishing finishing_;
  kernels::Epilogue epilogue_;
};

}  // namespace

LayerPtr make_pool_layer(const Builder& builder, const Node& node, const Geometry& geometry, Finishing finishing) {
  return std::make_unique<PoolLayer>(builder, node, geometry, std::move(finishing));
}

}  // namespace slipstream::cpu
