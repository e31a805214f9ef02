#include "litert/handles.h"

#include <map>
#include <utility>

#include "base/forks.h"
#include "litert/classic_host.h"
#include "litert/kernel.h"
#include "litert/opaque_api.h"
#include "litert/opaque_host.h"

namespace slipstream::litert {
namespace {

struct DeleteOpaque {
  void operator()(abi::Delegate* opaque) const { opaque_api()->delegate_delete(opaque); }
};

// The host reads its delegate object at each invoke, so that lives as long as any partition holds the Delegate.
struct Handle : std::enable_shared_from_this<Handle> {
  Handle(Options options, Log::Sink sink, std::string_view interface)
      : delegate(std::move(options), std::move(sink), interface) {}

  std::shared_ptr<Delegate> shared_delegate() { return {shared_from_this(), &delegate}; }

  Delegate delegate;
  abi::Delegate classic = {};
  std::unique_ptr<abi::Delegate, DeleteOpaque> opaque;
};

// An opaque delegate cannot be looked into, and a caller may pass one that is not ours, so handles are looked up.
using Registry = std::map<const abi::Delegate*, std::shared_ptr<Handle>>;

// Making it cannot fail. It is never destroyed: a delegate may be in use while the process exits.
Registry& registry(const ProcessLock&) {
  alignas(Registry) static std::byte storage[sizeof(Registry)];
  static auto* handles = new (storage) Registry;
  return *handles;
}

abi::Delegate* enrol(const std::shared_ptr<Handle>& handle) {
  abi::Delegate* address = handle->opaque ? handle->opaque.get() : &handle->classic;
  registry(ProcessLock()).emplace(address, handle);
  return address;
}

abi::Status prepare_classic(abi::Context* context, abi::Delegate* classic) {
  ClassicHost host(context, classic);
  return apply_delegate(host, static_cast<Handle*>(classic->data)->shared_delegate());
}

abi::Status prepare_opaque(abi::OpaqueContext* context, abi::Delegate* opaque, void* handle) {
  OpaqueHost host(context, opaque);
  return apply_delegate(host, static_cast<Handle*>(handle)->shared_delegate());
}

}  // namespace

abi::Delegate* create_classic(Options options, Log::Sink sink) {
  const auto handle = std::make_shared<Handle>(std::move(options), std::move(sink), "classic");
  handle->classic = {handle.get(), prepare_classic, {}, abi::kAllowDynamicTensors, nullptr};
  return enrol(handle);
}

abi::Delegate* create_opaque(Options options, Log::Sink sink) {
  const abi::OpaqueApi* api = opaque_api();
  if (api == nullptr) return create_classic(std::move(options), std::move(sink));
  const auto handle = std::make_shared<Handle>(std::move(options), std::move(sink), "opaque");
  const abi::OpaqueDelegateBuilder builder = {handle.get(), prepare_opaque, {}, abi::kAllowDynamicTensors};
  handle->opaque.reset(api->delegate_create(&builder));
  require(handle->opaque != nullptr, "The host cannot create an opaque delegate.");
  return enrol(handle);
}

std::shared_ptr<const Delegate> delegate_behind(const abi::Delegate* handle) {
  const ProcessLock lock;
  const auto found = registry(lock).find(handle);
  return found != registry(lock).end() ? found->second->shared_delegate() : nullptr;
}

void destroy(abi::Delegate* handle) {
  // The lock is gone before the handle is, whose end may call the user's code.
  const auto removed = registry(ProcessLock()).extract(handle);
}

}  // namespace slipstream::litert
