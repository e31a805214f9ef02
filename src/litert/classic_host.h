#pragma once

#include "litert/host.h"

namespace slipstream::litert {

// Needs nothing from the host but the context that it passes.
class ClassicHost final : public Host {
 public:
  // `delegate` is needed only to replace nodes.
  explicit ClassicHost(abi::Context* context, abi::Delegate* delegate = nullptr)
      : context_(context), delegate_(delegate) {}

  std::vector<int> execution_plan() override;
  HostNode node(int index) override;
  bool shows_all_of(const HostNode&) override { return true; }
  std::vector<int> exposed_tensors() override;
  bool visit_subgraph(int index, const std::function<void(Host&)>& visit) override;
  void replace(const std::vector<int>& nodes) override;
  std::optional<int> threads() override;
  const void* code() override { return reinterpret_cast<const void*>(context_->get_execution_plan); }

  const void* address() override { return context_; }
  int tensor_count() override { return static_cast<int>(context_->tensors_size); }
  HostTensor tensor(int index) override;
  Dims shape(int index) override;
  void* data(int index) override { return context_->tensors[index].data; }
  void resize(int index, const Dims& shape) override;
  void make_dynamic(int index) override;
  abi::Profiler* profiler() override { return context_->profiler; }
  void report_error(const char* message) override { context_->report_error(context_, "%s", message); }

 private:
  abi::Context* context_;
  abi::Delegate* delegate_;
};

// The only way to count subgraphs is to ask for one too many. While this lives, the host does not log that mistake.
class MutedErrors {
 public:
  explicit MutedErrors(abi::Context* context) : context_(context), report_(context->report_error) {
    context->report_error = ignore;
  }
  ~MutedErrors() { context_->report_error = report_; }
  MutedErrors(const MutedErrors&) = delete;
  MutedErrors& operator=(const MutedErrors&) = delete;

 private:
  static void ignore(abi::Context*, const char*, ...) {}

  abi::Context* context_;
  decltype(abi::Context::report_error) report_;
};

}  // namespace slipstream::litert
