#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void infer(Shaping& s, ops::NonMaxSuppression& /*op*/) {
  const Index boxes = s.shape_of_rank(1, 1, "scores")[0];
  require(s.shape(0) == Dims{boxes, 4}, "boxes of shape ", s.shape(0), " do not match ", boxes, " scores");
  for (size_t position = 2; position < 5; ++position) {
    require(!s.has(position) || s.input(position).count() == 1, "thresholds and sigma must be one number each");
  }
  const size_t last = s.node.outputs.size() - 1;
  for (size_t output = 0; output < last; ++output) s.set_shape({s.scalar(5)}, output);
  s.set_shape({}, last);
}

void infer(Shaping& s, ops::DetectionPostProcess& op) {
  const Dims& encodings = s.shape_of_rank(0, 3, "box encodings");
  const Dims& scores = s.shape_of_rank(1, 3, "scores");
  const Index boxes = encodings[1], background = scores[2] - op.classes;
  require(encodings[0] == 1 && encodings[2] >= 4, "box encodings must be [1, boxes, 4 or more], not ", encodings);
  require(scores[0] == 1 && scores[1] == boxes && (background == 0 || background == 1), "scores of shape ", scores,
          " do not match ", boxes, " boxes and ", op.classes, " classes");
  const Dims& anchors = s.shape_of_rank(2, 2, "anchors");
  require(anchors[0] >= boxes && anchors[1] == 4, "anchors of shape ", anchors, " do not match ", boxes, " boxes");
  const Index results = Index{op.max_detections} * op.classes_per_detection;
  s.set_shape({1, results, 4}, 0);
  s.set_shape({1, results}, 1);
  s.set_shape({1, results}, 2);
  s.set_shape({1}, 3);
}

constexpr Rule kDetectionRules[] = {rule<ops::NonMaxSuppression, infer>(5), rule<ops::DetectionPostProcess, infer>()};

}  // namespace

std::span<const Rule> detection_rules() { return kDetectionRules; }

}  // namespace slipstream::shapes
