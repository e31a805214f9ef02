#include <algorithm>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/updates.h"
#include "base/error.h"
#include "graph/item_updates.h"

namespace slipstream::cpu {
namespace {

// The update as runs that are contiguous in the result too.
struct Runs {
  Dims counts, steps;  // Of the axes outside a run. Steps are the result's, in bytes.
  Index bytes;

  // Returns the end of what it read.
  const std::byte* copy(const std::byte* from, std::byte* to, int axis = 0) const {
    if (axis == counts.size()) {
      std::memcpy(to, from, bytes);
      return from + bytes;
    }
    for (Index i = 0; i < counts[axis]; ++i) from = copy(from, to + i * steps[axis], axis + 1);
    return from;
  }
};

bool accepts_update_slice(const Graph& /*graph*/, const Node& node) { return node.is<ops::DynamicUpdateSlice>(); }

void build_update_slice(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  if (!accepts_update_slice(builder.graph, node)) return;
  const Tensor& x = builder.graph.input(node);
  const Dims shape = x.shape, update = builder.graph.input(node, 1).shape;
  Dims steps = dense_strides(shape);
  for (Index& step : steps) step *= byte_size(x.type);
  Runs runs{update, steps, byte_size(x.type)};
  for (bool whole = true; whole && !runs.counts.empty();) {
    const int axis = runs.counts.size() - 1;
    whole = update[axis] == shape[axis];
    runs.bytes *= update[axis];
    runs.counts.erase(axis);
  }
  const Index bytes = x.bytes();

  const Tensor& start = builder.graph.input(node, 2);
  const bool is_item = updates_item(shape, start.shape);

  Step step{"update_slice", {}, node.inputs, node.outputs};
  step.run = [=, index_type = start.type](const Frame& frame) {
    copy_first_input(frame, bytes);
    std::byte* first = frame.out();
    for (int axis = 0; axis < (is_item ? 1 : shape.size()); ++axis) {
      const Index wanted = integer_at(frame.in(2), index_type, axis);
      const Index place = std::clamp<Index>(wanted, 0, shape[axis] - update[axis]);
      require(!is_item || place == wanted, "index ", wanted, " is out of range for a list of ", shape[0]);
      first += place * steps[axis];
    }
    if (runs.bytes > 0) runs.copy(frame.in(1), first);
  };
  builder.emit({id}, std::move(step));
}

}  // namespace

const Family kUpdateSliceFamily = {accepts_update_slice, build_update_slice};

}  // namespace slipstream::cpu
