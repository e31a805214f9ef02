// Elementwise groups as steps of their own, with any broadcasting.
#include <algorithm>

#include "backends/cpu/elementwise/expression.h"
#include "backends/cpu/elementwise/functions.h"
#include "backends/cpu/elementwise/group.h"
#include "backends/cpu/families.h"
#include "backends/cpu/tasks.h"

namespace slipstream::cpu {
namespace {

// The result's shape with as few axes as the inputs' broadcasting allows, but at least rows and columns.
struct Nest {
  Dims extents;
  // Per input, in bytes.
  std::vector<Dims> steps;
  std::vector<Index> offsets = {};
};

// Where an input's elements are, by the axes of the result.
struct View {
  TensorId tensor;
  Dims strides;
  Index offset = 0;
};

// A slice that is cut only for the group, as the halves of a gate are, is read where it lies, and joins the nodes.
// Bytes are faster in one long run.
View view_of(const Builder& builder, TensorId id, const Dims& shape, std::vector<NodeId>& nodes) {
  const Graph& graph = builder.graph;
  const View plain{id, broadcast_strides(graph[id].shape, shape)};
  const NodeId producer = builder.uses.producer[id];
  const ops::Slice* slice = producer != kNoNode ? builder.node(producer).as<ops::Slice>() : nullptr;
  if (slice == nullptr || builder.is_taken(producer) || !is_internal(builder, id, nodes)) return plain;
  if (graph[id].type != DType::f32 || slice->extent != graph[id].shape || slice->extent != shape) return plain;
  View view{builder.node(producer).inputs[0], dense_strides(graph.input(builder.node(producer)).shape)};
  Index innermost = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    view.offset += slice->begin[axis] * view.strides[axis];
    view.strides[axis] *= slice->step[axis];
    if (shape[axis] > 1) innermost = view.strides[axis];
  }
  if (innermost != 1) return plain;
  nodes.push_back(producer);
  return view;
}

Nest make_nest(const Expression& expression, const std::vector<View>& views, const Dims& shape) {
  Nest nest{{}, std::vector<Dims>(views.size())};
  for (size_t i = 0; i < views.size(); ++i)
    nest.offsets.push_back(views[i].offset * size_of(expression.inputs[i].encoding.storage));
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const auto step_of = [&](size_t i) {
      return views[i].strides[axis] * size_of(expression.inputs[i].encoding.storage);
    };
    bool merges = !nest.extents.empty();
    for (size_t i = 0; i < views.size() && merges; ++i) merges = nest.steps[i].back() == step_of(i) * shape[axis];
    if (!merges) nest.extents.push_back(1);
    nest.extents.back() *= shape[axis];
    for (size_t i = 0; i < views.size(); ++i) {
      if (!merges) nest.steps[i].push_back(0);
      nest.steps[i].back() = step_of(i);
    }
  }
  if (nest.extents.empty()) {
    nest.extents.push_back(1);
    for (size_t i = 0; i < views.size(); ++i) nest.steps[i].push_back(size_of(expression.inputs[i].encoding.storage));
  }
  if (nest.extents.size() == 1) {
    nest.extents.insert(0, 1);
    for (Dims& steps : nest.steps) steps.insert(0, 0);
  }
  return nest;
}

// `rows` counts over all axes but the last.
void run_part(const Expression& expression, const Nest& nest, const Frame& frame, Range rows, Range columns,
              int thread) {
  const int row_axis = nest.extents.size() - 2;
  const Index plane_rows = nest.extents[row_axis], out_size = size_of(expression.format.storage);
  const Index out_step = nest.extents.back() * out_size;
  Stream streams[kMostGroupInputs];
  for (Index row = rows.begin; row < rows.end;) {
    for (size_t i = 0; i < nest.steps.size(); ++i) {
      const Dims& steps = nest.steps[i];
      streams[i] = {frame.in(i) + nest.offsets[i] + columns.begin * steps.back(), steps[row_axis], steps.back() == 0};
    }
    Index rest = row;
    for (int axis = row_axis; rest > 0; rest /= nest.extents[axis--]) {
      for (size_t i = 0; i < nest.steps.size(); ++i) streams[i].data += rest % nest.extents[axis] * nest.steps[i][axis];
    }
    const Index count = std::min(rows.end - row, row == 0 ? plane_rows : plane_rows - row % plane_rows);
    expression.run(streams, count, columns.size(), frame.out() + row * out_step + columns.begin * out_size, out_step,
                   frame.scratch<float>(thread));
    row += count;
  }
}

void build(Builder& builder, NodeId id) {
  if (!is_elementwise(builder.graph, builder.node(id))) return;
  std::vector<NodeId> group = group_around(builder, id);
  const TensorId output = builder.node(group.back()).outputs[0];
  Expression expression = compile_expression(builder, group);
  const Dims shape = builder.graph[output].shape;
  std::vector<View> views;
  for (const Expression::Input& input : expression.inputs) views.push_back(view_of(builder, input.id, shape, group));
  Nest nest = make_nest(expression, views, shape);

  const Index count = builder.graph[output].count(), columns = nest.extents.back(), rows = count / columns;
  const Index tasks = task_count(builder.threads, count, count / builder.kernels.lanes * expression.cycles_per_vector,
                                 builder.graph[output].bytes());
  Step step{.kernel = expression.name, .outputs = {output}, .thread_scratch_bytes = expression.scratch_bytes()};
  for (const View& view : views) step.inputs.push_back(view.tensor);
  step.run = [=, expression = std::move(expression), nest = std::move(nest)](const Frame& frame) {
    frame.pool->parallel_for(tasks, [&](Index task, int thread) {
      const bool by_rows = rows >= 4 * tasks;
      run_part(expression, nest, frame, by_rows ? part_of(rows, task, tasks) : Range{0, rows},
               by_rows ? Range{0, columns} : part_of(columns, task, tasks, kCacheLine), thread);
    });
  };
  builder.emit(group, std::move(step));
}

}  // namespace

const Family kElementwiseFamily = {is_elementwise, build};

}  // namespace slipstream::cpu
