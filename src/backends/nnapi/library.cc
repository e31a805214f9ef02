#include "backends/nnapi/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace slipstream::nnapi_backend {
namespace {

// Android's own slow implementation, which is used only if it is asked for or alone.
constexpr std::string_view kReferenceDevice = "nnapi-reference";

template <class Items>
uint32_t count_of(const Items& items) {
  return static_cast<uint32_t>(items.size());
}

}  // namespace

template <class Signature>
template <class... Arguments>
void Library::Function<Signature>::operator()(Arguments... arguments) const {
  require(address != nullptr, "the library lacks ", name);
  const int result = address(arguments...);
  require(result == nn::no_error, name, " returned error ", result);
}

Library::Library(const std::string& path, const std::string& device) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("the library cannot be loaded: ", printable(dlerror()));
  find_functions(handle);

  // Each level is known by a function that it brought. ONE's runtime has level 3's operations without its functions.
  abilities_.has_extensions = add_extension_.address != nullptr;
  if (dlsym(handle, "ANeuralNetworksModel_relaxComputationFloat32toFloat16") != nullptr) abilities_.level = 2;
  if (abilities_.has_extensions) abilities_.level = 3;
  if (count_devices_.address != nullptr) choose_devices(device);
  require(device.empty() || !devices_.empty(), "the library is too old to choose a device in");
}

void Library::find_functions(void* handle) {
  const auto optional = [&](auto& function, const char* name) {
    function = {name, reinterpret_cast<decltype(function.address)>(dlsym(handle, name))};
  };
  const auto needed = [&](auto& function, const char* name) {
    optional(function, name);
    require(function.address != nullptr, "the library lacks ", name);
  };
  needed(create_model_, "ANeuralNetworksModel_create");
  needed(free_model_, "ANeuralNetworksModel_free");
  needed(add_operand_, "ANeuralNetworksModel_addOperand");
  needed(set_value_, "ANeuralNetworksModel_setOperandValue");
  needed(add_operation_, "ANeuralNetworksModel_addOperation");
  needed(identify_, "ANeuralNetworksModel_identifyInputsAndOutputs");
  needed(finish_model_, "ANeuralNetworksModel_finish");
  needed(create_compilation_, "ANeuralNetworksCompilation_create");
  needed(free_compilation_, "ANeuralNetworksCompilation_free");
  needed(finish_compilation_, "ANeuralNetworksCompilation_finish");
  needed(create_execution_, "ANeuralNetworksExecution_create");
  needed(free_execution_, "ANeuralNetworksExecution_free");
  needed(set_input_, "ANeuralNetworksExecution_setInput");
  needed(set_output_, "ANeuralNetworksExecution_setOutput");
  needed(start_compute_, "ANeuralNetworksExecution_startCompute");
  needed(wait_, "ANeuralNetworksEvent_wait");
  needed(free_event_, "ANeuralNetworksEvent_free");
  optional(add_extension_, "ANeuralNetworksModel_addOperationEx");
  optional(count_devices_, "ANeuralNetworks_getDeviceCount");
  optional(get_device_, "ANeuralNetworks_getDevice");
  optional(get_name_, "ANeuralNetworksDevice_getName");
  optional(get_level_, "ANeuralNetworksDevice_getFeatureLevel");
  optional(set_channel_scales_, "ANeuralNetworksModel_setOperandSymmPerChannelQuantParams");
  optional(get_supported_, "ANeuralNetworksModel_getSupportedOperationsForDevices");
  optional(create_for_devices_, "ANeuralNetworksCompilation_createForDevices");
  optional(compute_, "ANeuralNetworksExecution_compute");
}

void Library::choose_devices(const std::string& wanted) {
  uint32_t count = 0;
  count_devices_(&count);
  std::string names;
  int64_t highest = 0;
  for (uint32_t index = 0; index < count; ++index) {
    ANeuralNetworksDevice* device = nullptr;
    const char* name = nullptr;
    get_device_(index, &device);
    get_name_(device, &name);
    require(name != nullptr, "a device has no name");
    names += text(names.empty() ? "" : ", ", name);
    if (wanted.empty() ? name == kReferenceDevice && count > 1 : name != wanted) continue;
    int64_t level = 0;
    get_level_(device, &level);
    highest = std::max(highest, level);
    devices_.push_back(device);
  }
  require(count > 0, "the library has no device");
  require(!devices_.empty(), "the library has no device '", printable(wanted), "', only ", printable(names));
  abilities_.level = static_cast<int>(std::clamp<int64_t>(highest - nn::kLevelOffset, 1, nn::kHighestLevel));
}

Library::ModelHandle Library::build(const nn::Model& model) const {
  ANeuralNetworksModel* built = nullptr;
  create_model_(&built);
  ModelHandle handle(built, free_model_.address);
  int32_t index = 0;
  for (const nn::Operand& operand : model.operands) {
    const ANeuralNetworksOperandType type{operand.type, count_of(operand.dims),
                                          operand.dims.empty() ? nullptr : operand.dims.data(), operand.scale,
                                          operand.zero_point};
    add_operand_(built, &type);
    const ANeuralNetworksSymmPerChannelQuantParams channels{operand.channel_axis, count_of(operand.channel_scales),
                                                            operand.channel_scales.data()};
    if (channels.count > 0) set_channel_scales_(built, index, &channels);
    if (operand.is_omitted) set_value_(built, index, nullptr, size_t{0});
    if (operand.value != nullptr) set_value_(built, index, operand.value, static_cast<size_t>(operand.bytes()));
    ++index;
  }
  for (const auto& [code, inputs, outputs] : model.operations) {
    const auto& add = code >= nn::Code::first_extension ? add_extension_ : add_operation_;
    add(built, code, count_of(inputs), inputs.data(), count_of(outputs), outputs.data());
  }
  identify_(built, count_of(model.inputs), model.inputs.data(), count_of(model.outputs), model.outputs.data());
  finish_model_(built);
  return handle;
}

bool Library::supports(const nn::Model& model) const {
  const ModelHandle built = build(model);
  if (devices_.empty()) return true;
  const size_t count = model.operations.size();
  const auto supported = std::make_unique<bool[]>(count);
  get_supported_(built.get(), devices_.data(), count_of(devices_), supported.get());
  return std::find(supported.get(), supported.get() + count, false) == supported.get() + count;
}

Compilation::Compilation(std::shared_ptr<const Library> library, nn::Model model)
    : library_(std::move(library)),
      model_(std::move(model)),
      built_(library_->build(model_)),
      compiled_(nullptr, library_->free_compilation_.address) {
  const auto& devices = library_->devices_;
  ANeuralNetworksCompilation* compiled = nullptr;
  if (devices.empty()) {
    library_->create_compilation_(built_.get(), &compiled);
  } else {
    library_->create_for_devices_(built_.get(), devices.data(), count_of(devices), &compiled);
  }
  compiled_.reset(compiled);
  library_->finish_compilation_(compiled);
}

void Compilation::run(std::span<void* const> inputs, std::span<void* const> outputs) const {
  const Library& library = *library_;
  ANeuralNetworksExecution* execution = nullptr;
  library.create_execution_(compiled_.get(), &execution);
  const std::unique_ptr<ANeuralNetworksExecution, void (*)(ANeuralNetworksExecution*)> execution_owner(
      execution, library.free_execution_.address);
  const auto length = [&](nn::OperandId id) { return static_cast<size_t>(model_.operands[id].bytes()); };
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    library.set_input_(execution, i, nullptr, inputs[i], length(model_.inputs[i]));
  }
  for (int32_t i = 0; i < std::ssize(outputs); ++i) {
    library.set_output_(execution, i, nullptr, outputs[i], length(model_.outputs[i]));
  }
  if (library.compute_.address != nullptr) return library.compute_(execution);
  ANeuralNetworksEvent* event = nullptr;
  library.start_compute_(execution, &event);
  const std::unique_ptr<ANeuralNetworksEvent, void (*)(ANeuralNetworksEvent*)> event_owner(event,
                                                                                           library.free_event_.address);
  library.wait_(event);
}

}  // namespace slipstream::nnapi_backend
