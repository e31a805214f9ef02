#include "backends/opencl/gemm.h"

#include <utility>

#include "backends/opencl/copy.h"
#include "base/error.h"

namespace slipstream::opencl {
namespace {

bool is_plain(const Slide& slide) {
  return slide.taps == 1 && slide.stride == 1 && slide.before == 0 && slide.in == slide.out;
}

// Kernels multiply signed bytes, so unsigned ones have their top bits flipped and their zero point moved.
int32_t signed_zero(const Tensor& tensor) { return zero_of(tensor) - (tensor.type == DType::u8 ? 128 : 0); }
int32_t flip_of(Storage storage) { return storage == U8 ? static_cast<int32_t>(0x80808080) : 0; }

// sum (x - zx)(w - zw) = sum xw - zw sum x - zx sum w + terms zx zw. What is constant of this joins the biases.
ValueId describe_integers(Builder& builder, Parameters& p, const Node& node, const WeightView& view,
                          const PackedWeights& packed, Storage x_storage, bool are_groups) {
  const Index x_zero = signed_zero(builder.graph.input(node)), w_zero = signed_zero(view.tensor);
  const bool has_sums = !packed.sums.empty();
  const DeviceFacts& facts = builder.target.device.facts;
  p.literal("HAS_ARM_DOT", facts.has_arm_dot);
  p.literal("HAS_ARM_ACCUMULATING_DOT", facts.has_arm_accumulating_dot);
  p.literal("HAS_KHR_DOT", facts.has_khr_dot);
  p.literal("HAS_NVIDIA_DOT", facts.has_nvidia_dot);
  p.value("X_ZERO", x_zero);
  p.value("W_ZERO", w_zero);
  p.shape("X_FLIP", flip_of(x_storage));
  p.shape("W_FLIP", flip_of(packed.operand.storage));
  p.shape("SUMS_INPUTS", w_zero != 0);
  p.shape("SUMS_WEIGHTS", x_zero != 0 && !has_sums);
  p.shape("FIXED_POINT", builder.target.rounding == Rounding::fixed_point);

  const Index columns = view.extents[WeightView::column],
              terms = view.taps() * round_up(view.extents[WeightView::depth], 4);
  Requantization requantization(builder, node);
  std::vector<int32_t> offsets(columns);
  for (Index matrix = 0; matrix < view.matrices(); ++matrix) {
    for (Index n = 0; n < columns; ++n) {
      const Index sum = has_sums ? packed.sums[matrix * round_up(columns, 4) + n] : 0;
      offsets[n] = static_cast<int32_t>(x_zero * (terms * w_zero - sum));
    }
    requantization.append(are_groups ? matrix * columns : 0, columns, offsets.data());
  }
  return builder.upload(requantization.table());
}

}  // namespace

Slide slide_of(const ops::Window& window, int axis, const Dims& x, const Dims& y) {
  return {x[axis + 1], y[axis + 1], window.size[axis], window.stride[axis], window.dilation[axis], window.before[axis]};
}

void describe_window(Parameters& p, const Slide& down, const Slide& across) {
  const auto describe = [&](const Slide& slide, const char* letter, const char* extent) {
    // A tile may reach a few places past the last.
    const Index reach = checked_multiply(slide.out + 8, slide.stride) + checked_multiply(slide.taps, slide.dilation);
    require(reach + std::abs(slide.before) <= kMostElements, "a window reaches too far for its kernels");
    p.value(text("IN_", extent), slide.in);
    p.value(text("OUT_", extent), slide.out);
    p.value(text("BEFORE_", letter), slide.before);
    p.shape(text("TAPS_", letter), slide.taps);
    p.shape(text("STRIDE_", letter), slide.stride);
    p.shape(text("DILATION_", letter), slide.dilation);
  };
  describe(down, "Y", "HEIGHT");
  describe(across, "X", "WIDTH");
}

Operand whole_quads(Builder& builder, Operand x, Index count, Index depth, int32_t zero) {
  if (depth % 4 == 0) return x;
  return rearranged(builder, x, {{count, depth}, padded_axis(depth, round_up(depth, 4), 1)}, 0,
                    static_cast<float>(zero));
}

void add_gemm(Builder& builder, const Gemm& gemm, const WeightView& weights, const Epilogue& epilogue,
              const Node* quantized, bool are_groups) {
  const bool is_integer = quantized != nullptr;
  const PackedWeights packed = pack_weights(builder, weights, is_integer);
  const Index columns = weights.extents[WeightView::column];
  const GemmSize size{.matrices = std::ssize(gemm.matrices),
                      .rows = gemm.images * gemm.down.out * gemm.across.out,
                      .column_quads = ceil_div(columns, 4),
                      .taps = weights.taps(),
                      .depth_quads = ceil_div(weights.extents[WeightView::depth], 4),
                      .is_integer = is_integer};

  Launch launch = builder.launch("gemm");
  Parameters& p = launch.parameters;
  p.literal("INTEGER", is_integer);
  if (!is_integer) {
    p.literal("X_TYPE", gemm.x.storage);
    p.literal("W_TYPE", packed.operand.storage);
  }
  // Computed weights, such as attention's, change their size with the input's.
  const auto extent = weights.tensor.constant ? &Parameters::shape : &Parameters::value;
  (p.*extent)("DEPTH_QUADS", size.depth_quads);
  p.value("PIXEL_QUADS", gemm.pixel_quads);
  p.value("COLUMN_QUADS", size.column_quads);
  p.value("COLUMNS", columns);
  p.value("ROWS", size.rows);
  p.shape("WINDOWED", !is_plain(gemm.down) || !is_plain(gemm.across) || gemm.out_line_step != 0);
  p.shape("IS_SCATTERED", gemm.out_line_step != 0);
  describe_window(p, gemm.down, gemm.across);
  p.value("OUT_STEP", gemm.out_step);
  p.value("OUT_LINE_STEP", gemm.out_line_step);
  p.value("OUT_IMAGE_STEP", gemm.out_image_step);

  const ValueId table =
      is_integer ? describe_integers(builder, p, *quantized, weights, packed, gemm.x.storage, are_groups) : kNoValue;
  launch.buffers = {gemm.x.value, packed.operand.value, builder.upload(gemm.matrices), table};
  launch.variants = gemm_variants(builder.target, size);
  epilogue.attach(launch);
  builder.add(std::move(launch));
}

}  // namespace slipstream::opencl
