// Non-max suppression. The heap sees the same pushes and pops as LiteRT's, since they decide the order of equal scores.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "backends/cpu/boxes.h"
#include "backends/cpu/families.h"
#include "base/error.h"

namespace slipstream::cpu {
namespace {

struct Waiting {
  float score;
  int32_t box;
  int32_t rivals_met;  // How many of the chosen boxes have had their say on the score.

  friend bool operator<(const Waiting& a, const Waiting& b) { return a.score < b.score; }
};

struct Thresholds {
  float most_overlap, least_score, sigma;
};

// The chosen boxes, as a plane for each side.
struct Rivals {
  float* sides;
  Index step;
  Index count = 0;

  Box operator[](Index i) const { return {sides[i], sides[step + i], sides[2 * step + i], sides[3 * step + i]}; }
  void add(const Box& box) {
    float* side = sides + count++;
    for (const float value : {box.top, box.left, box.bottom, box.right}) *std::exchange(side, side + step) = value;
  }
};

Box with_ordered_corners(const Box& box) {
  return {std::min(box.top, box.bottom), std::min(box.left, box.right), std::max(box.top, box.bottom),
          std::max(box.left, box.right)};
}

// Lets the rivals that it has not met lower its score, the latest first. Returns whether it stays.
bool survives(const kernels::SelectionKernels& kernels, Waiting& next, const Box& box, const Rivals& rivals,
              const Thresholds& limits) {
  const float least_felt = limits.sigma > 0 ? std::min(limits.most_overlap, FLT_MIN) : limits.most_overlap;
  for (Index rival = rivals.count; rival > next.rivals_met;) {
    rival = kernels.last_overlapping(box, rivals.sides, rivals.step, rival, least_felt);
    if (rival < next.rivals_met) break;
    const float shared = overlap(box, rivals[rival]);
    if (limits.sigma > 0) next.score *= std::exp(-0.5F / limits.sigma * shared * shared);
    if (shared >= limits.most_overlap || !(next.score > limits.least_score)) return false;
  }
  next.rivals_met = static_cast<int32_t>(rivals.count);
  return true;
}

struct Suppression {
  const kernels::SelectionKernels* kernels;
  Index boxes, most;
  bool has_sigma;  // Then it gives the scores too.

  Index side_step() const { return most + kernels::kKeySlack; }
  Index scratch_bytes() const { return 4 * side_step() * Index{sizeof(float)} + boxes * Index{sizeof(Waiting)}; }

  void operator()(const Frame& frame) const {
    const Thresholds limits{*frame.in<float>(2), *frame.in<float>(3), has_sigma ? *frame.in<float>(4) : 0};
    require(limits.sigma >= 0, "sigma must not be negative, but is ", limits.sigma);
    Rivals chosen{reinterpret_cast<float*>(frame.shared_scratch), side_step()};
    Waiting *const heap = reinterpret_cast<Waiting*>(chosen.sides + 4 * chosen.step), *end = heap;
    const auto push = [&](Waiting waiting) {
      *end++ = waiting;
      std::push_heap(heap, end);
    };
    const float* scores = frame.in<float>(1);
    for (int32_t box = 0; box < boxes; ++box) {
      if (scores[box] > limits.least_score) push({scores[box], box, 0});
    }

    std::fill_n(frame.out<int32_t>(0), most, 0);
    if (has_sigma) std::fill_n(frame.out<float>(1), most, 0.0F);
    while (chosen.count < most && end != heap) {
      Waiting next = *heap;
      std::pop_heap(heap, end--);
      const float score_before = next.score;
      const Box box = with_ordered_corners(frame.in<Box>(0)[next.box]);
      if (!survives(*kernels, next, box, chosen, limits)) continue;
      if (next.score == score_before) {
        frame.out<int32_t>(0)[chosen.count] = next.box;
        if (has_sigma) frame.out<float>(1)[chosen.count] = next.score;
        chosen.add(box);
      }
      push(next);  // A chosen box too, which then meets itself.
    }
    *frame.out<int32_t>(has_sigma ? 2 : 1) = static_cast<int32_t>(chosen.count);
  }
};

bool accepts_suppression(const Graph& /*graph*/, const Node& node) { return node.is<ops::NonMaxSuppression>(); }

void build_suppression(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_suppression(builder.graph, node)) return;
  const Suppression suppression{builder.kernels.selection, builder.graph.input(node, 1).count(),
                                builder.graph.output(node).count(), node.has_input(4)};
  Step step{"non_max_suppression", {}, node.inputs, node.outputs, suppression.scratch_bytes()};
  step.run = suppression;
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kSuppressionFamily = {accepts_suppression, build_suppression};

}  // namespace slipstream::cpu
