#include "backends/opencl/pipeline.h"

#include <cstring>
#include <utility>

#include "runtime/external_backend.h"

namespace slipstream::opencl {
namespace {

// Some drivers start nothing until the queue is flushed.
constexpr size_t kTasksPerFlush = 8;

std::vector<Memory> place_values(const Schedule& schedule, Workspace& workspace) {
  std::vector<Block> lives;
  lives.reserve(schedule.values.size());
  for (const Value& value : schedule.values) lives.push_back({value.bytes, -1, -1});
  int now = 0;
  for (const Task& task : schedule.tasks) {
    for (const Launch& launch : task.launches) {
      for (const ValueId id : launch.buffers) {
        if (id == kNoValue) continue;
        if (lives[id].first_step < 0) lives[id].first_step = now;
        lives[id].last_step = now;
      }
      ++now;
    }
  }
  std::vector<bool> is_port(lives.size());
  for (const std::vector<ValueId>* ports : {&schedule.inputs, &schedule.outputs}) {
    for (const ValueId id : *ports) {
      is_port[id] = true;
      lives[id] = {lives[id].bytes, 0, now};
    }
  }

  std::vector<Memory> memory;
  memory.reserve(lives.size());
  for (const Value& value : schedule.values) memory.push_back(value.constant);
  for (const bool ports : {false, true}) {
    std::vector<size_t> ids;
    std::vector<Block> blocks;
    for (size_t id = 0; id < lives.size(); ++id) {
      if (memory[id] || is_port[id] != ports || lives[id].first_step < 0) continue;
      ids.push_back(id);
      blocks.push_back(lives[id]);
    }
    std::vector<Memory> provided = (ports ? workspace.ports : workspace.inner).provide(blocks);
    for (size_t i = 0; i < ids.size(); ++i) memory[ids[i]] = std::move(provided[i]);
  }
  return memory;
}

// What the steps of one share need while they run.
class Pipeline {
 public:
  Pipeline(const Schedule& schedule, Workspace& workspace, Binder& binder, Timing timing)
      : device_(workspace.device),
        queue_(workspace.queue),
        timing_(timing),
        memory_(place_values(schedule, workspace)) {
    for (const ValueId id : schedule.inputs)
      inputs_.push_back({memory_[id].get(), static_cast<size_t>(schedule.values[id].bytes)});
    for (const ValueId id : schedule.outputs)
      outputs_.push_back({memory_[id].get(), static_cast<size_t>(schedule.values[id].bytes)});
    size_t launches = 0;
    for (const Task& task : schedule.tasks) {
      launches += task.launches.size();
      std::vector<BoundLaunch>& bound = tasks_.emplace_back();
      for (const Launch& launch : task.launches) bound.push_back(binder.bind(launch, schedule.values, memory_));
    }
    events_.reserve(launches);
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { drain(); }

  void upload(const Frame& frame) {
    release_events();  // Of a run that was given up between two steps.
    for (size_t position = 0; position < inputs_.size(); ++position) {
      const Port& port = inputs_[position];
      if (port.bytes == 0) continue;
      if (device_.facts.shares_memory) {
        with_mapping(port, cl::kMapOverwrite,
                     [&](void* mapped) { std::memcpy(mapped, frame.in(position), port.bytes); });
      } else {
        check(device_.api.clEnqueueWriteBuffer(queue_.get(), port.memory, 1, 0, port.bytes, frame.in(position), 0,
                                               nullptr, nullptr),
              "upload an input");
      }
    }
  }

  // Returns the seconds that the device counted, if it was asked to.
  double run(size_t task) {
    double seconds = 0;
    for (const BoundLaunch& launch : tasks_[task]) {
      if (timing_ == Timing::device) {
        seconds += launch.run_timed(device_, queue_.get());
      } else {
        events_.push_back(launch.enqueue(device_, queue_.get()));
      }
    }
    if (timing_ == Timing::host) check(device_.api.clFinish(queue_.get()), "run a kernel");
    if (timing_ == Timing::none && task % kTasksPerFlush == 0) check(device_.api.clFlush(queue_.get()), "run a kernel");
    return seconds;
  }

  // The queue is in order, so the first transfer waits for all kernels.
  void download(const Frame& frame) {
    for (size_t position = 0; position < outputs_.size(); ++position) {
      const Port& port = outputs_[position];
      if (port.bytes == 0) continue;
      if (device_.facts.shares_memory) {
        with_mapping(port, cl::kMapRead, [&](void* mapped) { std::memcpy(frame.out(position), mapped, port.bytes); });
      } else {
        check(device_.api.clEnqueueReadBuffer(queue_.get(), port.memory, 1, 0, port.bytes, frame.out(position), 0,
                                              nullptr, nullptr),
              "download an output");
      }
    }
    // Leaves the driver idle between calls, as a fork or an exit should find it.
    check(device_.api.clFinish(queue_.get()), "finish its work");
    // If a kernel was stopped, as by a watchdog, only its event need say so: the calls above may bring stale results.
    if (!events_.empty()) check(device_.api.clWaitForEvents(events_.size(), events_.data()), "run a kernel");
    release_events();
  }

  void drain() {
    if (driver_is_lost() != nullptr) return;
    device_.api.clFinish(queue_.get());
    release_events();
  }

 private:
  struct Port {
    cl::Memory memory;
    size_t bytes;
  };

  void release_events() {
    for (cl::Event event : events_) device_.api.clReleaseEvent(event);
    events_.clear();
  }

  template <class Action>
  void with_mapping(const Port& port, cl::Flags flags, Action action) {
    cl::Status status = cl::kSuccess;
    void* mapped = device_.api.clEnqueueMapBuffer(queue_.get(), port.memory, 1, flags, 0, port.bytes, 0, nullptr,
                                                  nullptr, &status);
    check(status == cl::kSuccess && mapped == nullptr ? cl::kOutOfHostMemory : status, "map a buffer");
    action(mapped);
    check(device_.api.clEnqueueUnmapMemObject(queue_.get(), port.memory, mapped, 0, nullptr, nullptr),
          "unmap a buffer");
  }

  const Device& device_;
  Owned<cl::Queue> queue_;
  Timing timing_;
  std::vector<Memory> memory_;
  std::vector<Port> inputs_, outputs_;
  std::vector<std::vector<BoundLaunch>> tasks_;
  std::vector<cl::Event> events_;  // Of the kernels that this run has queued.
};

template <class Action>
auto guarded(std::shared_ptr<Pipeline> pipeline, Action action) {
  return [pipeline = std::move(pipeline), action](const Frame& frame) {
    try {
      require_driver();
      return action(*pipeline, frame);
    } catch (const Error& error) {
      pipeline->drain();
      throw RunFailure(std::string(kBackendName), error.what());
    }
  };
}

}  // namespace

std::vector<Step> make_steps(const Graph& graph, Schedule schedule, Workspace& workspace, Binder& binder,
                             Timing timing) {
  const auto pipeline = std::make_shared<Pipeline>(schedule, workspace, binder, timing);
  std::vector<Step> steps;
  steps.push_back({.kernel = "upload",
                   .inputs = graph.inputs,
                   .run = guarded(pipeline, [](Pipeline& own, const Frame& frame) { own.upload(frame); })});
  for (size_t task = 0; task < schedule.tasks.size(); ++task) {
    Step& step = steps.emplace_back(std::move(schedule.tasks[task].step));
    const auto run = guarded(pipeline, [task](Pipeline& own, const Frame&) { return own.run(task); });
    step.run = run;
    if (timing == Timing::device) step.run = DeviceTimedRun{run};
  }
  steps.push_back({.kernel = "download",
                   .origins = std::move(schedule.trailing_origins),
                   .outputs = graph.outputs,
                   .run = guarded(pipeline, [](Pipeline& own, const Frame& frame) { own.download(frame); })});
  return steps;
}

}  // namespace slipstream::opencl
