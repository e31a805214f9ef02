#include "backends/opencl/builder.h"

#include <utility>

#include "base/error.h"

namespace slipstream::opencl {
namespace {

Index checked_count(Index count) {
  require(count <= kMostElements, "an array of ", count, " elements is too large for its kernels");
  return count;
}

}  // namespace

// A desktop GPU's compute unit hides latency with about twice the items of a mobile one's.
Index Target::busy_items() const {
  return device.facts.compute_units * (kernels == GpuKernels::desktop ? 512 : kernels == GpuKernels::mobile ? 256 : 64);
}

Builder::Builder(const Graph& graph, const Target& target, WeightCache& weights)
    : graph(graph),
      uses(graph),
      target(target),
      weights(weights),
      operands_(graph.tensors.size()),
      reserved_(graph.tensors.size()),
      is_taken_(graph.nodes.size()) {
  for (const TensorId id : graph.inputs) {
    operands_[id] = temporary(storage_of(graph[id].type), graph[id].count());
    schedule_.inputs.push_back(operands_[id].value);
  }
}

Operand Builder::read(TensorId id) {
  const Tensor& tensor = graph[id];
  if (operands_[id].value != kNoValue) return operands_[id];
  require(tensor.constant != nullptr, "tensor ", id, " is read before it is written");
  const Storage storage = storage_of(tensor.type);
  const Index bytes = checked_count(tensor.count()) * width_of(storage);
  const auto memory = weights.get<Memory>(tensor.constant, text("opencl ", tensor.type), [&] {
    Buffer spare;
    return target.device.upload(elements_as(tensor, storage, spare), bytes);
  });
  return operands_[id] = {adopt(*memory, bytes), storage};
}

Operand Builder::write(TensorId id) { return operands_[id] = reserve(id); }

Operand Builder::reserve(TensorId id) {
  if (reserved_[id].value != kNoValue) return reserved_[id];
  const Storage storage = storage_of(graph[id].type);
  return reserved_[id] =
             temporary(storage == F32 && target.halves && !uses.is_output[id] ? F16 : storage, graph[id].count());
}

Operand Builder::write_bytes(TensorId id) { return operands_[id] = temporary(U8, graph[id].bytes()); }

void Builder::alias(TensorId view, TensorId base) { operands_[view] = read(base); }

Operand Builder::temporary(Storage storage, Index count) {
  return {adopt(nullptr, checked_count(count) * width_of(storage)), storage};
}

ValueId Builder::adopt(Memory memory, Index bytes) {
  schedule_.values.push_back({bytes, std::move(memory)});
  return static_cast<ValueId>(schedule_.values.size() - 1);
}

void Builder::take(NodeId id) {
  is_taken_[id] = true;
  const std::vector<int>& origins = graph.nodes[id].origins;
  task_.step.origins.insert(task_.step.origins.end(), origins.begin(), origins.end());
}

void Builder::name(std::string_view part) {
  if (!part.empty()) task_.step.kernel += text(task_.step.kernel.empty() ? "" : " + ", part);
}

void Builder::count_macs(Index macs, Arithmetic arithmetic) {
  task_.step.macs += macs;
  task_.step.arithmetic = arithmetic;
}

void Builder::add(Launch launch) {
  for (const ValueId id : launch.buffers) task_.step.weight_bytes += id == kNoValue ? 0 : schedule_.values[id].bytes;
  task_.launches.push_back(std::move(launch));
}

void Builder::end_task() {
  if (!task_.launches.empty()) schedule_.tasks.push_back(std::exchange(task_, {}));
  task_.step.kernel.clear();
}

Schedule Builder::finish(const std::vector<Operand>& outputs) && {
  end_task();
  for (const Operand& output : outputs) schedule_.outputs.push_back(output.value);
  schedule_.trailing_origins = std::move(task_.step.origins);
  return std::move(schedule_);
}

}  // namespace slipstream::opencl
