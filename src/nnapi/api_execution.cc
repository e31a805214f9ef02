// The C API: executions, bursts and events.
#include <algorithm>
#include <atomic>
#include <future>

#include "nnapi/objects.h"

using namespace slipstream;
using namespace slipstream::nnapi;

namespace {

struct Execution {
  enum Phase { preparing, computing, completed };

  explicit Execution(const ANeuralNetworksCompilation& compilation)
      : compilation(compilation),
        inputs(compilation.model->inputs.size()),
        outputs(compilation.model->outputs.size()) {}

  const ANeuralNetworksCompilation compilation;
  std::vector<Argument> inputs, outputs;
  bool is_timed = false;

  std::atomic<Phase> phase = preparing;
  int result = nn::no_error;
  uint64_t nanoseconds = UINT64_MAX;
};

}  // namespace

struct ANeuralNetworksExecution {
  std::shared_ptr<Execution> execution;
};

struct ANeuralNetworksBurst {
  std::shared_ptr<Runner> runner;
};

struct ANeuralNetworksEvent {
  int wait() const {
    if (const std::shared_future<void> own = work; own.valid()) own.wait();
    return execution->result;
  }

  std::shared_ptr<Execution> execution;
  std::shared_future<void> work = {};  // None if the work was done at once.
};

namespace {

Execution& open_execution(ANeuralNetworksExecution* handle) {
  expect_present(handle);
  expect_state(handle->execution->phase == Execution::preparing, "the execution has started");
  return *handle->execution;
}

const Execution& completed_execution(const ANeuralNetworksExecution* handle) {
  expect_present(handle);
  expect_state(handle->execution->phase == Execution::completed, "the execution has not completed");
  return *handle->execution;
}

void set_argument(Execution& execution, bool is_output, int32_t index, const ANeuralNetworksOperandType* type,
                  Argument argument) {
  const nn::Model& model = *execution.compilation.model;
  std::vector<Argument>& arguments = is_output ? execution.outputs : execution.inputs;
  require(index >= 0 && index < std::ssize(arguments), "there is no input or output ", index);
  expect_state(!arguments[index].is_set, "it is already set");
  nn::Operand operand = model.operands[(is_output ? model.outputs : model.inputs)[index]];
  merge_extents(operand.dims, argument.dims);
  if (type != nullptr) {
    require(type->type == operand.type && type->scale == operand.scale && type->zero_point == operand.zero_point,
            "the type differs from the model's in more than its extents");
    require(type->rank == 0 || (type->dims != nullptr && nn::is_tensor(type->type)), "the dimensions are wrong");
    merge_extents(operand.dims, {type->dims, type->dims + type->rank});
  }
  if (argument.data != nullptr) {
    require(is_output || operand.has_known_size(), "the shape of an input must be fully known");
    require(!operand.has_known_size() || argument.length == static_cast<size_t>(operand.bytes()), "the operand has ",
            operand.bytes(), " bytes, not ", argument.length);
  }
  argument.is_set = true;
  argument.dims = operand.dims;
  arguments[index] = std::move(argument);
}

void set_buffer(ANeuralNetworksExecution* handle, bool is_output, int32_t index, const ANeuralNetworksOperandType* type,
                const void* buffer, size_t length) {
  if (length > 0) expect_present(buffer);
  set_argument(open_execution(handle), is_output, index, type,
               {.data = static_cast<std::byte*>(const_cast<void*>(buffer)), .length = length});
}

void set_memory(ANeuralNetworksExecution* handle, bool is_output, int32_t index, const ANeuralNetworksOperandType* type,
                const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  expect_present(memory);
  Execution& execution = open_execution(handle);
  const Region& region = *memory->region;
  require(is_output ? region.is_writable : region.is_readable, "the memory was not mapped for this use");
  Argument argument{.data = region.at(offset, length), .length = length, .region = memory->region};
  if (region.operand) {
    const Role role{execution.compilation.runner.get(), is_output, static_cast<size_t>(index)};
    require(std::find(region.roles.begin(), region.roles.end(), role) != region.roles.end(),
            "the memory was not described for this role");
    require(offset == 0 && length == 0, "memory from a description takes an offset and a length of 0");
    argument.length = region.size;
    argument.dims = region.operand->dims;
  }
  set_argument(execution, is_output, index, type, std::move(argument));
}

void start(ANeuralNetworksExecution* handle) {
  Execution& execution = open_execution(handle);
  for (const auto* arguments : {&execution.inputs, &execution.outputs}) {
    for (const Argument& argument : *arguments) require(argument.is_set, "an input or output was not set");
  }
  execution.phase = Execution::computing;
}

int compute(Execution& execution) {
  const Clock::time_point begin = Clock::now();
  execution.result = guarded([&] {
    bool fits = false;
    try {
      for (const Argument& input : execution.inputs) {
        require(!input.region || input.region->is_initialized, "an input holds no value yet");
      }
      fits = execution.compilation.runner->run(execution.inputs, execution.outputs);
    } catch (const Error& error) {
      throw Failure(nn::op_failed, error.what());
    }
    if (!fits) throw Failure(nn::output_insufficient_size, "an output does not fit its memory");
    if (execution.is_timed) execution.nanoseconds = std::chrono::nanoseconds(Clock::now() - begin).count();
  });
  for (const Argument& output : execution.outputs) {
    if (output.region && output.region->operand) output.region->is_initialized = execution.result == nn::no_error;
  }
  execution.phase = Execution::completed;
  return execution.result;
}

// Where no thread can be had, the work is done at once.
std::shared_future<void> launch(const std::shared_ptr<Execution>& execution) {
  try {
    return std::async(std::launch::async, [execution] { compute(*execution); });
  } catch (const std::exception&) {
    compute(*execution);
    return {};
  }
}

int start_and_compute(ANeuralNetworksExecution* handle) {
  const int started = guarded([&] { start(handle); });
  return started != nn::no_error ? started : compute(*handle->execution);
}

// Says whether the output fitted.
int with_output_shape(const ANeuralNetworksExecution* handle, int32_t index, uint32_t* rank, uint32_t* dims) {
  return guarded([&] {
    expect_present(rank != nullptr ? rank : dims);
    const Execution& execution = completed_execution(handle);
    expect_state(execution.result == nn::no_error || execution.result == nn::output_insufficient_size,
                 "the execution failed");
    require(index >= 0 && index < std::ssize(execution.outputs), "there is no output ", index);
    const Argument& output = execution.outputs[index];
    if (rank != nullptr) *rank = static_cast<uint32_t>(output.dims.size());
    if (dims != nullptr) std::copy(output.dims.begin(), output.dims.end(), dims);
    const nn::Model& model = *execution.compilation.model;
    const nn::Operand actual{model.operands[model.outputs[index]].type, output.dims};
    if (output.data != nullptr && static_cast<size_t>(actual.bytes()) > output.length) {
      throw Failure(nn::output_insufficient_size, "the output did not fit its memory");
    }
  });
}

void expect_explicit_device(const Execution& execution) {
  require(execution.compilation.has_explicit_device, "this needs a compilation for one named device");
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksExecution** execution) {
  return guarded([&] {
    expect_present(compilation, execution);
    *execution = nullptr;
    expect_state(compilation->runner != nullptr, "the compilation is not finished");
    *execution = new ANeuralNetworksExecution{std::make_shared<Execution>(*compilation)};
  });
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { delete execution; }

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer, size_t length) {
  return guarded([&] { set_buffer(execution, false, index, type, buffer, length); });
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer, size_t length) {
  return guarded([&] { set_buffer(execution, true, index, type, buffer, length); });
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return guarded([&] { set_memory(execution, false, index, type, memory, offset, length); });
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return guarded([&] { set_memory(execution, true, index, type, memory, offset, length); });
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  return guarded([&] {
    expect_explicit_device(open_execution(execution));
    execution->execution->is_timed = measure;
  });
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t /*nanoseconds*/) {
  return guarded([&] { expect_explicit_device(open_execution(execution)); });
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution, uint64_t /*nanoseconds*/) {
  return guarded([&] { open_execution(execution); });
}

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) { return start_and_compute(execution); }

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution, ANeuralNetworksBurst* burst) {
  const int checked = guarded([&] {
    expect_present(execution, burst);
    require(burst->runner == execution->execution->compilation.runner, "the burst belongs to another compilation");
  });
  return checked != nn::no_error ? checked : start_and_compute(execution);
}

int ANeuralNetworksExecution_startComputeWithDependencies(ANeuralNetworksExecution* execution,
                                                          const ANeuralNetworksEvent* const* dependencies,
                                                          uint32_t count, uint64_t nanoseconds,
                                                          ANeuralNetworksEvent** event) {
  return guarded([&] {
    expect_present(event);
    *event = nullptr;
    if (count > 0) expect_present(dependencies);
    if (nanoseconds > 0) expect_explicit_device(open_execution(execution));
    for (uint32_t i = 0; i < count; ++i) {
      expect_present(dependencies[i]);
      if (dependencies[i]->wait() != nn::no_error) throw Failure(nn::op_failed, "a dependency failed");
    }
    expect_present(execution);
    auto made = std::make_unique<ANeuralNetworksEvent>(ANeuralNetworksEvent{execution->execution});
    start(execution);
    made->work = launch(execution->execution);
    *event = made.release();
  });
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution, ANeuralNetworksEvent** event) {
  return ANeuralNetworksExecution_startComputeWithDependencies(execution, nullptr, 0, 0, event);
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution, int32_t index, uint32_t* rank) {
  return with_output_shape(execution, index, rank, nullptr);
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution, int32_t index,
                                                        uint32_t* dims) {
  return with_output_shape(execution, index, nullptr, dims);
}

// The four codes tell hardware from driver and waiting from work, which are all one here.
int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution, int32_t code, uint64_t* duration) {
  return guarded([&] {
    expect_present(duration);
    require(code >= 0 && code <= 3, "duration ", code, " is unknown");
    *duration = completed_execution(execution).nanoseconds;
  });
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksBurst** burst) {
  return guarded([&] {
    expect_present(compilation, burst);
    *burst = nullptr;
    expect_state(compilation->runner != nullptr, "the compilation is not finished");
    *burst = new ANeuralNetworksBurst{compilation->runner};
  });
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { delete burst; }

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  return event == nullptr ? nn::unexpected_null : event->wait();
}

// The future's destructor waits for the work.
void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) { delete event; }

int ANeuralNetworksEvent_createFromSyncFenceFd(int /*fd*/, ANeuralNetworksEvent** event) {
  return guarded([&] {
    expect_present(event);
    *event = nullptr;
    fail("there are no fences");
  });
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* fd) {
  return guarded([&] {
    expect_present(event, fd);
    *fd = -1;
    fail("there are no fences");
  });
}

}  // extern "C"
#pragma GCC visibility pop
