// Pooling and resizing. LiteRT's kernels work on the stored numbers.
#include "litert/translate/flex_map.h"
#include "litert/translate/translation.h"
#include "litert/translate/window.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::Pool;

ops::Window pool_window(const abi::PoolParams& p) {
  return checked_window({.size = {p.filter_height, p.filter_width, 1}, .stride = {p.stride_height, p.stride_width, 1}},
                        p.padding);
}

TensorId image(Translation& t, std::initializer_list<DType> types = {f32, u8, i8, i16}) {
  t.allow(t.in(), types);
  t.same_type(t.in(), t.out());
  // Some models leave the scale out here, since no kernel reads it.
  if (is_quantized(t.output())) t.quantized_if_narrow(t.out());
  return t.relabeled(t.in(), t.output().quantization);
}

template <Pool::Kind kKind>
void pool(Translation& t) {
  t.expect(1);
  if (kKind == Pool::l2) t.allow(t.in(), {f32});
  const auto& p = t.params<abi::PoolParams>();
  if (fused_clamp(p.activation) != ops::Clamp{}) t.quantized_if_narrow(t.out());
  t.emit(Pool{kKind, pool_window(p), fused_clamp(p.activation)}, {image(t)}, {t.out()});
}

ops::Spatial spatial_attribute(const FlexMap& options, std::string_view name) {
  const std::vector<Index> values = options.integers(name).value_or(std::vector<Index>{});
  require(values.size() == 5 && values[0] == 1 && values[4] == 1, "attribute ", name,
          " must be five numbers, the first and last being 1");
  return {values[1], values[2], values[3]};
}

template <Pool::Kind kKind>
void pool_3d(Translation& t) {
  t.expect(1);
  const FlexMap options(t.host.custom_options);
  require(options.string("data_format").value_or("NDHWC") == "NDHWC", "its data format is not NDHWC");
  const std::string_view padding = options.string("padding").value_or("");
  require(padding == "SAME" || padding == "VALID", "its kind of padding is unknown");
  const ops::Window window =
      checked_window({.size = spatial_attribute(options, "ksize"), .stride = spatial_attribute(options, "strides")},
                     padding == "SAME" ? abi::PaddingKind::same : abi::PaddingKind::valid);
  t.emit(Pool{kKind, window}, {image(t)}, {t.out()});
}

void max_pool_with_argmax(Translation& t) {
  t.expect(1, 2);
  for (const TensorId id : {t.in(), t.out(0), t.out(1)}) t.allow(id, {f32});
  const auto p = raw_options<abi::PoolParams>(t);
  t.emit(ops::MaxPoolWithArgmax{pool_window(p), fused_clamp(p.activation)});
}

void max_unpool(Translation& t) {
  t.expect(2);
  for (const TensorId id : {t.in(0), t.in(1), t.out()}) t.allow(id, {f32});
  const ops::Window window = pool_window(raw_options<abi::PoolParams>(t));
  require(window.size == window.stride, "its window's size differs from its stride");
  t.emit(ops::MaxUnpool{window});
}

template <ops::Resize::Kind kKind>
void resize(Translation& t) {
  t.expect(2);
  t.allow(t.in(1), {i32});
  const auto& p = t.params<abi::ResizeParams>();
  const ops::Resize op{kKind, p.align_corners != 0, p.half_pixel_centers != 0};
  require(kKind == ops::Resize::nearest || !op.align_corners || !op.half_pixel_centers,
          "it cannot both align corners and use half-pixel centres");
  const TensorId x = kKind == ops::Resize::nearest ? image(t, {f32, f16, u8, i8, i16, i32, u32, boolean}) : image(t);
  t.emit(op, {x, t.in(1)}, {t.out()});
}

constexpr Rule kPoolingRules[] = {
    {"AVERAGE_POOL_2D", 3, pool<Pool::average>},
    {"MAX_POOL_2D", 3, pool<Pool::max>},
    {"L2_POOL_2D", 1, pool<Pool::l2>},
    {"AveragePool3D", 1, pool_3d<Pool::average>, Rule::custom},
    {"MaxPool3D", 1, pool_3d<Pool::max>, Rule::custom},
    {"MaxPoolingWithArgmax2D", 1, max_pool_with_argmax, Rule::custom},
    {"MaxUnpooling2D", 1, max_unpool, Rule::custom},
    {"RESIZE_BILINEAR", 4, resize<ops::Resize::bilinear>},
    {"RESIZE_NEAREST_NEIGHBOR", 4, resize<ops::Resize::nearest>},
};

}  // namespace

std::span<const Rule> pooling_rules() { return kPoolingRules; }

}  // namespace slipstream::litert
