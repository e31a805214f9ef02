// Grouped convolutions whose groups fit a vector, with several groups in each (kernels/isa/gemm_groups.h).
#include <algorithm>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

// Pairs of shorts would leave half the lanes empty, so 8-bit numbers are taken as floats if those hold every sum.
WeightKind kind_for(const Builder& builder, const Convolution& conv) {
  constexpr Index kMostExactProducts = (1 << 24) / (255 * 255);
  const WeightKind kind = choose_weights(builder, conv);
  const bool in_floats = step_depth(kind) == 2 && conv.numerics != Numerics::shorts &&
                         2 * conv.group_outputs() <= builder.kernels.lanes &&
                         conv.y.size * conv.x.size * conv.group_inputs() <= kMostExactProducts;
  return kind == WeightKind::f16 || in_floats ? WeightKind::f32 : kind;
}

auto kernel_for(const Builder& builder, WeightKind kind) {
  const kernels::GemmKernels& gemm = *builder.kernels.gemm;
  return kind == WeightKind::f32 ? gemm.multiply_float_groups
                                 : (kind == WeightKind::i8_quads ? gemm.multiply_byte_groups : nullptr);
}

class GroupedLayer : public Layer {
 public:
  GroupedLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kind_(kind_for(builder, conv)),
        kernel_(kernel_for(builder, kind_)),
        convert_(*builder.kernels.convert),
        lanes_(builder.kernels.lanes),
        turns_(conv.group_inputs() / step_depth(kind_)),
        y_(conv.y),
        x_(conv.x),
        finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    own_format = format_of(builder.graph[finishing_.result]);
    demand = demand_for(builder.graph, *builder.kernels.gemm, conv, kind_);
    demand.zeros = conv.margins();
    pack(builder, conv);
    initial_ = first_sums(finishing_.initial, out.channels, kind_, demand.format.zero, sums_);

    name = text("grouped conv ", y_.size, 'x', x_.size, ' ', name_of(kind_), finishing_.name);
    macs = conv.macs();
    if (kind_ != WeightKind::f32) arithmetic = Arithmetic::int8;
    cycles = out.pixels() * ceil_div(out.channels, lanes_) * (turns_ * (y_.size * x_.size + 1) * 3 / 5 + 3);
    // Lines that two bands share are staged twice.
    band_lines = std::max(ceil_div(192, out.width), 2 * y_.span() / y_.stride);
    weight_bytes = matrix_->bytes();
    first_weights = matrix_->memory_of({0, matrix_->columns});
    if (demand.dynamic != Dynamic::no) scratch_bytes = folded_scale_bytes(out.channels);
  }

  Range input_lines(Range lines) const override { return y_.covered_by(lines); }

  void prepare() override {
    for (Index y = 0; y < y_.size; ++y) {
      for (Index x = 0; x < x_.size; ++x)
        taps_.push_back((y * y_.dilation - y_.before) * input.line_step + (x * x_.dilation - x_.before) * input.step);
    }
    product_ = {.columns = out.channels,
                .width = out.width,
                .activations = {nullptr, x_.stride * input.step, y_.stride * input.line_step},
                .out = {nullptr, output.step, output.line_step},
                .segments = taps_.data(),
                .segment_count = std::ssize(taps_),
                .segment_steps = turns_,
                .initial = initial_.data(),
                .epilogue = finishing_.epilogue(output.format)};
    set_weights(product_, *matrix_);
    tables.add(this);
    tables.add_arrays(taps_, initial_, finishing_.scale);
  }

  void run(const LayerCall& call) const override {
    const Range rows = part_of(call.lines.size() * out.width, call.part, call.parts, 6);
    const Index line = call.lines.begin + rows.begin / out.width;
    kernels::GemmCall product = product_;
    product.rows = rows.size();
    product.first_x = rows.begin % out.width;
    product.activations.first = call.in + line * product.activations.line_step;
    product.out.first = call.out + line * output.line_step;
    if (finishing_.has_residual()) {
      product.residual = finishing_.residual(call, out);
      product.residual.first += line * product.residual.line_step;
    }
    if (demand.dynamic != Dynamic::no) {
      fold_image_scale(convert_, call.image_scale, input.format.storage, sums_, out.channels, {0, out.channels},
                       call.scratch, product);
    }
    kernel_(product);
  }

 private:
  // The weights in a column of the matrix lead from `step_depth` inputs, from `input` on, to `output`.
  struct Channels {
    Index input, output;
  };

  Channels channels_of(Index column) const {
    const Index lane = column % lanes_, turn = column / lanes_ % turns_;
    const Index first = std::min(column / lanes_ / turns_ * lanes_, out.channels - lanes_);
    if (kind_ == WeightKind::f32) return {first + lane, first + (lane ^ turn)};
    return {first + lane % 4 * 4, first + kernels::group_lane_of_bytes(lane ^ turn)};
  }

  void pack(const Builder& builder, const Convolution& conv) {
    const Index depth = step_depth(kind_), taps = y_.size * x_.size;
    const auto runs = [&](Index column, std::vector<WeightRun>& list) {
      const auto [from, to] = channels_of(column);
      const Index first = to * conv.strides.output + from % conv.group_inputs() * conv.strides.input;
      for (Index tap = 0; tap < taps; ++tap) {
        list.push_back({tap * depth, first + tap / x_.size * conv.strides.y + tap % x_.size * conv.strides.x, depth,
                        conv.strides.input});
      }
      return to;
    };
    const std::string layout = text("groups ", y_.size, 'x', x_.size, ' ', turns_, ' ', conv.strides.output, ' ',
                                    conv.strides.y, ' ', conv.strides.x, ' ', conv.strides.input);
    matrix_ = pack_matrix(builder,
                          {builder.graph[conv.filter], round_up(out.channels, lanes_) * turns_, taps * depth, runs,
                           layout, runs_dequantized(builder.graph, conv)},
                          kind_);
    if (matrix_->sums.empty()) return;
    sums_.resize(out.channels);
    for (Index column = 0; column < matrix_->columns; ++column) {
      const Index to = channels_of(column).output;
      // The last vector repeats channels of the one before it.
      if (to / lanes_ == column / lanes_ / turns_) sums_[to] += matrix_->sums[column];
    }
  }

  WeightKind kind_;
  void (*kernel_)(const kernels::GemmCall&);
  const kernels::ConvertKernels& convert_;
  Index lanes_, turns_;
  Slide y_, x_;
  Finishing finishing_;
  std::shared_ptr<const PackedMatrix> matrix_;
  std::vector<int32_t> sums_;  // Of each output's weights, where those are bytes.
  std::vector<int32_t> initial_;
  std::vector<Index> taps_;
  kernels::GemmCall product_;  // All that is the same for every call.
};

}  // namespace

bool suits_grouped_layer(const Builder& builder, const Convolution& conv) {
  const Index size = conv.group_inputs(), lanes = builder.kernels.lanes;
  if (conv.groups == 1 || conv.transposed || size != conv.group_outputs() || size < 2 || lanes % size != 0 ||
      conv.out.channels < lanes) {
    return false;
  }
  const WeightKind kind = kind_for(builder, conv);
  const Tensor& filter = builder.graph[conv.filter];
  const bool is_centred = filter.quantization.zero_point == (filter.type == DType::u8 ? 128 : 0);
  return kernel_for(builder, kind) != nullptr && (kind == WeightKind::f32 || (size % 4 == 0 && is_centred));
}

LayerPtr make_grouped_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<GroupedLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
