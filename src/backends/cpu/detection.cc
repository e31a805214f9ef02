// The post-processing of single-shot detectors. Few of the boxes are ever looked at, so candidates wait in a heap, and
// a box is decoded only when its turn comes.
#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/boxes.h"
#include "backends/cpu/families.h"

namespace slipstream::cpu {
namespace {

struct Scored {
  float score;
  int32_t index;  // Of a box or of a class.
};

struct Detection {
  Box box;
  Scored anchor;
  int32_t label;
};

// Higher scores first, then lower indices.
bool ranks_lower(const Scored& a, const Scored& b) {
  return a.score < b.score || (a.score == b.score && a.index > b.index);
}

// An operand of float32 or uint8, as rows.
struct Rows {
  explicit Rows(const Tensor& tensor)
      : is_float(tensor.type == DType::f32),
        scale(is_float ? 1 : tensor.quantization.scale),
        zero(is_float ? 0 : static_cast<float>(tensor.quantization.zero_point)),
        width(tensor.shape.back()) {}

  float real(float stored) const { return (stored - zero) * scale; }
  float at(const void* data, Index row, Index column) const {
    const Index place = row * width + column;
    return is_float ? static_cast<const float*>(data)[place] : real(static_cast<const uint8_t*>(data)[place]);
  }

  bool is_float;
  float scale, zero;
  Index width;
};

class Detector {
 public:
  Detector(const Builder& builder, const Node& node)
      : op_(*node.as<ops::DetectionPostProcess>()),
        kernels_(builder.kernels.selection),
        encodings_(builder.graph.input(node, 0)),
        scores_(builder.graph.input(node, 1)),
        anchors_(builder.graph.input(node, 2)),
        boxes_(builder.graph.input(node).shape[1]),
        background_(scores_.width - op_.classes) {}

  Index scratch_bytes() const {
    return (2 * Index{op_.max_detections} + 1) * Index{sizeof(Detection)} + heap_size() * Index{sizeof(Scored)} +
           boxes_ * Index{sizeof(float)};
  }

  void operator()(const Frame& frame) const {
    Scratch scratch{};
    scratch.chosen = reinterpret_cast<Detection*>(frame.shared_scratch);
    scratch.merged = scratch.chosen + op_.max_detections;
    scratch.heap = reinterpret_cast<Scored*>(scratch.merged + op_.max_detections + 1);
    scratch.scores = reinterpret_cast<float*>(scratch.heap + heap_size());
    const Index places = Index{op_.max_detections} * op_.classes_per_detection;
    for (size_t output = 0; output < 3; ++output)
      std::fill_n(frame.out<float>(output), places * (output == 0 ? 4 : 1), 0);
    *frame.out<float>(3) =
        static_cast<float>(op_.per_class ? per_class(frame, scratch) : by_best_class(frame, scratch));
  }

 private:
  struct Scratch {
    Detection *chosen, *merged;
    Scored* heap;
    float* scores;  // One for each box.
  };

  Index heap_size() const { return std::max<Index>(boxes_, op_.classes); }

  Box decode(const Frame& frame, Index box) const {
    const auto span_of = [&](int axis, double centre_scale, double size_scale) {
      const auto encoding = [&](int column) { return double{encodings_.at(frame.inputs[0], box, column)}; };
      const double size = anchors_.at(frame.inputs[2], box, axis + 2);
      const auto centre =
          static_cast<float>(encoding(axis) / centre_scale * size + anchors_.at(frame.inputs[2], box, axis));
      const auto half = static_cast<float>(0.5 * std::exp(encoding(axis + 2) / size_scale) * size);
      return std::pair(centre - half, centre + half);
    };
    const auto [top, bottom] = span_of(0, op_.y_scale, op_.height_scale);
    const auto [left, right] = span_of(1, op_.x_scale, op_.width_scale);
    return {top, left, bottom, right};
  }

  // A score that, by a sample, some hundred boxes exceed. Those mostly suffice, and a heap of all would take longer.
  float shortlist_score(const Scratch& scratch, float least_score, Index most) const {
    constexpr Index kApart = 31;
    const Index rank = 8 + most / 8;
    Scored* end = scratch.heap;
    for (Index box = 0; box < boxes_; box += kApart) {
      if (scratch.scores[box] >= least_score) *end++ = {scratch.scores[box], 0};
    }
    if (end - scratch.heap < 4 * rank) return INFINITY;
    std::nth_element(scratch.heap, scratch.heap + rank, end,
                     [](const Scored& a, const Scored& b) { return a.score > b.score; });
    return scratch.heap[rank].score;
  }

  // Chooses by `scratch.scores`, the best first.
  std::span<Detection> suppress(const Frame& frame, const Scratch& scratch, float least_score, Index most) const {
    Index count = 0;
    const float cut = shortlist_score(scratch, least_score, most);
    const auto choose = [&](bool from_shortlist) {
      Scored* end = scratch.heap;
      for (int32_t box = 0; box < boxes_; ++box) {
        *end = {scratch.scores[box], box};
        end += static_cast<int>(end->score >= least_score) & static_cast<int>((end->score > cut) == from_shortlist);
      }
      const auto order = [](const Scored& a, const Scored& b) { return ranks_lower(a, b); };
      std::make_heap(scratch.heap, end, order);
      while (count < most && end != scratch.heap) {
        std::pop_heap(scratch.heap, end--, order);
        const Box box = decode(frame, end->index);
        const auto hides = [&](const Detection& better) { return overlap(better.box, box) > op_.overlap_threshold; };
        if (std::none_of(scratch.chosen, scratch.chosen + count, hides)) scratch.chosen[count++] = {box, *end, 0};
      }
    };
    if (cut < INFINITY) choose(true);
    if (count < most) choose(false);
    return {scratch.chosen, static_cast<size_t>(count)};
  }

  static void write(const Frame& frame, Index place, const Box& box, int32_t label, float score) {
    frame.out<Box>(0)[place] = box;
    frame.out<float>(1)[place] = static_cast<float>(label);
    frame.out<float>(2)[place] = score;
  }

  Index by_best_class(const Frame& frame, const Scratch& scratch) const {
    const auto storage = scores_.is_float ? kernels::Storage::f32 : kernels::Storage::u8;
    kernels_->row_maxima(frame.in(1) + background_ * size_of(storage), storage, scores_.width, boxes_, op_.classes,
                         scratch.scores);
    for (Index box = 0; box < boxes_; ++box) scratch.scores[box] = scores_.real(scratch.scores[box]);
    const std::span<Detection> chosen = suppress(frame, scratch, op_.score_threshold, op_.max_detections);

    const Index labels = std::min(op_.classes_per_detection, op_.classes);
    for (Index i = 0; i < std::ssize(chosen); ++i) {
      const auto score_of = [&](Index label) {
        return scores_.at(frame.inputs[1], chosen[i].anchor.index, background_ + label);
      };
      for (int32_t label = 0; label < op_.classes; ++label) {
        scratch.heap[label] = {std::isnan(score_of(label)) ? -INFINITY : score_of(label), label};
      }
      std::partial_sort(scratch.heap, scratch.heap + labels, scratch.heap + op_.classes,
                        [](const Scored& a, const Scored& b) { return ranks_lower(b, a); });
      for (Index k = 0; k < labels; ++k) {
        const int32_t label = scratch.heap[k].index;
        write(frame, i * op_.classes_per_detection + k, chosen[i].box, label, score_of(label));
      }
    }
    return std::ssize(chosen);
  }

  Index per_class(const Frame& frame, const Scratch& scratch) const {
    Detection* const merged = scratch.merged;
    Index count = 0;
    for (int32_t label = 0; label < op_.classes; ++label) {
      for (Index box = 0; box < boxes_; ++box)
        scratch.scores[box] = scores_.at(frame.inputs[1], box, background_ + label);
      const float least_score = count == op_.max_detections ? merged[count - 1].anchor.score : op_.score_threshold;
      const Index most = std::min(op_.detections_per_class, op_.max_detections);
      for (const Detection& found : suppress(frame, scratch, least_score, most)) {
        Index place = count;
        for (; place > 0 && merged[place - 1].anchor.score < found.anchor.score; --place)
          merged[place] = merged[place - 1];
        merged[place] = {found.box, found.anchor, label};
        count = std::min<Index>(count + 1, op_.max_detections);
      }
    }
    for (Index i = 0; i < count; ++i) write(frame, i, merged[i].box, merged[i].label, merged[i].anchor.score);
    return count;
  }

  ops::DetectionPostProcess op_;
  const kernels::SelectionKernels* kernels_;
  Rows encodings_, scores_, anchors_;
  Index boxes_, background_;
};

bool accepts_detection(const Graph& /*graph*/, const Node& node) { return node.is<ops::DetectionPostProcess>(); }

void build_detection(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_detection(builder.graph, node)) return;
  const Detector detector(builder, node);
  Step step{"detection_post_process", {}, node.inputs, node.outputs, detector.scratch_bytes()};
  step.run = detector;
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kDetectionFamily = {accepts_detection, build_detection};

}  // namespace slipstream::cpu
