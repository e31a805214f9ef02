#include "litert/handles.h"

#include <utility>

#include "litert/classic_host.h"
#include "litert/kernel.h"

namespace slipstream::litert {
namespace {

struct Handle {
  std::shared_ptr<Delegate> delegate;
  abi::Delegate classic = {};
};

abi::Status prepare_classic(abi::Context* context, abi::Delegate* classic) {
  ClassicHost host(context, classic);
  return apply_delegate(host, static_cast<Handle*>(classic->data)->delegate);
}

Handle* handle_of(const abi::Delegate* handle) {
  return handle != nullptr && handle->prepare == prepare_classic ? static_cast<Handle*>(handle->data) : nullptr;
}

}  // namespace

abi::Delegate* create_classic(Options options, Log::Sink sink) {
  auto* handle = new Handle{std::make_shared<Delegate>(std::move(options), std::move(sink), "classic")};
  handle->classic = {handle, prepare_classic, {}, abi::kAllowDynamicTensors, nullptr};
  return &handle->classic;
}

const Delegate* delegate_behind(const abi::Delegate* handle) {
  const Handle* ours = handle_of(handle);
  return ours != nullptr ? ours->delegate.get() : nullptr;
}

void destroy(abi::Delegate* handle) { delete handle_of(handle); }

}  // namespace slipstream::litert
