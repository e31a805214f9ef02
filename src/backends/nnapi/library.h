// A loaded NNAPI library, with the devices that were chosen in it. Every failure is thrown as an Error.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "abi/nnapi_model.h"

namespace slipstream::nnapi_backend {

struct Abilities {
  int level = 1;
  bool has_extensions = false;  // ONE's.
};

class Library {
 public:
  // The library is never unloaded, since a driver may leave threads behind.
  Library(const std::string& path, const std::string& device);

  const Abilities& abilities() const { return abilities_; }

  // Whether the devices run every operation. A library too old to be asked is taken to.
  bool supports(const nn::Model& model) const;

 private:
  friend class Compilation;
  using ModelHandle = std::unique_ptr<ANeuralNetworksModel, void (*)(ANeuralNetworksModel*)>;

  // Calls a function of the library that returns a result code.
  template <class Signature>
  struct Function {
    template <class... Arguments>
    void operator()(Arguments... arguments) const;

    const char* name = nullptr;
    Signature* address = nullptr;
  };

  void find_functions(void* handle);
  void choose_devices(const std::string& wanted);
  ModelHandle build(const nn::Model& model) const;

  Function<decltype(ANeuralNetworks_getDeviceCount)> count_devices_;
  Function<decltype(ANeuralNetworks_getDevice)> get_device_;
  Function<decltype(ANeuralNetworksDevice_getName)> get_name_;
  Function<decltype(ANeuralNetworksDevice_getFeatureLevel)> get_level_;
  Function<decltype(ANeuralNetworksModel_create)> create_model_;
  Function<decltype(ANeuralNetworksModel_free)> free_model_;
  Function<decltype(ANeuralNetworksModel_addOperand)> add_operand_;
  Function<decltype(ANeuralNetworksModel_setOperandValue)> set_value_;
  Function<decltype(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams)> set_channel_scales_;
  Function<decltype(ANeuralNetworksModel_addOperation)> add_operation_, add_extension_;
  Function<decltype(ANeuralNetworksModel_identifyInputsAndOutputs)> identify_;
  Function<decltype(ANeuralNetworksModel_finish)> finish_model_;
  Function<decltype(ANeuralNetworksModel_getSupportedOperationsForDevices)> get_supported_;
  Function<decltype(ANeuralNetworksCompilation_create)> create_compilation_;
  Function<decltype(ANeuralNetworksCompilation_createForDevices)> create_for_devices_;
  Function<decltype(ANeuralNetworksCompilation_free)> free_compilation_;
  Function<decltype(ANeuralNetworksCompilation_finish)> finish_compilation_;
  Function<decltype(ANeuralNetworksExecution_create)> create_execution_;
  Function<decltype(ANeuralNetworksExecution_free)> free_execution_;
  Function<decltype(ANeuralNetworksExecution_setInput)> set_input_;
  Function<decltype(ANeuralNetworksExecution_setOutput)> set_output_;
  Function<decltype(ANeuralNetworksExecution_compute)> compute_;
  Function<decltype(ANeuralNetworksExecution_startCompute)> start_compute_;
  Function<decltype(ANeuralNetworksEvent_wait)> wait_;
  Function<decltype(ANeuralNetworksEvent_free)> free_event_;

  std::vector<const ANeuralNetworksDevice*> devices_;  // Empty if the library has no such notion.
  Abilities abilities_;
};

class Compilation {
 public:
  Compilation(std::shared_ptr<const Library> library, nn::Model model);

  // Takes the addresses of the model's inputs and outputs.
  void run(std::span<void* const> inputs, std::span<void* const> outputs) const;

 private:
  // In this order, since each must outlive the next. The library reads the model's constants in place.
  std::shared_ptr<const Library> library_;
  nn::Model model_;
  Library::ModelHandle built_;
  std::unique_ptr<ANeuralNetworksCompilation, void (*)(ANeuralNetworksCompilation*)> compiled_;
};

}  // namespace slipstream::nnapi_backend
