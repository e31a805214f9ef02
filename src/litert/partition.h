#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "litert/delegate.h"
#include "litert/partition_graph.h"
#include "runtime/executable.h"
#include "runtime/node_error.h"

namespace slipstream::litert {

// Nodes that the host runs as one: an Executable, tied to the host's tensors and to the interpreter's variables.
class Partition final : private Operands {
 public:
  Partition(std::shared_ptr<Delegate> delegate, std::shared_ptr<Session> session, SubgraphRecord& record,
            PartitionGraph source);
  ~Partition();  // NOLINT(bugprone-exception-escape): see `abandon_if_orphaned`.
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;

  // These throw an Error that names the node.
  void prepare(Host& host);
  void invoke(Host& host);

  PartitionReport report() const;

  // True if a fork took away a thread that was using the interpreter. The partition must then not be destroyed.
  bool abandon_if_orphaned();

 private:
  void* input(size_t position) override;
  void* output(size_t position, const Dims& shape) override;

  void read_input_shapes(Host& host, bool running);
  bool varies(size_t output) const;
  void mark_dynamic_outputs(Host& host);
  void recover_from_failure(Host& host);
  void observe(const PlannedStep& planned, const Frame& frame, Clock::time_point start, Clock::time_point end);
  void write_dot_file();
  void write_last_words() const;
  std::string title() const;
  std::string name_of(const std::vector<int>& origins) const;
  std::string explain(const Error& error) const;

  const std::shared_ptr<Delegate> delegate_;
  const std::shared_ptr<Session> session_;
  SubgraphRecord& record_;
  const std::vector<int> nodes_;
  const std::vector<Terminal> inputs_, outputs_;
  std::optional<Executable> executable_;

  std::vector<Dims> input_shapes_;
  std::vector<Index> variable_bytes_;  // For each input that is one.
  std::vector<bool> is_dynamic_;       // For each output: it gets its memory during the run.
  std::vector<Variable*> assigned_;
  bool shapes_come_late_ = false;  // It reads a variable whose shape the model does not give.
  std::string postponed_error_;
  bool has_failed_ = false;  // In its last run, or with that error.
  Host* host_ = nullptr;     // During a run.

  StepObserver observer_;
  bool always_observed_;
  bool wants_dot_file_;
};

}  // namespace slipstream::litert
