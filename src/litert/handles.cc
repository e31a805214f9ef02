#include "litert/handles.h"

#include <map>
#include <mutex>
#include <utility>

#include "litert/classic_host.h"
#include "litert/kernel.h"
#include "litert/opaque_api.h"
#include "litert/opaque_host.h"

namespace slipstream::litert {
namespace {

struct DeleteOpaque {
  void operator()(abi::Delegate* opaque) const { opaque_api()->delegate_delete(opaque); }
};

struct Handle {
  std::shared_ptr<Delegate> delegate;
  abi::Delegate classic = {};
  std::unique_ptr<abi::Delegate, DeleteOpaque> opaque = nullptr;
};

// An opaque delegate cannot be looked into, and a caller may pass one that is not ours, so handles are looked up.
struct Registry {
  std::mutex mutex;
  std::map<const abi::Delegate*, std::unique_ptr<Handle>> handles;
};

Registry& registry() {
  static auto* registry = new Registry;  // Never destroyed: a delegate may be in use while the process exits.
  return *registry;
}

abi::Delegate* enrol(std::unique_ptr<Handle> handle) {
  abi::Delegate* address = handle->opaque ? handle->opaque.get() : &handle->classic;
  const std::lock_guard lock(registry().mutex);
  registry().handles.emplace(address, std::move(handle));
  return address;
}

std::unique_ptr<Handle> make_handle(Options options, Log::Sink sink, std::string_view interface) {
  return std::make_unique<Handle>(Handle{std::make_shared<Delegate>(std::move(options), std::move(sink), interface)});
}

abi::Status prepare_classic(abi::Context* context, abi::Delegate* classic) {
  ClassicHost host(context, classic);
  return apply_delegate(host, static_cast<Handle*>(classic->data)->delegate);
}

abi::Status prepare_opaque(abi::OpaqueContext* context, abi::Delegate* opaque, void* handle) {
  OpaqueHost host(context, opaque);
  return apply_delegate(host, static_cast<Handle*>(handle)->delegate);
}

}  // namespace

abi::Delegate* create_classic(Options options, Log::Sink sink) {
  std::unique_ptr<Handle> handle = make_handle(std::move(options), std::move(sink), "classic");
  handle->classic = {handle.get(), prepare_classic, {}, abi::kAllowDynamicTensors, nullptr};
  return enrol(std::move(handle));
}

abi::Delegate* create_opaque(Options options, Log::Sink sink) {
  const abi::OpaqueApi* api = opaque_api();
  if (api == nullptr) return create_classic(std::move(options), std::move(sink));
  std::unique_ptr<Handle> handle = make_handle(std::move(options), std::move(sink), "opaque");
  const abi::OpaqueDelegateBuilder builder = {handle.get(), prepare_opaque, {}, abi::kAllowDynamicTensors};
  handle->opaque.reset(api->delegate_create(&builder));
  require(handle->opaque != nullptr, "The host cannot create an opaque delegate.");
  return enrol(std::move(handle));
}

std::shared_ptr<const Delegate> delegate_behind(const abi::Delegate* handle) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().handles.find(handle);
  return found != registry().handles.end() ? found->second->delegate : nullptr;
}

void destroy(abi::Delegate* handle) {
  std::unique_lock lock(registry().mutex);
  const auto removed = registry().handles.extract(handle);
  lock.unlock();  // The handle's end may call the user's code.
}

}  // namespace slipstream::litert
