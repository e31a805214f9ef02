// Steps for one set of shapes, with a place for every tensor.
#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/arena.h"
#include "runtime/step.h"

namespace slipstream {

// One back end's program, and what its inputs and outputs are called in the graph that it was cut from.
struct Share {
  std::string_view backend;
  Program program;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

struct PlannedStep {
  struct Result {
    DType type;
    Dims shape;
  };

  Step step;
  std::string_view backend;
  std::vector<Result> results = {};
  std::vector<int> sources = {};  // The earlier steps whose results it reads.
  Index bytes = 0;                // Read and written by one call. This and the step's `macs` cover all its turns.
  Index calls = 0;                // These two count only observed runs.
  double seconds = 0;
};

using Clock = std::chrono::steady_clock;
using StepObserver = std::function<void(const PlannedStep&, const Frame&, Clock::time_point start, Clock::time_point)>;

// It holds offsets, not memory.
class Plan {
 public:
  // The shares compute the outputs of `graph`, except those that are constant. With several `turns`, the graph is that
  // of one part of the batch, and the operands hold all parts.
  Plan(const Graph& graph, std::vector<Share> shares, int threads, Index turns = 1);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // `operands` are the addresses of the graph's inputs and then its outputs. Throws a NodeError.
  void run(void* const* operands, Arena& arena, ThreadPool& pool, const StepObserver* observer = nullptr);

  // Asks for the small things that a run reads, which a pause has probably let out of the caches.
  void fetch_tables() const { fetch_scattered(tables_); }

  const Dims& output_shape(size_t position) const { return output_shapes_[position]; }
  const std::vector<PlannedStep>& steps() const { return steps_; }
  Index arena_bytes() const { return arena_bytes_; }
  Index constant_bytes() const { return constant_bytes_; }  // Of the outputs that were found while planning.

 private:
  class Linker;

  // Says that an entry of `addresses_` lies at an offset from an operand or from the arena.
  struct Binding {
    size_t address;
    size_t base;
    Index offset;
    Index turn_step = 0;
  };
  struct ConstantOutput {
    size_t operand;
    const void* data;
    Index bytes;
  };

  void gather_tables();
  void move_to(std::byte* arena, ThreadPool& pool);
  void run_turn(Index turn, void* const* operands, const StepObserver* observer);
  void run_observed(size_t index, bool counts, const StepObserver& observer);

  std::vector<PlannedStep> steps_;
  std::vector<Frame> frames_;
  std::vector<void*> addresses_;  // For each step: its inputs, its outputs, its shared and its thread scratch.
  std::vector<Binding> operand_bindings_;
  std::vector<Binding> arena_bindings_;
  std::vector<ConstantOutput> constant_outputs_;
  std::vector<ConstantPtr> constants_;
  std::vector<ByteSpan> tables_;
  std::vector<Dims> output_shapes_;
  Index turns_;
  Index arena_bytes_ = 0;
  Index thread_scratch_stride_ = 0;
  Index constant_bytes_ = 0;
  std::byte* arena_ = nullptr;  // Where the arena was at the last run.
};

}  // namespace slipstream
