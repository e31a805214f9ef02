#include "runtime/executable.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/float_mode.h"
#include "graph/item_updates.h"
#include "runtime/external_backend.h"
#include "runtime/folding.h"
#include "runtime/staging.h"

namespace slipstream {
namespace {

// An empty tensor may have no address, but to a step null means an absent operand.
void* or_placeholder(void* data) {
  alignas(kCacheLine) static const std::byte nothing[kCacheLine] = {};
  return data != nullptr ? data : const_cast<std::byte*>(nothing);
}

// Done once, so that the results keep their identity, and with it their packed forms, from plan to plan.
void fold_constants(Graph& graph, const Backends& backends) {
  std::vector<bool> folded;
  for (Node& node : graph.nodes) {
    folded.push_back(has_only_constant_inputs(graph, node) && specialize_and_fold(graph, node, backends));
  }
  remove_needless_nodes(graph, folded);
}

// The nodes that the outputs depend on, none of which varies.
Excerpt ancestry(const Graph& graph, std::vector<TensorId> outputs, const Staging& staging) {
  Graph pruned = graph;
  pruned.outputs = outputs;
  std::vector<bool> varies;
  for (const Node& node : graph.nodes) varies.push_back(staging.varies[node.outputs[0]]);
  remove_needless_nodes(pruned, varies);
  return cut_out(pruned, std::move(pruned.nodes), std::move(outputs));
}

void append_bytes(std::string& key, const void* data, size_t bytes) {
  key.append(static_cast<const char*>(data), bytes);
}

}  // namespace

Executable::Executable(Graph graph, Engine& engine, bool is_whole) : engine_(engine), is_whole_(is_whole) {
  recognize_item_updates(graph);
  may_fail_in_run_ = has_external(engine.backends);
  fold_constants(graph, engine.backends);
  const Staging staging = split_into_stages(graph);
  const Uses uses(graph);

  std::vector<Port*> port_of(graph.tensors.size());
  const auto ports = [&](const std::vector<TensorId>& ids) {
    std::vector<Port*> found;
    for (const TensorId id : ids) {
      if (port_of[id] == nullptr) {
        port_of[id] =
            &ports_.emplace_back(Port{graph[id].type, graph[id].shape, graph[id].constant, staging.varies[id]});
      }
      found.push_back(port_of[id]);
    }
    return found;
  };
  inputs_ = ports(graph.inputs);
  outputs_ = ports(graph.outputs);

  std::vector<TensorId> predictable;
  const std::vector<NodeId>& first_stage = staging.stages.front();
  for (size_t position = 0; position < outputs_.size(); ++position) {
    const TensorId id = graph.outputs[position];
    if (uses.producer[id] == kNoNode || outputs_[position]->output >= 0) {
      copied_outputs_.push_back(position);
      continue;
    }
    outputs_[position]->output = static_cast<int>(position);
    const bool is_late = !std::binary_search(first_stage.begin(), first_stage.end(), uses.producer[id]);
    if (is_late && !staging.varies[id]) predictable.push_back(id);
  }
  if (!predictable.empty()) {
    Excerpt part = ancestry(graph, std::move(predictable), staging);
    predictable_ = std::move(part.graph);
    predictable_inputs_ = ports(part.inputs);
    predictable_outputs_ = ports(part.outputs);
  }

  stages_.reserve(staging.stages.size());
  for (const std::vector<NodeId>& nodes : staging.stages) {
    Excerpt part = move_out(graph, uses, nodes);
    std::vector<bool> decides_shape = inputs_that_decide_shapes(part.graph);
    stages_.push_back({std::move(part.graph), std::move(decides_shape), ports(part.inputs), ports(part.outputs),
                       PlanCache(nodes.size())});
    stages_.back().operands.resize(part.inputs.size() + part.outputs.size());
  }
}

void Executable::select_plan(Stage& stage) {
  key_.clear();
  for (size_t position = 0; position < stage.inputs.size(); ++position) {
    const Port& port = *stage.inputs[position];
    key_ += static_cast<char>(port.shape.size());
    append_bytes(key_, port.shape.begin(), port.shape.size() * sizeof(Index));
    if (stage.decides_shape[position]) append_bytes(key_, port.data, byte_size(port.type, elements(port.shape)));
  }
  stage.plan = stage.plans.find(key_);
  if (stage.plan != nullptr) return;

  std::vector<Tensor> inputs;
  for (size_t position = 0; position < stage.inputs.size(); ++position) {
    const Port& port = *stage.inputs[position];
    Tensor& input = inputs.emplace_back(stage.graph[stage.graph.inputs[position]]);
    input.shape = port.shape;
    if (stage.decides_shape[position]) input.constant = Constant::copying(port.data, port.type, port.shape);
  }
  stage.plan =
      stage.plans.insert(key_, compile(stage.graph, inputs, engine_, stage.broken, is_whole_ && stages_.size() == 1));
  ++plans_built_;
}

void Executable::adopt_shapes(const Stage& stage) {
  for (size_t position = 0; position < stage.outputs.size(); ++position) {
    Port& port = *stage.outputs[position];
    const Dims& shape = stage.plan->output_shape(position);
    if (ready_ && port.output >= 0 && !port.varies && port.shape != shape) {
      fail("output ", port.output, " has the shape ", shape, " where ", port.shape, " was planned");
    }
    port.shape = shape;
  }
}

void Executable::predict_later_shapes() {
  Graph graph = predictable_;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    graph[graph.inputs[position]].shape = predictable_inputs_[position]->shape;
  }
  const std::vector<Dims> shapes = predict_shapes(std::move(graph), engine_.backends);
  for (size_t position = 0; position < shapes.size(); ++position) {
    predictable_outputs_[position]->shape = shapes[position];
  }
}

void Executable::reshape(std::span<const Dims> input_shapes) {
  const auto has_shape = [](const Port* port, const Dims& shape) { return port->shape == shape; };
  if (ready_ && std::equal(inputs_.begin(), inputs_.end(), input_shapes.begin(), has_shape)) return;
  ready_ = false;
  history_ = {};
  calls_after_pauses_ = 0;
  for (size_t position = 0; position < inputs_.size(); ++position) inputs_[position]->shape = input_shapes[position];
  select_plan(stages_.front());
  adopt_shapes(stages_.front());
  if (!predictable_outputs_.empty()) predict_later_shapes();
  ready_ = true;
}

void Executable::run_stage(Stage& stage, Operands& operands, const StepObserver* observer) {
  void** operand = stage.operands.data();
  for (const Port* port : stage.inputs) *operand++ = port->data;
  for (Port* port : stage.outputs) {
    port->data = port->output >= 0 ? or_placeholder(operands.output(port->output, port->shape))
                                   : port->storage.reserve(byte_size(port->type, elements(port->shape)));
    *operand++ = port->data;
  }
  if (may_fail_in_run_) return run_with_fallback(stage, observer);
  stage.plan->run(stage.operands.data(), engine_.arena, engine_.pool, observer);
}

// Steps before the one that fails may have advanced their state, so that is put back before the stage is repeated.
void Executable::run_with_fallback(Stage& stage, const StepObserver* observer) {
  const auto for_each_state = [&](const auto& action) {
    for (size_t position = 0; position < stage.inputs.size(); ++position) {
      const Port& port = *stage.inputs[position];
      if (stage.graph[stage.graph.inputs[position]].is_state) {
        action(static_cast<char*>(port.data), byte_size(port.type, elements(port.shape)));
      }
    }
  };
  saved_state_.clear();
  for_each_state([&](const char* data, Index bytes) { append_bytes(saved_state_, data, bytes); });
  while (true) {
    try {
      return stage.plan->run(stage.operands.data(), engine_.arena, engine_.pool, observer);
    } catch (const RunFailure& failure) {
      size_t offset = 0;
      for_each_state([&](char* data, Index bytes) { offset += saved_state_.copy(data, bytes, offset); });
      replan_without(stage, {failure.backend, text("it failed to run: ", failure.what())});
    }
  }
}

// If no other back end can take over, the old plans stay, and the next run tries them again.
void Executable::replan_without(Stage& stage, BackendRefusal failure) {
  stage.broken.push_back(std::move(failure));
  PlanCache old_plans = std::exchange(stage.plans, PlanCache(stage.graph.nodes.size()));
  Plan* const old_plan = stage.plan;
  try {
    select_plan(stage);
  } catch (...) {
    stage.broken.pop_back();
    stage.plans = std::move(old_plans);
    stage.plan = old_plan;
    throw;
  }
}

void Executable::run(Operands& operands, const StepObserver* observer) {
  require(ready_, "there is no plan for the shapes of the inputs");
  const KernelFloatMode mode;
  std::optional<CodeTrail::Recording> recording;
  if (const Index pauses = engine_.pool.trail().fetch_after_pause(); pauses != pauses_seen_) {
    pauses_seen_ = pauses;
    // The first call is start-up, and runs code that no other does.
    if (++calls_after_pauses_ > 1) stages_.front().plan->fetch_tables();
    if (calls_after_pauses_ == 2) recording.emplace(engine_.pool.trail());
  }
  const ThreadPool::Inference inference(engine_.pool, history_);
  for (size_t position = 0; position < inputs_.size(); ++position) {
    inputs_[position]->data = or_placeholder(operands.input(position));
  }
  run_stage(stages_.front(), operands, observer);
  for (auto stage = stages_.begin() + 1; stage != stages_.end(); ++stage) {
    select_plan(*stage);
    adopt_shapes(*stage);
    run_stage(*stage, operands, observer);
  }
  for (const size_t position : copied_outputs_) {
    const Port& port = *outputs_[position];
    const Index bytes = byte_size(port.type, elements(port.shape));
    void* target = operands.output(position, port.shape);
    if (bytes > 0) std::memcpy(target, port.constant ? port.constant->data() : port.data, bytes);
  }
}

PartitionReport Executable::report() const {
  PartitionReport report;
  report.plans_built = plans_built_;
  for (const Stage& stage : stages_) {
    if (stage.plans.entries().empty()) continue;
    const Compiled& latest = stage.plans.entries().front().compiled;
    const size_t first = report.steps.size();
    for (const PlannedStep& planned : latest.plan->steps()) report.steps.push_back(describe(planned, first));
    report.arena_bytes = std::max(report.arena_bytes, latest.plan->arena_bytes());
    report.fallbacks.insert(report.fallbacks.end(), latest.fallbacks.begin(), latest.fallbacks.end());
    if (&stage == &stages_.front()) continue;

    // A loop spreads a later stage's calls over many plans.
    for (auto older = std::next(stage.plans.entries().begin()); older != stage.plans.entries().end(); ++older) {
      for (const PlannedStep& planned : older->compiled.plan->steps()) {
        if (planned.calls == 0) continue;
        const StepReport counted = describe(planned, first);
        const auto same = std::find_if(report.steps.begin() + static_cast<Index>(first), report.steps.end(),
                                       [&](const StepReport& step) { return step.nodes == counted.nodes; });
        if (same == report.steps.end()) continue;
        same->calls += counted.calls;
        same->seconds += counted.seconds;
      }
    }
  }
  return report;
}

}  // namespace slipstream
