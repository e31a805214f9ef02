// Operators that choose among scored boxes. Results beyond the count are zero.
#pragma once

namespace slipstream::ops {

// boxes [n, 4], scores [n], overlap threshold, score threshold, sigma, [most results] -> indices, scores, count
// Without sigma, the results are indices and count only. A positive sigma lowers the scores of overlapping boxes.
struct NonMaxSuppression {};

// encodings [1, n, 4 or more], scores [1, n, classes, or 1 + classes], anchors [n, 4] -> boxes, classes, scores, count
// Decodes the boxes of a single-shot detector and suppresses those that overlap a better one.
struct DetectionPostProcess {
  int classes;
  int max_detections;
  int classes_per_detection;
  int detections_per_class;
  bool per_class;  // Suppresses within each class, not once by each box's best class.
  float score_threshold, overlap_threshold;
  float y_scale, x_scale, height_scale, width_scale;
};

}  // namespace slipstream::ops
