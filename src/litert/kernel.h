// What the host calls, through either interface. No exception leaves these.
#pragma once

#include <memory>
#include <span>

#include "litert/host.h"

namespace slipstream::litert {

class Delegate;

// Claims what it can of one subgraph.
abi::Status apply_delegate(Host& host, const std::shared_ptr<Delegate>& delegate) noexcept;

// Called from within `Host::replace`. `outputs` are the tensors that the host expects the nodes to write.
void* create_partition(std::span<const int> nodes, std::span<const int> outputs) noexcept;
abi::Status prepare_partition(Host& host, void* partition) noexcept;
abi::Status invoke_partition(Host& host, void* partition) noexcept;
void destroy_partition(void* partition) noexcept;

}  // namespace slipstream::litert
