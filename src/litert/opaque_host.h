#pragma once

#include "abi/litert_opaque.h"
#include "litert/host.h"

namespace slipstream::litert {

// Works through the functions that the host exports. They do not show sparsity, intermediates, the thread count or the
// profiler: those are read from the classic structs, if these agree with the functions about everything else.
class OpaqueHost final : public Host {
 public:
  // `opaque_api()` must have succeeded. `delegate` is needed only to replace nodes.
  explicit OpaqueHost(abi::OpaqueContext* context, abi::Delegate* delegate = nullptr);

  std::vector<int> execution_plan() override;
  HostNode node(int index) override;
  bool shows_all_of(const HostNode& node) override;
  std::vector<int> exposed_tensors() override;
  bool visit_subgraph(int index, const std::function<void(Host&)>& visit) override;
  void replace(const std::vector<int>& nodes) override;
  std::optional<int> threads() override;
  const void* code() override { return reinterpret_cast<const void*>(api_.execution_plan); }

  const void* address() override { return context_; }
  int tensor_count() override { return static_cast<int>(api_.tensor_count(context_)); }
  HostTensor tensor(int index) override;
  Dims shape(int index) override;
  void* data(int index) override { return api_.tensor_data(api_.tensor(context_, index)); }
  void resize(int index, const Dims& shape) override;
  void make_dynamic(int index) override { api_.tensor_make_dynamic(api_.tensor(context_, index)); }
  abi::Profiler* profiler() override;
  void report_error(const char* message) override { api_.report_error(context_, "%s", message); }

 private:
  abi::Context* classic();  // Null unless the context and its tensors have the classic layout.

  const abi::OpaqueApi& api_;
  abi::OpaqueContext* context_;
  abi::Delegate* delegate_;
  bool nodes_are_classic_ = true;  // All that have been seen.
};

}  // namespace slipstream::litert
