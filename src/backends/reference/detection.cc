// These kernels decide by comparisons, so they compute in float, as the detector's other runtimes do.
#include <algorithm>
#include <cmath>
#include <queue>

#include "backends/reference/kernel.h"

namespace slipstream::reference {
namespace {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

// The intersection over the union.
float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.area() + b.area() - shared);
}

struct Candidate {
  float score;
  Index box;
  Index label = 0;
  size_t rivals_met = 0;

  friend bool operator<(const Candidate& a, const Candidate& b) { return a.score < b.score; }
};

void run(const ops::NonMaxSuppression& /*op*/, const Operands& o) {
  const float most_overlap = *o.in(2).as<float>(), least_score = *o.in(3).as<float>();
  const float sigma = o.has(4) ? *o.in(4).as<float>() : 0;
  require(sigma >= 0, "sigma must not be negative, but is ", sigma);
  const auto box_at = [&](Index position) {
    const float* c = o.in(0).as<float>() + 4 * position;
    return Box{std::min(c[0], c[2]), std::min(c[1], c[3]), std::max(c[0], c[2]), std::max(c[1], c[3])};
  };
  std::priority_queue<Candidate> waiting;
  for (Index box = 0; box < o.in(1).count(); ++box) {
    if (o.in(1).as<float>()[box] > least_score) waiting.push({o.in(1).as<float>()[box], box});
  }

  const size_t most = o.out().count();
  Integers chosen;
  Reals scores;
  while (chosen.size() < most && !waiting.empty()) {
    Candidate next = waiting.top();
    waiting.pop();
    const float score_before = next.score;
    bool suppressed = false;
    for (size_t rival = chosen.size(); rival > next.rivals_met && !suppressed; --rival) {
      const float shared = overlap(box_at(next.box), box_at(chosen[rival - 1]));
      if (sigma > 0) next.score *= std::exp(-0.5F / sigma * shared * shared);
      suppressed = shared >= most_overlap || !(next.score > least_score);
    }
    if (suppressed) continue;
    next.rivals_met = chosen.size();
    if (next.score == score_before) {
      chosen.push_back(next.box);
      scores.push_back(next.score);
    }
    // As in LiteRT, a chosen box queues again too. It then meets itself, and normally leaves for good.
    waiting.push(next);
  }

  write_integers(o.outputs.back(), {std::ssize(chosen)});
  chosen.resize(most);
  scores.resize(most);
  write_integers(o.out(), chosen);
  if (o.has(4)) write_reals(o.out(1), scores);
}

std::vector<float> read_floats(const Array& array) {
  const Reals values = read_reals(array);
  return {values.begin(), values.end()};
}

// An encoding moves an anchor's centre and stretches its size. Both are (y, x, height, width).
Box decode(const ops::DetectionPostProcess& op, const float* encoding, const float* anchor) {
  const auto centre = [&](int axis, double scale) {
    return static_cast<float>(encoding[axis] / scale * anchor[axis + 2] + anchor[axis]);
  };
  const auto half = [&](int axis, double scale) {
    return static_cast<float>(0.5 * std::exp(encoding[axis + 2] / scale) * anchor[axis + 2]);
  };
  const float y = centre(0, op.y_scale), x = centre(1, op.x_scale);
  const float half_height = half(0, op.height_scale), half_width = half(1, op.width_scale);
  return {y - half_height, x - half_width, y + half_height, x + half_width};
}

// The best `count`, in order. Equal scores keep their order, and NaN comes last.
std::vector<Candidate> best(std::vector<Candidate> candidates, Index count) {
  std::stable_sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return a.score > b.score || (std::isnan(b.score) && !std::isnan(a.score));
  });
  candidates.resize(std::min(count, std::ssize(candidates)));
  return candidates;
}

std::vector<Candidate> suppress(const ops::DetectionPostProcess& op, const std::vector<Box>& boxes,
                                const std::vector<Candidate>& candidates, Index most) {
  std::vector<Candidate> chosen;
  for (const Candidate& next : best(candidates, std::ssize(candidates))) {
    if (std::ssize(chosen) == most || !(next.score >= op.score_threshold)) break;
    const auto hides = [&](const Candidate& c) {
      return overlap(boxes[c.box], boxes[next.box]) > op.overlap_threshold;
    };
    if (std::none_of(chosen.begin(), chosen.end(), hides)) chosen.push_back(next);
  }
  return chosen;
}

void run(const ops::DetectionPostProcess& op, const Operands& o) {
  const std::vector<float> encodings = read_floats(o.in(0)), scores = read_floats(o.in(1));
  const std::vector<float> anchors = read_floats(o.in(2));
  const Index count = o.in(0).shape[1], columns = o.in(1).shape[2];
  std::vector<Box> boxes;
  for (Index i = 0; i < count; ++i) boxes.push_back(decode(op, &encodings[i * o.in(0).shape[2]], &anchors[4 * i]));

  const auto candidate = [&](Index box, Index label) {
    return Candidate{scores[(box + 1) * columns - op.classes + label], box, label};
  };
  const auto best_classes = [&](Index box) {
    std::vector<Candidate> classes(op.classes);
    for (Index label = 0; label < op.classes; ++label) classes[label] = candidate(box, label);
    return best(classes, op.classes_per_detection);
  };
  const auto write = [&](Index place, const Candidate& result) {
    o.out(0).as<Box>()[place] = boxes[result.box];
    o.out(1).as<float>()[place] = static_cast<float>(result.label);
    o.out(2).as<float>()[place] = result.score;
  };
  for (const Array& output : o.outputs) write_reals(output, Reals(output.count()));

  std::vector<Candidate> candidates(count), chosen;
  if (op.per_class) {
    for (Index label = 0; label < op.classes; ++label) {
      for (Index box = 0; box < count; ++box) candidates[box] = candidate(box, label);
      for (const Candidate& kept : suppress(op, boxes, candidates, op.detections_per_class)) chosen.push_back(kept);
    }
    chosen = best(chosen, op.max_detections);
    for (Index i = 0; i < std::ssize(chosen); ++i) write(i, chosen[i]);
  } else {
    for (Index box = 0; box < count; ++box) candidates[box] = best_classes(box)[0];
    chosen = suppress(op, boxes, candidates, op.max_detections);
    for (Index i = 0; i < std::ssize(chosen); ++i) {
      Index place = i * op.classes_per_detection;
      for (const Candidate& result : best_classes(chosen[i].box)) write(place++, result);
    }
  }
  write_integers(o.out(3), {std::ssize(chosen)});
}

constexpr Kernel kDetectionKernels[] = {
    kernel<ops::NonMaxSuppression, run>("non_max_suppression"),
    kernel<ops::DetectionPostProcess, run>("detection_post_process"),
};

}  // namespace

std::span<const Kernel> detection_kernels() { return kDetectionKernels; }

}  // namespace slipstream::reference
