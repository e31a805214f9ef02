// An 8-bit product of one row that follows a rectifier (kernels/byte_row.h).
#include <cstring>

#include "backends/cpu/conv/layers.h"
#include "backends/cpu/conv/positive.h"
#include "backends/cpu/conv/weight_choice.h"
#include "backends/cpu/matrix.h"
#include "base/error.h"
#include "kernels/byte_row.h"
#include "kernels/movement.h"

namespace slipstream::cpu {
namespace {

using kernels::kByteRowGroup;
using kernels::kByteRowPanel;

std::shared_ptr<std::byte> pack_by_depth(const Builder& builder, const Convolution& conv) {
  const Index depth = conv.in.channels, columns = conv.out.channels;
  std::shared_ptr<std::byte> memory =
      builder.weights.allocate(checked_multiply(round_up(columns, kByteRowGroup), depth));
  for (Index first = 0; first < columns; first += kByteRowPanel) {
    const Index count = std::min(kByteRowPanel, columns - first), width = round_up(count, kByteRowGroup);
    std::byte* const panel = memory.get() + first * depth;
    if (count < width) std::fill_n(panel, width * depth, std::byte{0});
    builder.kernels.movement->transpose({depth, count, 1, 1, depth, width, 1},
                                        builder.graph[conv.filter].constant->as<std::byte>() + first * depth, panel);
  }
  return memory;
}

class ByteRowLayer : public Layer {
 public:
  ByteRowLayer(const Builder& builder, const Convolution& conv, Finishing finishing)
      : kernel_(builder.kernels.byte_row->multiply), finishing_(std::move(finishing)) {
    in = conv.in;
    out = conv.out;
    demand.format = {Storage::u8};
    if (conv.numerics == Numerics::dynamic) {
      demand.dynamic = Dynamic::per_row;
      demand.asymmetric = conv.asymmetric;
    }
    own_format = format_of(builder.graph[finishing_.result]);
    weights_ = *builder.weights.get<std::shared_ptr<std::byte>>(builder.graph[conv.filter].constant,
                                                                text("by depth ", in.channels, 'x', out.channels),
                                                                [&] { return pack_by_depth(builder, conv); });
    initial_ = first_sums(finishing_.initial, out.channels, WeightKind::i8_quads, 0, {});
    initial_.resize(round_up(out.channels, kByteRowGroup));

    name = text("gemm i8x4 without zeros", finishing_.name);
    macs = conv.macs();
    arithmetic = Arithmetic::int8;
    weight_bytes = std::ssize(initial_) * in.channels;
    cycles = weight_bytes / 64;
    splits_channels = true;
    scratch_bytes = kernels::byte_row_scratch_bytes(in.channels);
  }

  void prepare() override {
    epilogue_ = finishing_.epilogue(output.format);
    tables.add(this);
    tables.add_arrays(initial_, finishing_.scale, finishing_.bias);
  }

  void run(const LayerCall& call) const override {
    const Range columns = part_of(out.channels, call.part, call.parts, kByteRowPanel);
    kernels::RowScale row = {1, 0};
    if (demand.dynamic == Dynamic::per_row)
      std::memcpy(&row, call.in + row_scale_offset(in.channels, Storage::u8), sizeof row);
    kernel_({.activations = reinterpret_cast<const uint8_t*>(call.in),
             .depth = in.channels,
             .zero = static_cast<int32_t>(row.zero),
             .scale = row.scale,
             .weights = reinterpret_cast<const int8_t*>(weights_.get()),
             .first_column = columns.begin,
             .end_column = columns.end,
             .initial = initial_.data(),
             .out = call.out,
             .residual = finishing_.residual(call, out).first,
             .epilogue = &epilogue_,
             .scratch = call.scratch});
  }

 private:
  void (*kernel_)(const kernels::ByteRowCall&);
  std::shared_ptr<std::byte> weights_;
  std::vector<int32_t> initial_;
  kernels::Epilogue epilogue_;
  Finishing finishing_;
};

}  // namespace

bool suits_byte_row(const Builder& builder, const Convolution& conv) {
  constexpr Index kMostDepth = 1 << 20;  // A place and a byte share a word.
  const Tensor &input = builder.graph[conv.input], &filter = builder.graph[conv.filter];
  const VaryingScales* varying = filter.quantization.varying.get();
  const bool is_one_row = conv.batch * conv.out.pixels() == 1 && conv.is_pointwise() && conv.groups == 1 &&
                          !conv.transposed && conv.strides.input == 1 && conv.strides.output == conv.in.channels;
  const bool has_plain_bytes = filter.type == DType::i8 && filter.quantization.zero_point == 0 &&
                               (varying == nullptr || (varying->zero_points.empty() && varying->block_size == 0));
  if (builder.kernels.byte_row == nullptr || !is_one_row || !has_plain_bytes || conv.out.channels < kByteRowGroup ||
      conv.in.channels < kByteRowGroup || conv.in.channels > kMostDepth) {
    return false;
  }
  if (conv.numerics == Numerics::dynamic)
    return conv.is_matrix && !runs_dequantized(builder.graph, conv) && is_rectified(builder, conv.input);
  return conv.numerics == Numerics::bytes && input.quantization.zero_point == (input.type == DType::i8 ? -128 : 0) &&
         has_many_zeros(builder, conv.input);
}

LayerPtr make_byte_row_layer(const Builder& builder, const Convolution& conv, Finishing finishing) {
  return std::make_unique<ByteRowLayer>(builder, conv, std::move(finishing));
}

}  // namespace slipstream::cpu
