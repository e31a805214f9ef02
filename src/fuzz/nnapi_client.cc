#include "fuzz/nnapi_client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "nnapi/api.h"

namespace slipstream::fuzz {
namespace {

constexpr size_t kMostBytes = 1 << 14;

ANeuralNetworksOperandType type_of(const nn::Operand& operand) {
  return {operand.type, static_cast<uint32_t>(operand.dims.size()), operand.dims.data(), operand.scale,
          operand.zero_point};
}

size_t capped_bytes(const nn::Operand& operand) {
  size_t bytes = nn::element_bytes(operand.type);
  for (const uint32_t extent : operand.dims) bytes = std::min(bytes * extent, kMostBytes);
  return bytes;
}

uint32_t count_of(const nn::OperandIds& ids) { return static_cast<uint32_t>(ids.size()); }

}  // namespace

NnapiClient::~NnapiClient() {
  for (auto* handle : models_.live) ANeuralNetworksModel_free(handle);
  for (auto* handle : compilations_.live) ANeuralNetworksCompilation_free(handle);
  for (auto* handle : memories_.live) ANeuralNetworksMemory_free(handle);
  for (auto* handle : descriptions_.live) ANeuralNetworksMemoryDesc_free(handle);
  for (auto* handle : executions_.live) ANeuralNetworksExecution_free(handle);
  for (auto* handle : bursts_.live) ANeuralNetworksBurst_free(handle);
  for (auto* handle : events_.live) ANeuralNetworksEvent_free(handle);
}

template <class T, class Create>
void NnapiClient::create(Handles<T>& handles, const Create& call) {
  T* handle = nullptr;
  const int result = call(&handle);
  verify((result == nn::no_error) == (handle != nullptr), "a creation gave ", result, ", which belies its handle");
  if (handle != nullptr) handles.live.push_back(handle);
  done(result);
}

template <class T>
void NnapiClient::free_one(Handles<T>& handles, void (*free)(T*)) {
  T* handle = any(handles);
  std::erase(handles.live, handle);
  free(handle);
}

int NnapiClient::done(int result) {
  verify(result >= nn::no_error && result <= nn::output_insufficient_size, "a call gave the code ", result);
  if (!is_straying_ && stray_odds_ < 256 && c.one_in(stray_odds_)) {
    is_straying_ = true;
    for (Index count = c.pick(1, 4); count > 0; --count) stray_call();
    is_straying_ = false;
  }
  return result;
}

// It ends where its allocation does, and now and then starts at an odd address.
void* NnapiClient::buffer(size_t length, const void* contents) {
  const size_t skipped = length == 0 || c.noise() % 8 == 0 ? 1 : 0;
  uint8_t* data = buffers_.emplace_back(length + skipped).data() + skipped;
  if (contents != nullptr) {
    std::copy_n(static_cast<const uint8_t*>(contents), length, data);
  } else {
    // Small integers, or floats of any kind.
    const bool is_small = c.noise() % 2 == 0;
    for (size_t i = 0; i < length; ++i) data[i] = !is_small ? c.noise() : i % 4 == 0 ? c.noise() % 2 : 0;
  }
  return data;
}

ANeuralNetworksMemory* NnapiClient::shared_memory(size_t length, size_t offset, const void* contents, int protection) {
  const int file = memfd_create("fuzz", MFD_CLOEXEC);
  verify(pwrite(file, buffer(length, contents), length, static_cast<off_t>(offset)) >= 0, "cannot write a file");
  const size_t claimed = offset + length + (c.one_in(30) ? 5000 : 0);
  create(memories_,
         [&](auto** made) { return ANeuralNetworksMemory_createFromFd(claimed, protection, file, 0, made); });
  close(file);
  return memories_.newest();
}

ANeuralNetworksMemory* NnapiClient::described_memory(bool is_output, uint32_t position, const nn::Extents& dims) {
  create(descriptions_, ANeuralNetworksMemoryDesc_create);
  const auto add_role = is_output ? ANeuralNetworksMemoryDesc_addOutputRole : ANeuralNetworksMemoryDesc_addInputRole;
  done(add_role(descriptions_.newest(), compilations_.newest(), position, 1));
  done(ANeuralNetworksMemoryDesc_setDimensions(descriptions_.newest(), count_of(dims), dims.data()));
  done(ANeuralNetworksMemoryDesc_finish(descriptions_.newest()));
  create(memories_, [&](auto** made) { return ANeuralNetworksMemory_createFromDesc(descriptions_.newest(), made); });
  return memories_.newest();
}

void NnapiClient::build(const nn::Model& model) {
  done(ANeuralNetworks_getDevice(0, &device_));
  create(models_, ANeuralNetworksModel_create);
  for (int32_t id = 0; id < std::ssize(model.operands); ++id) {
    const nn::Operand& operand = model.operands[id];
    const ANeuralNetworksOperandType type = type_of(operand);
    done(ANeuralNetworksModel_addOperand(models_.newest(), &type));
    if (!operand.channel_scales.empty()) {
      const ANeuralNetworksSymmPerChannelQuantParams scales{
          operand.channel_axis, static_cast<uint32_t>(operand.channel_scales.size()), operand.channel_scales.data()};
      done(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(models_.newest(), id, &scales));
    }
    const size_t length = capped_bytes(operand);
    if (operand.is_omitted) {
      done(ANeuralNetworksModel_setOperandValue(models_.newest(), id, nullptr, 0));
    } else if (operand.value != nullptr && c.noise() % 16 == 0) {
      const size_t offset = c.noise() % 5;
      ANeuralNetworksMemory* memory = shared_memory(length, offset, operand.value, PROT_READ);
      done(ANeuralNetworksModel_setOperandValueFromMemory(models_.newest(), id, memory, offset, length));
    } else if (operand.value != nullptr) {
      done(ANeuralNetworksModel_setOperandValue(models_.newest(), id, buffer(length, operand.value), length));
    }
  }
  for (const auto& [code, inputs, outputs] : model.operations) {
    const auto add =
        code >= nn::Code::first_extension ? ANeuralNetworksModel_addOperationEx : ANeuralNetworksModel_addOperation;
    done(add(models_.newest(), code, count_of(inputs), inputs.data(), count_of(outputs), outputs.data()));
  }
  done(ANeuralNetworksModel_identifyInputsAndOutputs(models_.newest(), count_of(model.inputs), model.inputs.data(),
                                                     count_of(model.outputs), model.outputs.data()));
  done(ANeuralNetworksModel_finish(models_.newest()));
}

void NnapiClient::compile() {
  bool supported[1024];  // More than the input has bytes to ask for.
  if (c.one_in(2))
    done(ANeuralNetworksModel_getSupportedOperationsForDevices(models_.newest(), &device_, 1, supported));
  create(compilations_, [&](auto** made) {
    return c.one_in(2) ? ANeuralNetworksCompilation_create(models_.newest(), made)
                       : ANeuralNetworksCompilation_createForDevices(models_.newest(), &device_, 1, made);
  });
  done(ANeuralNetworksCompilation_finish(compilations_.newest()));
}

void NnapiClient::set_argument(bool is_output, int32_t position, nn::Operand operand) {
  const bool was_open = !operand.has_known_size();
  if (!is_output && was_open) {
    if (operand.dims.empty()) operand.dims.resize(c.pick(1, 4));
    for (uint32_t& extent : operand.dims)
      extent = extent != 0 ? extent : c.one_in(20) ? c.wild_integer() : c.small(1, 4);
  }
  const ANeuralNetworksOperandType given = type_of(operand), *type = was_open || c.one_in(4) ? &given : nullptr;
  size_t length = operand.has_known_size() ? capped_bytes(operand) : c.one_of<size_t>({4096, 4096, 4096, 4096, 40, 3});
  if (c.one_in(60)) length = c.pick(0, 9);
  const Index kind = c.pick(0, 19);
  if (kind >= 16) {
    const size_t offset = kind == 19 ? 0 : c.pick(0, 4);
    ANeuralNetworksMemory* memory = kind == 19 ? described_memory(is_output, position, operand.dims)
                                               : shared_memory(length, offset, nullptr, PROT_READ | PROT_WRITE);
    if (kind == 19) {
      ANeuralNetworksMemory* source = shared_memory(length, 0, nullptr, PROT_READ);
      ANeuralNetworksMemory_copy(source,
                                 std::count(memories_.live.begin(), memories_.live.end(), memory) ? memory : nullptr);
      length = 0;
    }
    if (std::count(memories_.live.begin(), memories_.live.end(), memory) == 0) return;  // A stray call freed it.
    const auto set =
        is_output ? ANeuralNetworksExecution_setOutputFromMemory : ANeuralNetworksExecution_setInputFromMemory;
    done(set(executions_.newest(), position, type, memory, offset, length));
    return;
  }
  const bool is_omitted = kind == 15 && c.one_in(2);
  void* data = is_omitted ? nullptr : buffer(length);
  if (is_omitted) length = 0;
  done(is_output ? ANeuralNetworksExecution_setOutput(executions_.newest(), position, type, data, length)
                 : ANeuralNetworksExecution_setInput(executions_.newest(), position, type, data, length));
}

int NnapiClient::compute(ANeuralNetworksExecution* execution) {
  const Index kind = c.pick(0, 9);
  if (kind < 8) return ANeuralNetworksExecution_compute(execution);
  if (kind == 8) {
    ANeuralNetworksBurst* burst = nullptr;
    if (ANeuralNetworksBurst_create(any(compilations_), &burst) == nn::no_error) bursts_.live.push_back(burst);
    return ANeuralNetworksExecution_burstCompute(execution, bursts_.newest());
  }
  const ANeuralNetworksEvent* earlier = any(events_);
  ANeuralNetworksEvent* event = nullptr;
  const int result =
      ANeuralNetworksExecution_startComputeWithDependencies(execution, &earlier, c.small(0, 1), c.one_in(4), &event);
  if (result != nn::no_error) return result;
  events_.live.push_back(event);
  return ANeuralNetworksEvent_wait(event);
}

void NnapiClient::read_shape(ANeuralNetworksExecution* execution, int32_t position) {
  uint32_t rank = 0;
  const int result = ANeuralNetworksExecution_getOutputOperandRank(execution, position, &rank);
  nn::Extents dims(rank);
  verify(rank == 0 || ANeuralNetworksExecution_getOutputOperandDimensions(execution, position, dims.data()) == result,
         "an output has a rank but no extents");
}

bool NnapiClient::execute(const nn::Model& model) {
  create(executions_, [&](auto** made) { return ANeuralNetworksExecution_create(compilations_.newest(), made); });
  for (int32_t i = 0; i < std::ssize(model.inputs); ++i) set_argument(false, i, model.operands[model.inputs[i]]);
  for (int32_t i = 0; i < std::ssize(model.outputs); ++i) set_argument(true, i, model.operands[model.outputs[i]]);
  const int result = done(compute(executions_.newest()));
  for (int32_t i = 0; i < std::ssize(model.outputs); ++i) read_shape(executions_.newest(), i);
  return result == nn::no_error;
}

void NnapiClient::stray_model_call() {
  ANeuralNetworksModel* model = any(models_);
  const int32_t number = c.wild_integer();
  const uint32_t ids[] = {static_cast<uint32_t>(c.pick(0, 9)), static_cast<uint32_t>(c.pick(0, 9)),
                          static_cast<uint32_t>(c.wild_integer())};
  const size_t length = c.one_of({0, 1, 4, 4, 16, 200});
  const float scales[] = {0.5F, c.wild_real()};
  const ANeuralNetworksOperandType type{static_cast<nn::Type>(number), static_cast<uint32_t>(c.pick(0, 3)),
                                        c.one_in(8) ? nullptr : ids, c.one_in(2) ? 0 : scales[1], c.small(0, 1)};
  const ANeuralNetworksSymmPerChannelQuantParams channels{ids[2], static_cast<uint32_t>(c.pick(0, 2)), scales};
  switch (c.pick(0, 8)) {
    case 0:
      return create(models_, ANeuralNetworksModel_create);
    case 1:
      return free_one(models_, ANeuralNetworksModel_free);
    case 2:
      done(ANeuralNetworksModel_addOperand(model, c.one_in(8) ? nullptr : &type));
      return;
    case 3:
      done(ANeuralNetworksModel_setOperandValue(model, number, c.one_in(4) ? nullptr : buffer(length), length));
      return;
    case 4:
      done(ANeuralNetworksModel_setOperandValueFromMemory(model, c.small(0, 9), any(memories_), number, length));
      return;
    case 5:
      done(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model, number, &channels));
      return;
    case 6:
      done(ANeuralNetworksModel_addOperation(model, static_cast<nn::Code>(c.pick(-1, 110)), c.small(0, 3), ids,
                                             c.small(0, 2), ids + 1));
      return;
    case 7:
      done(ANeuralNetworksModel_identifyInputsAndOutputs(model, c.small(0, 3), ids, c.small(0, 2), ids + 1));
      return;
    default:
      done(c.one_in(2) ? ANeuralNetworksModel_finish(model)
                       : ANeuralNetworksModel_setOperandValueFromModel(model, number, any(models_)));
  }
}

void NnapiClient::stray_compilation_call() {
  ANeuralNetworksCompilation* compilation = any(compilations_);
  switch (c.pick(0, 4)) {
    case 0:
      return create(compilations_, [&](auto** made) { return ANeuralNetworksCompilation_create(any(models_), made); });
    case 1:
      return free_one(compilations_, ANeuralNetworksCompilation_free);
    case 2:
      return free_one(bursts_, ANeuralNetworksBurst_free);
    case 3:
      done(ANeuralNetworksCompilation_finish(compilation));
      return;
    default:
      done(ANeuralNetworksCompilation_setPreference(compilation, c.wild_integer()));
      done(ANeuralNetworksCompilation_setPriority(compilation, c.wild_integer()));
      done(ANeuralNetworksCompilation_setTimeout(compilation, c.wild_integer()));
      done(ANeuralNetworksCompilation_setCaching(compilation, "", nullptr));
  }
}

void NnapiClient::stray_execution_call() {
  ANeuralNetworksExecution* execution = any(executions_);
  const int32_t position = c.one_in(4) ? c.wild_integer() : 0;
  uint64_t duration = 0;
  switch (c.pick(0, 7)) {
    case 0:
      return create(executions_,
                    [&](auto** made) { return ANeuralNetworksExecution_create(any(compilations_), made); });
    case 1:
      return free_one(executions_, ANeuralNetworksExecution_free);
    case 2:
      return free_one(events_, ANeuralNetworksEvent_free);
    case 3:
      return set_argument(c.one_in(2), position, {static_cast<nn::Type>(c.pick(0, 14))});
    case 4:
      done((c.one_in(2) ? ANeuralNetworksExecution_setInputFromMemory : ANeuralNetworksExecution_setOutputFromMemory)(
          execution, position, nullptr, any(memories_), c.one_in(2) ? 0 : c.wild_integer(), c.wild_integer()));
      return;
    case 5:
      done(compute(execution));
      return;
    case 6:
      return read_shape(execution, position);
    default:
      done(ANeuralNetworksExecution_setMeasureTiming(execution, true));
      done(ANeuralNetworksExecution_getDuration(execution, position, &duration));
  }
}

void NnapiClient::stray_memory_call() {
  ANeuralNetworksMemoryDesc* description = any(descriptions_);
  switch (c.pick(0, 5)) {
    case 0:
      shared_memory(c.pick(0, 64), 0, nullptr, c.small(PROT_NONE, PROT_READ | PROT_WRITE));
      return;
    case 1:
      described_memory(c.one_in(2), c.small(0, 2), nn::Extents(c.pick(0, 4), c.wild_integer()));
      return;
    case 2:
      return free_one(memories_, ANeuralNetworksMemory_free);
    case 3:
      return free_one(descriptions_, ANeuralNetworksMemoryDesc_free);
    case 4:
      done(ANeuralNetworksMemory_copy(any(memories_), any(memories_)));
      return;
    default:
      done(ANeuralNetworksMemoryDesc_addInputRole(description, any(compilations_), c.small(0, 2), c.wild_real()));
      create(memories_, [&](auto** made) { return ANeuralNetworksMemory_createFromDesc(description, made); });
  }
}

void NnapiClient::stray_call() {
  (this->*c.one_of({&NnapiClient::stray_model_call, &NnapiClient::stray_compilation_call,
                    &NnapiClient::stray_execution_call, &NnapiClient::stray_memory_call}))();
}

bool fuzz_nnapi(Input input) {
  // Idle workers spin, which would take most of the time.
  [[maybe_unused]] static const int once = setenv("SLIPSTREAM_OPTIONS", "number-of-threads=1", 0);
  const size_t head = std::min<size_t>(input.size(), 64);
  Choices calls(input.first(head)), growth(input.subspan(head));
  const nn::Model model = make_nnapi_model(growth);
  NnapiClient client(calls);
  client.build(model);
  client.compile();
  const bool has_run = client.execute(model);
  if (calls.one_in(3)) client.execute(model);
  return has_run;
}

}  // namespace slipstream::fuzz
