// Operators that combine windows of updates into a tensor, at places that indices give.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "backends/cpu/families.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/updates.h"
#include "base/error.h"
#include "kernels/elementwise.h"

namespace slipstream::cpu {
namespace {

using ops::Scatter;

// Each of these operators as a Scatter.
struct ScatterForm {
  enum Outside { passed_over, error, error_above };

  Scatter op;
  size_t indices, updates;  // Among the node's inputs.
  Outside outside = error;
  // What the result holds before the updates: one input's only element, a number, or else the first input.
  std::optional<size_t> filling = {};
  std::optional<float> start = {};
};

ScatterForm form_of_segments(const Graph& graph, const Node& node) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  constexpr std::pair<Scatter::Kind, float> kByKind[] = {
      {Scatter::add, 0}, {Scatter::mul, 1}, {Scatter::min, kLargest}, {Scatter::max, -kLargest}};
  const auto [kind, start] = kByKind[node.as<ops::SegmentReduce>()->kind];
  const Dims windows = axes_between(graph.input(node, 1).shape.size(), graph.input(node).shape.size());
  return {{kind, {0}, windows, axes_between(1, 1 + windows.size())}, 1, 0, ScatterForm::error_above, {}, start};
}

ScatterForm scatter_form(const Graph& graph, const Node& node) {
  if (const auto* op = node.as<Scatter>()) return {*op, 1, 2, ScatterForm::passed_over};
  if (node.is<ops::SegmentReduce>()) return form_of_segments(graph, node);
  if (node.is<ops::SparseToDense>())
    return {{Scatter::replace, axes_between(0, graph.output(node).shape.size()), {}, {}}, 0, 1, ScatterForm::error, 2};
  const Dims& indices = graph.input(node).shape;
  const Dims windows = axes_between(indices.size() - 1, graph.input(node, 1).shape.size());
  const Dims spanned = axes_between(indices.back(), indices.back() + windows.size());
  return {{Scatter::add, axes_between(0, indices.back()), windows, spanned}, 0, 1, ScatterForm::error, {}, 0.0F};
}

// Some axes of the updates, with their steps there and in the result, in bytes.
struct UpdateAxes {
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

class Scatterer {
 public:
  Scatterer(const Builder& builder, const Node& node)
      : form_(scatter_form(builder.graph, node)),
        shape_(builder.graph.output(node).shape),
        index_type_(builder.graph.input(node, form_.indices).type),
        run_bytes_(byte_size(builder.graph.output(node).type)),
        bytes_(builder.graph.output(node).bytes()),
        fill_(*builder.kernels.movement, {{std::max<Index>(elements(shape_), 1), 0, 1}}, run_bytes_) {
    const Dims& updates = builder.graph.input(node, form_.updates).shape;
    const Dims& indices = builder.graph.input(node, form_.indices).shape;
    sort_axes(updates);
    if (node.is<ops::SparseToDense>() && updates.empty() && !indices.empty()) places_.add(indices[0], 0, 0);
    join_contiguous_axes();
    using kernels::Function;
    constexpr Function kByKind[] = {Function::add, Function::add, Function::mul, Function::min, Function::max};
    if (run_bytes_ >= 4 * builder.kernels.lanes)
      kernel_ = builder.kernels.elementwise->kernel_for(kByKind[form_.op.kind]);
  }

  void operator()(const Frame& frame) const {
    if (!form_.filling && !form_.start) {
      copy_first_input(frame, bytes_);
    } else if (bytes_ > 0) {
      fill_.run(form_.start ? reinterpret_cast<const std::byte*>(&*form_.start) : frame.in(*form_.filling), frame.out(),
                0, 1);
    }
    switch (form_.op.kind) {
      case Scatter::replace:
        return update(frame, [&](const std::byte* from, std::byte* to) { std::memcpy(to, from, run_bytes_); });
      case Scatter::add:
        return combine(frame, [](float a, float b) { return a + b; });
      case Scatter::mul:
        return combine(frame, [](float a, float b) { return a * b; });
      case Scatter::min:
        return combine(frame, [](float a, float b) { return a < b || std::isnan(a) ? a : b; });
      case Scatter::max:
        return combine(frame, [](float a, float b) { return a > b || std::isnan(a) ? a : b; });
    }
  }

 private:
  struct Coordinate {
    Index axis, step;      // Of the result.
    int window_axis = -1;  // If the window runs along that axis too, and may be cut off there.
  };

  // Each axis of the updates either counts places or runs along a window.
  void sort_axes(const Dims& updates) {
    const Dims from = dense_strides(updates), to = dense_strides(shape_);
    const Scatter& op = form_.op;
    for (const Index axis : op.indexed_axes) coordinates_.push_back({axis, to[axis] * run_bytes_});
    for (int axis = 0, next = 0; axis < updates.size(); ++axis) {
      if (next == op.window_axes.size() || op.window_axes[next] != axis) {
        places_.add(updates[axis], from[axis] * run_bytes_, 0);
        continue;
      }
      const Index spanned = op.spanned_axes[next++];
      for (Coordinate& coordinate : coordinates_) {
        if (coordinate.axis == spanned && updates[axis] != 1) coordinate.window_axis = window_.extents.size();
      }
      window_.add(updates[axis], from[axis] * run_bytes_, to[spanned] * run_bytes_);
    }
  }

  // The window's last axes become one run, but for those that may be cut off.
  void join_contiguous_axes() {
    int last_cut = -1;
    for (const Coordinate& coordinate : coordinates_) last_cut = std::max(last_cut, coordinate.window_axis);
    for (int last = window_.extents.size() - 1;
         last > last_cut && window_.from_steps[last] == run_bytes_ && window_.to_steps[last] == run_bytes_; --last) {
      run_bytes_ *= window_.extents[last];
      window_.extents.erase(last);
    }
  }

  void check_outside(Index index, Index axis) const {
    require(form_.outside == ScatterForm::passed_over || (form_.outside == ScatterForm::error_above && index < 0),
            "index ", index, " is out of range for axis ", axis, " of ", shape_);
  }

  template <class Visit>
  void update(const Frame& frame, const Visit& visit) const {
    index_type_ == DType::i32 ? update_at(frame.in<int32_t>(form_.indices), frame, visit)
                              : update_at(frame.in<int64_t>(form_.indices), frame, visit);
  }

  template <class Integer, class Visit>
  void update_at(const Integer* next, const Frame& frame, const Visit& visit) const {
    UpdateAxes window = window_;
    places_.each(frame.in(form_.updates), frame.out(), [&](const std::byte* from, std::byte* to) {
      const Integer* place = std::exchange(next, next + coordinates_.size());
      for (const auto& [axis, step, window_axis] : coordinates_) {
        const Index start = *place++, length = window_axis >= 0 ? window_.extents[window_axis] : 1;
        if (start <= -length || start >= shape_[axis]) return check_outside(start, axis);
        const Index first = std::max<Index>(start, 0);
        to += first * step;
        if (window_axis < 0) continue;
        from += (first - start) * window.from_steps[window_axis];
        window.extents[window_axis] = std::min(start + length, shape_[axis]) - first;
      }
      window.extents.empty() ? visit(from, to) : window.each(from, to, visit);
    });
  }

  template <class Formula>
  void combine(const Frame& frame, Formula formula) const {
    update(frame, [&, count = run_bytes_ / 4](const std::byte* from, std::byte* to) {
      const auto* updates = reinterpret_cast<const float*>(from);
      auto* values = reinterpret_cast<float*>(to);
      if (kernel_ != nullptr) return kernel_(values, updates, updates, {}, count, values);
      for (Index i = 0; i < count; ++i) values[i] = formula(values[i], updates[i]);
    });
  }

  ScatterForm form_;
  Dims shape_;
  std::vector<Coordinate> coordinates_;
  DType index_type_;
  UpdateAxes places_, window_;
  Index run_bytes_;  // The window's innermost part, which is contiguous on both sides.
  Index bytes_;
  StridedCopy fill_;
  kernels::ElementwiseKernel kernel_ = nullptr;  // For runs of a vector or more.
};

bool accepts_scatter(const Graph& graph, const Node& node) {
  if (node.is<Scatter>() || node.is<ops::SparseToDense>()) return true;
  return (node.is<ops::ScatterNd>() || node.is<ops::SegmentReduce>()) && graph.output(node).type == DType::f32;
}

void build_scatter(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_scatter(builder.graph, node)) return;
  Step step{"scatter", {}, node.inputs, node.outputs};
  step.run = Scatterer(builder, node);
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kScatterFamily = {accepts_scatter, build_scatter};

}  // namespace slipstream::cpu
