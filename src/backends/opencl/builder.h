// Collects the launches of one share, and knows which buffer holds each tensor.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/opencl/numbers.h"
#include "graph/rounding.h"
#include "runtime/options.h"
#include "runtime/weight_cache.h"

namespace slipstream::opencl {

// What decides which kernels are chosen.
struct Target {
  const Device& device;
  GpuKernels kernels;  // Never `automatic`.
  bool halves;
  Rounding rounding = Rounding::float32;

  // With fewer work items than this, a part of the device idles.
  Index busy_items() const;
};

// A tensor, or an array between two launches, on the device.
struct Operand {
  ValueId value = kNoValue;
  Storage storage = F32;
};

class Builder {
 public:
  Builder(const Graph& graph, const Target& target, WeightCache& weights);

  // Whether the tensor is constant, or computed by the launches so far.
  bool is_ready(TensorId id) const { return graph[id].constant || operands_[id].value != kNoValue; }
  Operand read(TensorId id);  // Uploads a constant, once for the interpreter.
  Operand write(TensorId id);
  Operand reserve(TensorId id);      // What `write` will give, for launches that fill a part of it earlier.
  Operand write_bytes(TensorId id);  // For a type that only the host reads.
  void alias(TensorId view, TensorId base);
  Operand temporary(Storage storage, Index count);
  bool is_constant(Operand operand) const { return schedule_.values[operand.value].constant != nullptr; }

  ValueId adopt(Memory memory, Index bytes);
  template <class T>
  ValueId upload(const std::vector<T>& table) {
    const Index bytes = std::ssize(table) * Index{sizeof(T)};
    return adopt(target.device.upload(table.data(), bytes), bytes);
  }

  // The node belongs to the task in hand, and is not lowered again.
  void take(NodeId id);
  bool is_taken(NodeId id) const { return is_taken_[id]; }
  void name(std::string_view part);
  void count_macs(Index macs, Arithmetic arithmetic);

  Launch launch(std::string_view kernel) const { return {kernel, Parameters(target.kernels != GpuKernels::generic)}; }
  void add(Launch launch);
  // A task without launches passes its nodes to the next.
  void end_task();

  Schedule finish(const std::vector<Operand>& outputs) &&;

  const Graph& graph;
  const Uses uses;
  const Target& target;
  WeightCache& weights;

 private:
  Schedule schedule_;
  Task task_;
  std::vector<Operand> operands_, reserved_;
  std::vector<bool> is_taken_;
};

}  // namespace slipstream::opencl
