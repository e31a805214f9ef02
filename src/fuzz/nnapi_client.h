// A program that uses libneuralnetworks.so, with little regard for its rules.
#pragma once

#include <deque>
#include <vector>

#include "abi/nnapi_model.h"
#include "fuzz/model.h"
#include "fuzz/targets.h"

namespace slipstream::fuzz {

// Holds every handle and buffer. The only promises kept are those that no library can check: a pointer is null or
// leads to as many bytes as it is said to, and a handle is not used after it is freed.
class NnapiClient {
 public:
  explicit NnapiClient(Choices& choices) : c(choices) {}
  NnapiClient(const NnapiClient&) = delete;
  ~NnapiClient();

  // Each makes the calls of one phase on the newest handles, now and then with stray calls between them.
  void build(const nn::Model& model);
  void compile();
  bool execute(const nn::Model& model);

 private:
  template <class T>
  struct Handles {
    T* newest() const { return live.empty() ? nullptr : live.back(); }

    std::vector<T*> live;
  };

  template <class T>
  T* any(Handles<T>& handles) {
    return handles.live.empty() || c.one_in(12) ? nullptr : c.among(handles.live);
  }
  template <class T, class Create>
  void create(Handles<T>& handles, const Create& call);
  template <class T>
  void free_one(Handles<T>& handles, void (*free)(T*));

  int done(int result);
  void stray_call();
  void stray_model_call();
  void stray_compilation_call();
  void stray_execution_call();
  void stray_memory_call();

  void* buffer(size_t length, const void* contents = nullptr);
  ANeuralNetworksMemory* shared_memory(size_t length, size_t offset, const void* contents, int protection);
  ANeuralNetworksMemory* described_memory(bool is_output, uint32_t position, const nn::Extents& dims);
  void set_argument(bool is_output, int32_t position, nn::Operand operand);
  int compute(ANeuralNetworksExecution* execution);
  void read_shape(ANeuralNetworksExecution* execution, int32_t position);

  Choices& c;
  Index stray_odds_ = c.one_of({1'000'000, 1'000'000, 60, 12});
  bool is_straying_ = false;
  ANeuralNetworksDevice* device_ = nullptr;
  std::deque<Bytes> buffers_;
  Handles<ANeuralNetworksModel> models_;
  Handles<ANeuralNetworksCompilation> compilations_;
  Handles<ANeuralNetworksExecution> executions_;
  Handles<ANeuralNetworksBurst> bursts_;
  Handles<ANeuralNetworksEvent> events_;
  Handles<ANeuralNetworksMemory> memories_;
  Handles<ANeuralNetworksMemoryDesc> descriptions_;
};

// A model whose operations mostly have the right operands.
nn::Model make_nnapi_model(Choices& choices);

}  // namespace slipstream::fuzz
