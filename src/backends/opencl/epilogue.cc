#include "backends/opencl/epilogue.h"

#include <algorithm>
#include <bit>
#include <set>

#include "backends/opencl/copy.h"
#include "base/error.h"
#include "graph/quantized.h"

namespace slipstream::opencl {
namespace {

constexpr size_t kMostReadings = FIRST_STAGE - FIRST_OPERAND, kMostStages = REGISTERS - FIRST_STAGE;

// Neighbouring axes of a result along which an operand either varies or is repeated.
struct AxisRun {
  Index extent;
  bool varies;
};

// The innermost first.
std::vector<AxisRun> runs_of(const Dims& shape, const Dims& result_shape) {
  const Dims strides = broadcast_strides(shape, result_shape);
  std::vector<AxisRun> runs;
  for (int axis = result_shape.size() - 1; axis >= 0; --axis) {
    if (result_shape[axis] == 1) continue;
    const bool varies = strides[axis] != 0;
    if (runs.empty() || runs.back().varies != varies) runs.push_back({1, varies});
    runs.back().extent *= result_shape[axis];
  }
  if (runs.empty()) runs.push_back({1, true});
  return runs;
}

template <class Item, class Field>
std::vector<int32_t> each(const std::vector<Item>& items, Field field) {
  std::vector<int32_t> numbers;
  numbers.reserve(items.size());
  for (const Item& item : items) {
    if constexpr (std::is_same_v<decltype(field(item)), float>) {
      numbers.push_back(std::bit_cast<int32_t>(field(item)));
    } else {
      numbers.push_back(to_int32(field(item)));
    }
  }
  return numbers;
}

void describe_stages(Parameters& p, const std::vector<Stage>& stages) {
  const auto shapes = [&](const char* name, auto field) { p.shapes(name, each(stages, field), kMostStages); };
  const auto values = [&](const char* name, auto field) { p.values(name, each(stages, field), kMostStages); };
  p.repetition("EACH_STAGE", std::ssize(stages));
  shapes("STAGE_FUNCTION", [](const Stage& stage) { return stage.function; });
  shapes("STAGE_A", [](const Stage& stage) { return stage.sources[0]; });
  shapes("STAGE_B", [](const Stage& stage) { return stage.sources[1]; });
  shapes("STAGE_C", [](const Stage& stage) { return stage.sources[2]; });
  shapes("STAGE_SCALES", [](const Stage& stage) { return stage.rounds || stage.scale_a != 1 || stage.scale_b != 1; });
  shapes("STAGE_ROUNDS", [](const Stage& stage) { return stage.rounds; });
  shapes("STAGE_CLAMPS", [](const Stage& stage) { return stage.bounds != ops::Clamp{}; });
  values("STAGE_ALPHA", [](const Stage& stage) { return stage.alpha; });
  values("STAGE_SCALE_A", [](const Stage& stage) { return stage.scale_a; });
  values("STAGE_SCALE_B", [](const Stage& stage) { return stage.scale_b; });
  values("STAGE_SCALE", [](const Stage& stage) { return stage.scale; });
  values("STAGE_LOW", [](const Stage& stage) { return stage.bounds.min; });
  values("STAGE_HIGH", [](const Stage& stage) { return stage.bounds.max; });
  values("STAGE_MULTIPLIER_A", [](const Stage& stage) { return stage.multiplier_a.mantissa; });
  values("STAGE_EXPONENT_A", [](const Stage& stage) { return stage.multiplier_a.exponent; });
  values("STAGE_MULTIPLIER_B", [](const Stage& stage) { return stage.multiplier_b.mantissa; });
  values("STAGE_EXPONENT_B", [](const Stage& stage) { return stage.multiplier_b.exponent; });
  values("STAGE_MULTIPLIER", [](const Stage& stage) { return stage.multiplier.mantissa; });
  values("STAGE_EXPONENT", [](const Stage& stage) { return stage.multiplier.exponent; });
}

}  // namespace

int Epilogue::current() const {
  return state_.stages.empty() ? OWN_RESULT : FIRST_STAGE + static_cast<int>(state_.stages.size()) - 1;
}

int Epilogue::add_reading(const Reading& reading) {
  state_.readings.push_back(reading);
  return FIRST_OPERAND + static_cast<int>(state_.readings.size()) - 1;
}

void Epilogue::apply(Function function, float alpha) {
  state_.stages.push_back({function, {current(), current(), current()}, {}, alpha});
}

void Epilogue::combine(Function function, Operand per_channel) {
  state_.stages.push_back({function, {current(), add_reading({per_channel}), current()}});
}

void Epilogue::combine(Function function, TensorId operand, const Dims& result_shape) {
  state_.stages.push_back({function, {current(), read_anyhow(operand, result_shape), current()}});
}

void Epilogue::clamp(const ops::Clamp& bounds) {
  if (bounds == ops::Clamp{}) return;
  if (state_.stages.empty() || state_.stages.back().bounds != ops::Clamp{}) apply(COPY);
  state_.stages.back().bounds = bounds;
}

void Epilogue::convert_to(const Tensor& y, double factor, const ops::Clamp& activation) {
  if (is_quantized(y)) {
    apply(COPY);
    state_.stages.back().rounds = true;
    state_.stages.back().scale = static_cast<float>(factor / scale_of(y));
  } else if (factor != 1) {
    apply(SCALE, static_cast<float>(factor));
  }
  clamp(bounds_of(y, activation));
}

// Nothing if the operand's rows follow no rule that the kernels have.
std::optional<Epilogue::Reading> Epilogue::reading_of(const Dims& shape, const Dims& result_shape) const {
  std::vector<AxisRun> runs = runs_of(shape, result_shape);
  if (runs[0].extent % channels_ != 0) return std::nullopt;
  runs[0].extent /= channels_;
  Reading reading{.has_channels = runs[0].varies};
  if (runs.size() == 1) {
    reading.rows = runs[0].varies ? OWN_ROW : SAME_ROW;
    return reading;
  }
  Index inner = 1;
  for (const AxisRun& run : runs) {
    if (run.varies && run.extent > 1) {
      if (reading.rows != SAME_ROW) return std::nullopt;
      reading.rows = MAPPED_ROW;
      reading.repeats = inner;
      reading.extent = run.extent;
    }
    inner *= run.extent;
  }
  return reading;
}

int Epilogue::read_anyhow(TensorId id, const Dims& result_shape) {
  const Tensor& tensor = builder_.graph[id];
  const std::optional<Reading> direct = reading_of(tensor.shape, result_shape);
  Reading reading = direct.value_or(Reading{.rows = OWN_ROW});
  reading.operand = builder_.read(id);
  reading.zero = zero_of(tensor);
  if (!direct) {
    reading.operand = rearranged(builder_, reading.operand,
                                 strided_axes(result_shape, broadcast_strides(tensor.shape, result_shape)));
  }
  return add_reading(reading);
}

Index Epilogue::channels_for(const Graph& graph, const Node& node) {
  const Dims& shape = graph.output(node).shape;
  // The last axis suits most nodes that may follow.
  Index channels = !shape.empty() && shape.back() % 4 == 0 ? shape.back() : elements(shape);
  for (const TensorId id : node.inputs) channels = std::min(channels, runs_of(graph[id].shape, shape)[0].extent);
  return channels;
}

void Epilogue::start_with(const Node& node) {
  const std::optional<Stage> found = stage_of(builder_.graph, node, builder_.target.rounding);
  if (!found) fail("it has no kernel for an elementwise node on ", builder_.graph.input(node).type);
  Stage stage = *found;
  std::vector<int> registers;
  registers.reserve(node.inputs.size());
  for (const TensorId id : node.inputs) registers.push_back(read_anyhow(id, builder_.graph.output(node).shape));
  for (int& source : stage.sources) source = registers[source];
  state_.stages.push_back(stage);
  builder_.name(stage.name);
}

// After a failure the state is of no use.
bool Epilogue::absorb(const Node& node, Index count) {
  const Graph& graph = builder_.graph;
  const Tensor& y = graph.output(node);
  if (y.count() != count) return false;
  if (node.is<ops::Reshape>()) {
    const int source = state_.registers.at(node.inputs[0]);
    state_.registers[node.outputs[0]] = source;
    return source == current() && zero_of(y) == zero_of(graph.input(node));
  }
  std::optional<Stage> stage = stage_of(graph, node, builder_.target.rounding);
  if (!stage || state_.stages.size() == kMostStages) return false;
  std::vector<int> registers;
  for (const TensorId id : node.inputs) {
    if (const auto own = state_.registers.find(id); own != state_.registers.end()) {
      registers.push_back(own->second);
      continue;
    }
    std::optional<Reading> reading = reading_of(graph[id].shape, y.shape);
    if (!reading || !builder_.is_ready(id) || state_.readings.size() == kMostReadings) return false;
    reading->operand = builder_.read(id);
    reading->zero = zero_of(graph[id]);
    registers.push_back(add_reading(*reading));
  }
  for (int& source : stage->sources) source = registers[source];
  state_.stages.push_back(*stage);
  state_.registers[node.outputs[0]] = current();
  return true;
}

bool Epilogue::store_in_concat(TensorId id) {
  const Graph& graph = builder_.graph;
  const NodeId reader = builder_.uses.only_reader(id);
  const auto* concat = reader == kNoNode ? nullptr : graph.nodes[reader].as<ops::Concat>();
  if (concat == nullptr) return false;
  const Node& node = graph.nodes[reader];
  const Tensor& joined = graph.output(node);
  const Index rows = elements(joined.shape, 0, concat->axis);
  const bool has_even_rows = rows == 1 || graph[id].count() == rows * channels_;
  if (!has_even_rows || std::count(node.inputs.begin(), node.inputs.end(), id) > 1) return false;
  for (auto part = node.inputs.begin(); *part != id; ++part) y_first_ += graph[*part].count() / rows;
  if (rows > 1) y_step_ = joined.count() / rows;
  y_ = builder_.reserve(node.outputs[0]);
  return true;
}

// Only one tensor is stored, so the group may end only where nothing outside it reads any of the others.
void Epilogue::produce(TensorId id) {
  const Graph& graph = builder_.graph;
  const Uses& uses = builder_.uses;
  const size_t own_stages = state_.stages.size();
  state_.registers[id] = current();
  State best = state_;
  std::vector<NodeId> absorbed;
  size_t best_count = 0;
  std::set<NodeId> waiting;
  for (TensorId last = id; !uses.is_output[last] && absorbed.size() < 4 * kMostStages;) {
    waiting.insert(uses.readers[last].begin(), uses.readers[last].end());
    if (waiting.empty()) break;
    const NodeId next = waiting.extract(waiting.begin()).value();
    if (!absorb(graph.nodes[next], graph[id].count())) break;
    absorbed.push_back(next);
    last = graph.nodes[next].outputs[0];
    if (!waiting.empty()) continue;
    best = state_;
    best_count = absorbed.size();
  }
  state_ = std::move(best);
  for (size_t i = 0; i < best_count; ++i) builder_.take(absorbed[i]);
  for (size_t i = own_stages; i < state_.stages.size(); ++i) builder_.name(state_.stages[i].name);
  const TensorId stored = best_count > 0 ? graph.nodes[absorbed[best_count - 1]].outputs[0] : id;
  if (!store_in_concat(stored)) y_ = builder_.write(stored);
  y_zero_ = zero_of(graph[stored]);
}

void Epilogue::attach(Launch& launch) const {
  Parameters& p = launch.parameters;
  p.value("CHANNELS", channels_);
  p.shape("ALIGNED", is_aligned_);
  p.shape("Y_TYPE", y_.storage);
  p.shape("Y_ALIGNED", is_aligned_ && y_first_ % 4 == 0 && y_step_ % 4 == 0);
  p.value("Y_FIRST", y_first_);
  p.value("Y_STEP", y_step_);
  p.real("Y_ZERO", static_cast<float>(y_zero_));
  describe_stages(p, state_.stages);

  const std::vector<Reading>& readings = state_.readings;
  const auto shapes = [&](const char* name, auto field) { p.shapes(name, each(readings, field), kMostReadings); };
  const auto values = [&](const char* name, auto field) { p.values(name, each(readings, field), kMostReadings); };
  p.shape("OPERAND_COUNT", std::ssize(readings));
  shapes("OPERAND_TYPE", [](const Reading& reading) { return reading.operand.storage; });
  shapes("OPERAND_HAS_CHANNELS", [](const Reading& reading) { return reading.has_channels; });
  shapes("OPERAND_ROWS", [](const Reading& reading) { return reading.rows; });
  values("OPERAND_REPEATS", [](const Reading& reading) { return reading.repeats; });
  values("OPERAND_EXTENT", [](const Reading& reading) { return reading.extent; });
  values("OPERAND_ZERO", [](const Reading& reading) { return reading.zero; });

  launch.buffers.insert(launch.buffers.begin(), y_.value);
  for (size_t i = 0; i < kMostReadings; ++i)
    launch.buffers.push_back(i < readings.size() ? readings[i].operand.value : kNoValue);
}

}  // namespace slipstream::opencl
