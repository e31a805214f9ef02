// Non-max suppression and the post-processing of single-shot detectors.
#include "litert/translate/flex_map.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;

template <bool kSoft>
void non_max_suppression(Translation& t) {
  t.expect(kSoft ? 6 : 5, kSoft ? 3 : 2);
  const TensorId sigma = kSoft ? t.in(5) : kNoTensor;
  for (const TensorId id : {t.in(0), t.in(1), t.in(3), t.in(4), sigma}) t.allow(id, {f32});
  for (const TensorId id : {t.in(2), t.out(0), t.out(kSoft ? 2 : 1)}) t.allow(id, {i32});
  if (kSoft) t.allow(t.out(1), {f32});
  t.emit(ops::NonMaxSuppression{}, {t.in(0), t.in(1), t.in(3), t.in(4), sigma, t.in(2)},
         {t.host.outputs.begin(), t.host.outputs.end()});
}

void detection_post_process(Translation& t) {
  t.expect(3, 4);
  for (size_t i = 0; i < 3; ++i) {
    t.allow(t.in(i), {f32, u8});
    t.quantized_if_narrow(t.in(i));
  }
  for (size_t i = 0; i < 4; ++i) t.allow(t.out(i), {f32});

  const FlexMap options(t.host.custom_options);
  const auto count = [&](std::string_view key, Index otherwise = 0) {
    const Index value = options.integer(key).value_or(otherwise);
    require(value > 0 && value <= INT32_MAX, key, " must be a positive number, not ", value);
    return static_cast<int>(value);
  };
  const auto real = [&](std::string_view key) { return static_cast<float>(options.real(key).value_or(0)); };
  const bool per_class = options.integer("use_regular_nms").value_or(0) != 0;
  const ops::DetectionPostProcess op{
      .classes = count("num_classes"),
      .max_detections = count("max_detections"),
      .classes_per_detection = count("max_classes_per_detection"),
      .detections_per_class = per_class ? count("detections_per_class", 100) : 0,
      .per_class = per_class,
      .score_threshold = real("nms_score_threshold"),
      .overlap_threshold = real("nms_iou_threshold"),
      .y_scale = real("y_scale"),
      .x_scale = real("x_scale"),
      .height_scale = real("h_scale"),
      .width_scale = real("w_scale"),
  };
  require(op.overlap_threshold > 0 && op.overlap_threshold <= 1, "nms_iou_threshold must be in (0, 1], not ",
          op.overlap_threshold);
  t.emit(op);
}

constexpr Rule kDetectionRules[] = {
    {"NON_MAX_SUPPRESSION_V4", 1, non_max_suppression<false>},
    {"NON_MAX_SUPPRESSION_V5", 1, non_max_suppression<true>},
    {"TFLite_Detection_PostProcess", 1, detection_post_process, Rule::custom},
};

}  // namespace

std::span<const Rule> detection_rules() { return kDetectionRules; }

}  // namespace slipstream::litert
