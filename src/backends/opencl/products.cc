// Convolutions and matrix products.
#include <algorithm>
#include <utility>

#include "backends/opencl/copy.h"
#include "backends/opencl/families.h"
#include "backends/opencl/gemm.h"
#include "base/error.h"
#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

// A transposed convolution is a launch for each phase of its strides.
constexpr Index kMostPhases = 1024;

Refusal refuse_product(const Graph& graph, const Node& node) {
  const Tensor &x = graph.input(node), &w = graph.input(node, 1), &y = graph.output(node);
  if (!is_real(x)) return no_kernel_for(x);
  if (!is_real(y) || is_quantized(x) != is_quantized(y)) return no_kernel_for(y);
  const bool is_byte = w.type == DType::i8 || (w.type == DType::u8 && is_quantized(x));
  const bool fits = w.type == DType::f32 ? !is_quantized(x) : (is_byte || is_packed(w.type)) && is_quantized(w);
  if (!fits || (!is_quantized(x) && zero_of(w) != 0))
    return text("it has no kernel for ", w.type, " weights on ", x.type);
  const bool is_in_blocks = w.quantization.varying && w.quantization.varying->block_size > 0;
  if (!w.constant && (is_packed(w.type) || is_in_blocks)) return "its packed weights are not constant";
  if (node.has_input(2) && is_quantized(x) && !graph.input(node, 2).constant) return "its integer bias is not constant";
  const auto* transposed = node.as<ops::TransposeConv2D>();
  if (transposed != nullptr && transposed->window.stride[0] * transposed->window.stride[1] > kMostPhases)
    return "its strides are too large";
  return std::nullopt;
}

class ProductLowering {
 public:
  ProductLowering(Builder& builder, const Node& node)
      : builder_(builder),
        node_(node),
        x_(builder.graph.input(node)),
        w_(builder.graph.input(node, 1)),
        y_(builder.graph.output(node)) {}

  void convolution(const ops::Conv2D& op) {
    const Dims &x = x_.shape, &w = w_.shape;
    const Index depth = w[3], groups = x[3] / depth, columns = w[0] / groups, quads = ceil_div(depth, 4);
    const Index filter = w[1] * w[2] * depth;
    Gemm gemm{padded_input(depth),
              groups * quads,
              x[0],
              slide_of(op.window, 0, x, y_.shape),
              slide_of(op.window, 1, x, y_.shape),
              {}};
    for (Index group = 0; group < groups; ++group) {
      gemm.matrices.push_back({to_int32(group * quads), to_int32(group), 0, to_int32(group * columns)});
    }
    builder_.name(text("conv ", w[1], 'x', w[2]));
    add_gemm(builder_, gemm,
             view({1, groups, w[1], w[2], depth, columns}, {0, columns * filter, w[2] * depth, depth, 1, filter}),
             finished(op.activation, groups), integer_node(), true);
  }

  void transposed_convolution(const ops::TransposeConv2D& op) {
    const Dims &x = x_.shape, &w = w_.shape, &y = y_.shape;
    const ops::Window& window = op.window;
    require(window.dilation[0] == 1 && window.dilation[1] == 1, "a transposed convolution is dilated");
    builder_.name(text("transposed conv ", w[1], 'x', w[2]));
    const Operand input = padded_input(w[3]);
    const Epilogue epilogue = finished(op.activation);
    // Output o takes input i through the filter's tap o + before - i x stride. So the outputs of one phase are a
    // convolution with every stride-th tap, from the last one backwards.
    const auto phase_of = [&](int axis, Index phase) {
      const Index stride = window.stride[axis], shifted = phase + window.before[axis];
      const Index first_tap = (shifted % stride + stride) % stride;
      const Index taps = ceil_div(std::max<Index>(w[axis + 1] - first_tap, 0), stride);
      const Slide slide{x[axis + 1], ceil_div(y[axis + 1] - phase, stride),    taps, 1,
                        1,           taps - 1 - (shifted - first_tap) / stride};
      return std::pair(slide, taps > 0 ? first_tap + (taps - 1) * stride : 0);
    };
    for (Index line = 0; line < std::min(window.stride[0], y[1]); ++line) {
      for (Index column = 0; column < std::min(window.stride[1], y[2]); ++column) {
        const auto [down, last_line] = phase_of(0, line);
        const auto [across, last_column] = phase_of(1, column);
        const Gemm gemm{input,
                        ceil_div(w[3], 4),
                        x[0],
                        down,
                        across,
                        {{0, 0, to_int32(line * y[2] + column), 0}},
                        window.stride[1],
                        window.stride[0] * y[2],
                        y[1] * y[2]};
        const Dims strides = {0, 0, -window.stride[0] * w[2] * w[3], -window.stride[1] * w[3], 1, w[1] * w[2] * w[3]};
        add_gemm(builder_, gemm,
                 view({1, 1, down.taps, across.taps, w[3], w[0]}, strides, (last_line * w[2] + last_column) * w[3]),
                 epilogue, integer_node());
      }
    }
  }

  void depthwise(const ops::DepthwiseConv2D& op) {
    const Dims &x = x_.shape, &y = y_.shape;
    const Index channels = y[3], multiplier = channels / x[3];
    require(x_.count() > 0, "a depthwise convolution's input is empty");
    Operand input = builder_.read(node_.inputs[0]);
    if (multiplier > 1) input = rearranged(builder_, input, {{x_.count(), 1}, {multiplier, 0}});
    const Operand weights = builder_.read(node_.inputs[1]);
    builder_.name(text("depthwise ", w_.shape[1], 'x', w_.shape[2]));

    Launch launch = builder_.launch("depthwise");
    Parameters& p = launch.parameters;
    const bool is_generic = builder_.target.kernels == GpuKernels::generic;
    describe_window(p, slide_of(op.window, 0, x, y), slide_of(op.window, 1, x, y));
    p.literal("UNROLLS_TAPS", !is_generic && w_.shape[2] <= 7);
    p.literal("UNROLLS_LINES", builder_.target.kernels == GpuKernels::desktop && w_.shape[1] * w_.shape[2] <= 25);
    p.value("IMAGES", x[0]);
    p.shape("X_TYPE", input.storage);
    p.shape("W_TYPE", weights.storage);
    p.real("X_ZERO", static_cast<float>(zero_of(x_)));
    p.real("W_ZERO", static_cast<float>(zero_of(w_)));
    p.shape("FIXED_POINT", is_quantized(x_) && builder_.target.rounding == Rounding::fixed_point);
    launch.buffers = {input.value, weights.value, kNoValue};
    if (is_quantized(x_)) {
      Requantization requantization(builder_, node_);
      requantization.append(0, channels, nullptr);
      launch.buffers.back() = builder_.upload(requantization.table());
    }
    const auto items = [&](Index tile) { return y[0] * y[1] * ceil_div(y[2], tile) * ceil_div(channels, 4); };
    std::vector<Index> tiles = {2, 4, 1};
    if (!is_generic && items(4) >= builder_.target.busy_items()) std::swap(tiles[0], tiles[1]);
    if (!is_generic && items(2) < builder_.target.busy_items()) std::swap(tiles[0], tiles[2]);
    for (const Index tile : tiles) {
      for (Variant& variant : linear_variants(items(tile), text("tile ", tile, ' '), define("TILE", tile))) {
        launch.variants.push_back(std::move(variant));
      }
    }
    finished(op.activation).attach(launch);
    builder_.add(std::move(launch));
  }

  void fully_connected(const ops::FullyConnected& op) {
    const Index columns = w_.shape[0], depth = w_.shape[1], rows = y_.count() / columns;
    builder_.name("fully connected");
    const Gemm gemm{.x = padded_input(depth), .pixel_quads = ceil_div(depth, 4), .across = {rows, rows}};
    add_gemm(builder_, gemm, view({1, 1, 1, 1, depth, columns}, {0, 0, 0, 0, 1, depth}), finished(op.activation),
             integer_node());
  }

  void matmul(const ops::MatMul& op) {
    const Dims& y = y_.shape;
    const Index rows = y[y.size() - 2], columns = y.back(),
                depth = x_.shape[x_.shape.size() - (op.transpose_a ? 2 : 1)];
    const Index quads = ceil_div(depth, 4), a_count = x_.count() / (rows * depth),
                b_count = w_.count() / (depth * columns);
    builder_.name("matmul");
    const Operand a = !op.transpose_a
                          ? padded_input(depth)
                          : rearranged(builder_, builder_.read(node_.inputs[0]),
                                       {{a_count, rows * depth}, {rows, 1}, padded_axis(depth, 4 * quads, rows)}, 0,
                                       static_cast<float>(zero_of(x_)));
    Gemm gemm{.x = a, .pixel_quads = quads, .across = {a_count * rows, a_count * rows}};
    if (b_count > 1) {
      gemm.across = {rows, rows};
      gemm.matrices.clear();
      const Dims a_strides = broadcast_strides(x_.shape, y), b_strides = broadcast_strides(w_.shape, y);
      for (Index matrix = 0; matrix < y_.count() / (rows * columns); ++matrix) {
        Index a_first = 0, b_first = 0;
        for (Index axis = y.size() - 3, rest = matrix; axis >= 0; rest /= y[axis--]) {
          a_first += rest % y[axis] * a_strides[axis];
          b_first += rest % y[axis] * b_strides[axis];
        }
        gemm.matrices.push_back(
            {to_int32(a_first / depth * quads), to_int32(b_first / (depth * columns)), to_int32(matrix * rows), 0});
      }
    }
    const Dims strides = {0, depth * columns, 0, 0, op.transpose_b ? 1 : columns, op.transpose_b ? depth : 1};
    add_gemm(builder_, gemm, view({1, b_count, 1, 1, depth, columns}, strides), finished({}), integer_node());
  }

 private:
  const Node* integer_node() const { return is_quantized(x_) ? &node_ : nullptr; }

  Operand padded_input(Index depth) {
    return whole_quads(builder_, builder_.read(node_.inputs[0]), x_.count() / depth, depth, zero_of(x_));
  }

  WeightView view(const Dims& extents, const Dims& strides, Index first = 0) {
    return {w_.constant ? Operand{} : builder_.read(node_.inputs[1]), w_, extents, strides, first};
  }

  // Integer kernels have added the bias and requantised by the time that this runs.
  Epilogue finished(const ops::Clamp& activation, Index groups = 1) {
    const Index channels = y_.shape.back();
    Epilogue epilogue(builder_, channels, groups);
    if (!is_quantized(x_)) {
      const VaryingScales* varying = is_quantized(w_) ? w_.quantization.varying.get() : nullptr;
      if (varying == nullptr && is_quantized(w_)) epilogue.apply(SCALE, scale_of(w_));
      if (varying != nullptr && varying->block_size == 0)
        epilogue.combine(MUL, {builder_.upload(varying->scales), F32});
      if (node_.has_input(2)) epilogue.combine(ADD, builder_.read(node_.inputs[2]));
    }
    epilogue.clamp(bounds_of(y_, activation));
    epilogue.produce(node_.outputs[0]);
    return epilogue;
  }

  Builder& builder_;
  const Node& node_;
  const Tensor &x_, &w_, &y_;
};

void lower_product(Builder& builder, const Node& node) {
  ProductLowering lowering(builder, node);
  if (const auto* op = node.as<ops::Conv2D>()) lowering.convolution(*op);
  if (const auto* op = node.as<ops::DepthwiseConv2D>()) lowering.depthwise(*op);
  if (const auto* op = node.as<ops::TransposeConv2D>()) lowering.transposed_convolution(*op);
  if (const auto* op = node.as<ops::FullyConnected>()) lowering.fully_connected(*op);
  if (const auto* op = node.as<ops::MatMul>()) lowering.matmul(*op);
}

}  // namespace

const Family kProductFamily = {
    is_one_of<ops::Conv2D, ops::DepthwiseConv2D, ops::TransposeConv2D, ops::FullyConnected, ops::MatMul>,
    refuse_product, lower_product};

}  // namespace slipstream::opencl
