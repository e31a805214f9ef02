#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/excerpt.h"
#include "runtime/plan_cache.h"
#include "runtime/report.h"

namespace slipstream {

// The caller's memory, which is used in place. Each is asked for once per run.
class Operands {
 public:
  virtual void* input(size_t position) = 0;
  virtual void* output(size_t position, const Dims& shape) = 0;

 protected:
  ~Operands() = default;
};

// Runs one graph, for whatever shapes its inputs take.
class Executable {
 public:
  // Nodes are as imported. Unlike a back end's share, the graph may list an input, a constant or one tensor twice
  // among its outputs. The engine must outlive this. Unless `is_whole`, the host runs other nodes around these.
  Executable(Graph graph, Engine& engine, bool is_whole = true);

  // Plans what can be planned without data. After a failure, `run` must wait for a call that succeeds.
  void reshape(std::span<const Dims> input_shapes);

  // Whether the output's shape is known only during a run. If not, `reshape` has found it.
  bool output_varies(size_t position) const { return outputs_[position]->varies; }
  const Dims& output_shape(size_t position) const { return outputs_[position]->shape; }

  // Allocates nothing, unless it meets a new shape that depends on data, or the arena must grow.
  void run(Operands& operands, const StepObserver* observer = nullptr);

  // Describes the plans last used; `nodes` is left to the front end.
  PartitionReport report() const;

 private:
  // A tensor that enters or leaves a stage.
  struct Port {
    DType type;
    Dims shape;
    ConstantPtr constant;
    bool varies;
    int output = -1;  // The output whose memory it is computed in; else it has storage or is an input.
    Arena storage = {};
    void* data = nullptr;
  };

  struct Stage {
    Graph graph;
    std::vector<bool> decides_shape;  // For each input.
    std::vector<Port*> inputs = {}, outputs = {};
    PlanCache plans;
    Plan* plan = nullptr;
    std::vector<void*> operands = {};
    std::vector<BackendRefusal> broken = {};  // The back ends that failed in a run.
  };

  void select_plan(Stage& stage);
  void adopt_shapes(const Stage& stage);
  void predict_later_shapes();
  void run_stage(Stage& stage, Operands& operands, const StepObserver* observer);
  void run_with_fallback(Stage& stage, const StepObserver* observer);
  void replan_without(Stage& stage, BackendRefusal failure);

  Engine& engine_;
  bool is_whole_;
  std::deque<Port> ports_;
  std::vector<Port*> inputs_, outputs_;
  std::vector<size_t> copied_outputs_;
  std::vector<Stage> stages_;
  // The nodes that lead to outputs of later stages whose shapes do not vary.
  Graph predictable_;
  std::vector<Port*> predictable_inputs_, predictable_outputs_;
  std::string key_;
  bool ready_ = false;
  bool may_fail_in_run_ = false;  // An external back end is listed.
  std::string saved_state_;
  Index plans_built_ = 0;
  ThreadPool::History history_;
  Index pauses_seen_ = 0, calls_after_pauses_ = 0;
};

}  // namespace slipstream
