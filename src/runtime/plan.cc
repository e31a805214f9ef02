#include "runtime/plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/limits.h"
#include "runtime/centred_layout.h"
#include "runtime/external_backend.h"
#include "runtime/node_error.h"

namespace slipstream {

// Finds where each tensor of each share lives, and for how long.
class Plan::Linker {
 public:
  Linker(Plan& plan, const Graph& graph, int threads) : plan_(plan), threads_(threads), outer_(graph.tensors.size()) {
    size_t operand = 0;
    for (const TensorId id : graph.inputs) {
      outer_[id] = {Place::operand, operand++};
      operand_bytes_.push_back(graph[id].bytes());
    }
    for (const TensorId id : graph.outputs) {
      const Tensor& output = graph[id];
      Dims& shape = plan.output_shapes_.emplace_back(output.shape);
      if (plan.turns_ > 1 && !output.constant) shape[0] *= plan.turns_;
      operand_bytes_.push_back(output.bytes());
      if (output.constant && output.bytes() > 0) {
        plan.constant_outputs_.push_back({operand, output.constant->data(), output.bytes()});
        plan.constants_.push_back(output.constant);
      }
      outer_[id] = {Place::operand, operand++};
    }
    operand_writers_.resize(operand);
  }

  void add(Share& share) {
    const Graph& graph = share.program.graph;
    inner_.assign(graph.tensors.size(), {});
    alias_of_.assign(graph.tensors.size(), nullptr);
    for (const Alias& alias : share.program.aliases) alias_of_[alias.view] = &alias;
    for (size_t i = 0; i < share.inputs.size(); ++i) inner_[graph.inputs[i]] = outer_[share.inputs[i]];
    for (size_t i = 0; i < share.outputs.size(); ++i) {
      Place& place = outer_[share.outputs[i]];
      if (place.kind == Place::unknown) place = new_block(graph[graph.outputs[i]].bytes());
      inner_[graph.outputs[i]] = place;
    }
    for (Step& step : share.program.steps) add(graph, std::move(step), share.backend);
  }

  void finish() {
    for (Block& block : blocks_) {
      if (block.first_step < 0) block = {0, 0, 0};
    }
    if (thread_areas_.kind == Place::block)
      blocks_[thread_areas_.index] = {blocks_[thread_areas_.index].bytes, 0, now() - 1};
    Layout layout = lay_out(blocks_);
    if (layout.bytes > kMaxArenaBytes) fail_for_size(layout.bytes);
    if (threads_ > 1) {
      layout = lay_out_centred(blocks_, std::min(layout.bytes + layout.bytes / 2, kMaxArenaBytes)).value_or(layout);
    }
    plan_.arena_bytes_ = layout.bytes;
    for (Binding& binding : plan_.arena_bindings_) binding.offset += layout.offsets[binding.base];
  }

 private:
  struct Place {
    enum Kind { unknown, operand, block, constant };
    Kind kind = unknown;
    size_t index = 0;
    Index offset = 0;
  };
  struct Write {
    int step;
    Index begin, end;
  };

  int now() const { return static_cast<int>(plan_.steps_.size()); }

  // Blames the step that first uses the largest block.
  [[noreturn]] void fail_for_size(Index bytes) const {
    const Block& largest = *std::max_element(blocks_.begin(), blocks_.end(),
                                             [](const Block& a, const Block& b) { return a.bytes < b.bytes; });
    const Error error(text("the plan needs an arena of ", bytes, " bytes, past the limit of ", kMaxArenaBytes));
    throw NodeError(error, plan_.steps_[largest.first_step].step.origins);
  }

  Place new_block(Index bytes) {
    blocks_.push_back({bytes, -1, -1});
    block_writers_.emplace_back();
    return {Place::block, blocks_.size() - 1};
  }

  Place locate(const Graph& graph, TensorId id) {
    Index offset = 0;
    for (; alias_of_[id] != nullptr; id = alias_of_[id]->base) offset += alias_of_[id]->offset;
    Place& base = inner_[id];
    if (graph[id].constant && base.kind != Place::constant) {
      base = {Place::constant, plan_.constants_.size()};
      plan_.constants_.push_back(graph[id].constant);
    } else if (base.kind == Place::unknown) {
      base = new_block(graph[id].bytes());
    }
    return {base.kind, base.index, offset};
  }

  // Appends the next address.
  void bind(const Place& place) {
    const Binding binding{plan_.addresses_.size(), place.index, place.offset};
    plan_.addresses_.push_back(nullptr);
    if (place.kind == Place::operand) {
      plan_.operand_bindings_.emplace_back(binding).turn_step = operand_bytes_[place.index];
    } else if (place.kind == Place::block) {
      plan_.arena_bindings_.push_back(binding);
      Block& block = blocks_[place.index];
      if (block.first_step < 0) block.first_step = now();
      block.last_step = now();
    } else if (place.kind == Place::constant) {
      const auto* data = plan_.constants_[place.index]->as<std::byte>();
      plan_.addresses_.back() = const_cast<std::byte*>(data) + place.offset;
    }
  }

  // Memory that another core used last is slow to write, so several threads each keep one area through all steps.
  Place thread_scratch(Index bytes) {
    if (bytes == 0) return {};
    if (threads_ == 1) return new_block(bytes);
    if (thread_areas_.kind == Place::unknown) thread_areas_ = new_block(0);
    plan_.thread_scratch_stride_ = std::max(plan_.thread_scratch_stride_, round_up(bytes, 2 * kCacheLine));
    blocks_[thread_areas_.index].bytes = checked_multiply(plan_.thread_scratch_stride_, threads_);
    return thread_areas_;
  }

  std::vector<Write>& writers(const Place& place) {
    return (place.kind == Place::operand ? operand_writers_ : block_writers_)[place.index];
  }

  void note_sources(PlannedStep& reader, const Place& place, Index bytes) {
    if (place.kind == Place::constant) return;
    for (const Write& write : writers(place)) {
      const bool overlaps = write.begin < place.offset + bytes && place.offset < write.end;
      if (overlaps) reader.sources.push_back(write.step);
    }
  }

  void add(const Graph& graph, Step step, std::string_view backend) {
    PlannedStep planned{{}, backend};
    planned.bytes = step.weight_bytes;
    for (const TensorId id : step.inputs) {
      const Place place = id == kNoTensor ? Place{} : locate(graph, id);
      bind(place);
      if (id == kNoTensor) continue;
      note_sources(planned, place, graph[id].bytes());
      planned.bytes += graph[id].bytes();
    }
    for (const TensorId id : step.outputs) {
      const Place place = locate(graph, id);
      require(place.kind != Place::constant, backend, " would write to a constant in ", step.kernel);
      bind(place);
      writers(place).push_back({now(), place.offset, place.offset + graph[id].bytes()});
      planned.results.push_back({graph[id].type, graph[id].shape});
      planned.bytes += graph[id].bytes();
    }
    bind(step.shared_scratch_bytes > 0 ? new_block(step.shared_scratch_bytes) : Place{});
    bind(thread_scratch(step.thread_scratch_bytes));
    planned.bytes *= plan_.turns_;
    step.macs *= plan_.turns_;
    planned.step = std::move(step);
    plan_.steps_.push_back(std::move(planned));
  }

  Plan& plan_;
  int threads_;
  Place thread_areas_;
  std::vector<Place> outer_;  // By the whole graph's tensors.
  std::vector<Place> inner_;  // By the current share's.
  std::vector<const Alias*> alias_of_;
  std::vector<Index> operand_bytes_;
  std::vector<Block> blocks_;
  std::vector<std::vector<Write>> block_writers_, operand_writers_;
};

Plan::Plan(const Graph& graph, std::vector<Share> shares, int threads, Index turns) : turns_(turns) {
  Linker linker(*this, graph, threads);
  size_t steps = 0;
  for (const Share& share : shares) steps += share.program.steps.size();
  steps_.reserve(steps);
  for (Share& share : shares) linker.add(share);
  linker.finish();
  frames_.resize(steps);
  for (const ConstantOutput& output : constant_outputs_) constant_bytes_ += output.bytes;
  gather_tables();
}

// The processor foresees the rest of a long table, and those of a long plan would not stay in the cache until needed.
void Plan::gather_tables() {
  constexpr size_t kMostBytesOfEach = 1 << 10, kMostBytes = 256 << 10;
  size_t total = 0;
  const auto add = [&](ByteSpan table) {
    if (table.empty() || total >= kMostBytes) return;
    tables_.push_back(table.first(std::min(table.size(), kMostBytesOfEach)));
    total += tables_.back().size() + kCacheLine;
  };
  add(std::as_bytes(std::span(addresses_)));
  add(std::as_bytes(std::span(frames_)));
  for (PlannedStep& planned : steps_) {
    add(std::as_bytes(std::span(&planned.step.run, 1)));
    for (const ByteSpan table : std::exchange(planned.step.tables, {})) add(table);
  }
  tables_.shrink_to_fit();
}

void Plan::move_to(std::byte* arena, ThreadPool& pool) {
  for (const Binding& binding : arena_bindings_) addresses_[binding.address] = arena + binding.offset;
  void* const* inputs = addresses_.data();
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index].step;
    void* const* outputs = inputs + step.inputs.size();
    void* const* scratch = outputs + step.outputs.size();
    frames_[index] = {inputs,
                      outputs,
                      static_cast<std::byte*>(scratch[0]),
                      static_cast<std::byte*>(scratch[1]),
                      thread_scratch_stride_,
                      &pool};
    inputs = scratch + 2;
  }
  arena_ = arena;
}

void Plan::run_observed(size_t index, bool counts, const StepObserver& observer) {
  PlannedStep& planned = steps_[index];
  const Clock::time_point start = Clock::now();
  Clock::time_point end;
  if (const auto* timed = planned.step.run.target<DeviceTimedRun>()) {
    end = start + std::chrono::round<Clock::duration>(std::chrono::duration<double>(timed->run(frames_[index])));
  } else {
    planned.step.run(frames_[index]);
    end = Clock::now();
  }
  planned.calls += counts ? 1 : 0;
  planned.seconds += std::chrono::duration<double>(end - start).count();
  observer(planned, frames_[index], start, end);
}

inline void Plan::run_turn(Index turn, void* const* operands, const StepObserver* observer) {
  for (const Binding& binding : operand_bindings_) {
    addresses_[binding.address] =
        static_cast<std::byte*>(operands[binding.base]) + binding.offset + turn * binding.turn_step;
  }
  size_t index = 0;
  try {
    for (const size_t count = frames_.size(); index < count; ++index) {
      if (observer != nullptr) [[unlikely]] {
        run_observed(index, turn == 0, *observer);
      } else {
        steps_[index].step.run(frames_[index]);
      }
    }
  } catch (const Error& error) {
    throw NodeError(error, steps_[index].step.origins);
  }
}

void Plan::run(void* const* operands, Arena& arena, ThreadPool& pool, const StepObserver* observer) {
  if (std::byte* memory = arena.reserve(arena_bytes_); memory != arena_) move_to(memory, pool);
  for (const ConstantOutput& output : constant_outputs_) {
    std::memcpy(operands[output.operand], output.data, output.bytes);
  }
  for (Index turn = 0; turn < turns_; ++turn) run_turn(turn, operands, observer);
}

}  // namespace slipstream
