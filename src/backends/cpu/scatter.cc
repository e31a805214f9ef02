#include <cmath>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/updates.h"

namespace slipstream::cpu {
namespace {

// Some axes of the updates, with their steps there and in the result, in bytes.
struct Walk {
  Dims extents, from_steps, to_steps;

  void add(Index extent, Index from_step, Index to_step) {
    if (extent == 1) return;
    extents.push_back(extent);
    from_steps.push_back(from_step);
    to_steps.push_back(to_step);
  }

  template <class Visit>
  void each(const std::byte* from, std::byte* to, const Visit& visit, int axis = 0) const {
    if (axis == extents.size()) return visit(from, to);
    for (Index i = 0; i < extents[axis]; ++i, from += from_steps[axis], to += to_steps[axis])
      axis + 1 == extents.size() ? visit(from, to) : each(from, to, visit, axis + 1);
  }
};

struct ScatterPlan {
  Walk places, window;
  Index run_bytes;     // The window's innermost part, which is contiguous on both sides.
  Dims limits, steps;  // Of each coordinate.
  DType index_type;
};

ScatterPlan plan_scatter(const Graph& graph, const Node& node) {
  const ops::Scatter& op = *node.as<ops::Scatter>();
  const Dims &shape = graph.input(node).shape, &updates = graph.input(node, 2).shape;
  const Dims from = dense_strides(updates), to = dense_strides(shape), spanned = op.spanned_axes(shape.size());
  const Index width = byte_size(graph.input(node).type);
  ScatterPlan plan{{}, {}, width, {}, {}, graph.input(node, 1).type};
  for (const Index axis : op.indexed_axes) {
    plan.limits.push_back(shape[axis]);
    plan.steps.push_back(to[axis] * width);
  }
  for (int axis = 0, next = 0; axis < updates.size(); ++axis) {
    if (next < spanned.size() && op.window_axes[next] == axis) {
      plan.window.add(updates[axis], from[axis] * width, to[spanned[next++]] * width);
    } else {
      plan.places.add(updates[axis], from[axis] * width, 0);
    }
  }
  Walk& window = plan.window;
  for (int last = window.extents.size() - 1;
       last >= 0 && window.from_steps[last] == plan.run_bytes && window.to_steps[last] == plan.run_bytes; --last) {
    plan.run_bytes *= window.extents[last];
    window.extents.erase(last);
  }
  return plan;
}

template <class Combine>
void scatter_runs(const ScatterPlan& plan, const Frame& frame, const Combine& combine) {
  Index next = 0;
  plan.places.each(frame.in(2), frame.out(), [&](const std::byte* from, std::byte* to) {
    bool is_inside = true;
    for (int i = 0; i < plan.limits.size(); ++i) {
      const Index coordinate = integer_at(frame.in(1), plan.index_type, next++);
      is_inside = is_inside && coordinate >= 0 && coordinate < plan.limits[i];
      if (is_inside) to += coordinate * plan.steps[i];
    }
    if (is_inside) plan.window.each(from, to, combine);
  });
}

template <class Formula>
void scatter_floats(const ScatterPlan& plan, const Frame& frame, Formula formula) {
  scatter_runs(plan, frame, [=, count = plan.run_bytes / 4](const std::byte* from, std::byte* to) {
    const auto* updates = reinterpret_cast<const float*>(from);
    auto* values = reinterpret_cast<float*>(to);
    for (Index i = 0; i < count; ++i) values[i] = formula(values[i], updates[i]);
  });
}

void apply_updates(ops::Scatter::Kind kind, const ScatterPlan& plan, const Frame& frame) {
  switch (kind) {
    case ops::Scatter::replace:
      return scatter_runs(plan, frame, [bytes = plan.run_bytes](const std::byte* from, std::byte* to) {
        std::memcpy(to, from, bytes);
      });
    case ops::Scatter::add:
      return scatter_floats(plan, frame, [](float a, float b) { return a + b; });
    case ops::Scatter::mul:
      return scatter_floats(plan, frame, [](float a, float b) { return a * b; });
    case ops::Scatter::min:
      return scatter_floats(plan, frame, [](float a, float b) { return a < b || std::isnan(a) ? a : b; });
    case ops::Scatter::max:
      return scatter_floats(plan, frame, [](float a, float b) { return a > b || std::isnan(a) ? a : b; });
  }
}

bool accepts_scatter(const Graph& /*graph*/, const Node& node) { return node.is<ops::Scatter>(); }

void build_scatter(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_scatter(builder.graph, node)) return;
  Step step{"scatter", {}, node.inputs, node.outputs};
  step.run = [kind = node.as<ops::Scatter>()->kind, plan = plan_scatter(builder.graph, node),
              bytes = builder.graph.output(node).bytes(),
              has_updates = builder.graph.input(node, 2).count() > 0](const Frame& frame) {
    copy_first_input(frame, bytes);
    if (has_updates) apply_updates(kind, plan, frame);
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kScatterFamily = {accepts_scatter, build_scatter};

}  // namespace slipstream::cpu
