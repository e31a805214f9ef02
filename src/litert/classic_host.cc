#include "litert/classic_host.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/scope_exit.h"
#include "litert/kernel.h"

namespace slipstream::litert {
namespace {

using abi::items;
using abi::Status;

abi::PaddedRegistration kernel_registration() {
  abi::PaddedRegistration padded = {};
  abi::Registration& kernel = padded.registration;
  kernel.init = [](abi::Context*, const char* buffer, size_t) {
    const auto* params = reinterpret_cast<const abi::DelegateParams*>(buffer);
    return create_partition(items(params->nodes), items(params->outputs));
  };
  kernel.free = [](abi::Context*, void* partition) { destroy_partition(partition); };
  kernel.prepare = [](abi::Context* context, abi::Node* node) {
    ClassicHost host(context);
    return prepare_partition(host, node->user_data);
  };
  kernel.invoke = [](abi::Context* context, abi::Node* node) {
    ClassicHost host(context);
    return invoke_partition(host, node->user_data);
  };
  kernel.custom_name = "Slipstream";
  kernel.version = 1;
  return padded;
}

}  // namespace

std::vector<int> ClassicHost::execution_plan() {
  abi::IntArray* plan = nullptr;
  require(context_->get_execution_plan(context_, &plan) == Status::ok, "the host does not show its nodes");
  return {items(plan).begin(), items(plan).end()};
}

HostNode ClassicHost::node(int index) {
  abi::Node* node = nullptr;
  abi::Registration* registration = nullptr;
  require(context_->get_node_and_registration(context_, index, &node, &registration) == Status::ok,
          "the host does not show node ", index);
  const auto* options = static_cast<const uint8_t*>(node->custom_initial_data);
  const size_t options_size = options != nullptr ? std::max(node->custom_initial_data_size, 0) : 0;
  return {registration->builtin_code, registration->version,     or_empty(registration->custom_name),
          node->builtin_data,         {options, options_size},   items(node->inputs),
          items(node->outputs),       items(node->intermediates)};
}

// They are what a delegate that took every node would have to write.
std::vector<int> ClassicHost::exposed_tensors() {
  abi::IntArray* nodes = new_int_array(execution_plan());
  const ScopeExit release([&] { std::free(nodes); });
  abi::DelegateParams* partitions = nullptr;
  int count = 0;
  require(context_->preview_partitioning(context_, nodes, &partitions, &count) == Status::ok,
          "the host cannot partition its graph");
  std::vector<int> exposed;
  for (const abi::DelegateParams& partition : std::span(partitions, count)) {
    exposed.insert(exposed.end(), items(partition.outputs).begin(), items(partition.outputs).end());
  }
  return exposed;
}

bool ClassicHost::visit_subgraph(int index, const std::function<void(Host&)>& visit) {
  abi::Context* acquired = nullptr;
  if (const MutedErrors muted(context_); context_->acquire_subgraph_context(context_, index, &acquired) != Status::ok) {
    return false;
  }
  const ScopeExit release([&] { context_->release_subgraph_context(context_, index); });
  ClassicHost subgraph(acquired);
  visit(subgraph);
  return true;
}

void ClassicHost::replace(const std::vector<int>& nodes) {
  abi::IntArray* array = new_int_array(nodes);
  const Status status = context_->replace_node_subsets(context_, kernel_registration(), array, delegate_);
  std::free(array);
  require(status == Status::ok, "the host did not hand over the nodes");
}

std::optional<int> ClassicHost::threads() {
  return context_->recommended_num_threads < 0 ? std::nullopt : std::optional(context_->recommended_num_threads);
}

HostTensor ClassicHost::tensor(int index) {
  const abi::Tensor& tensor = context_->tensors[index];
  const std::span<const int> signature = items(tensor.dims_signature);
  return {tensor.type,
          tensor.allocation_type,
          tensor.data,
          tensor.bytes,
          or_empty(tensor.name),
          tensor.is_variable,
          std::find(signature.begin(), signature.end(), -1) != signature.end(),
          tensor.delegate != nullptr,
          tensor.params,
          tensor.quantization,
          tensor.sparsity};
}

Dims ClassicHost::shape(int index) {
  Dims shape;
  for (const int extent : items(context_->tensors[index].dims)) shape.push_back(extent);
  return shape;
}

void ClassicHost::resize(int index, const Dims& shape) {
  require(context_->resize_tensor(context_, &context_->tensors[index], new_int_array(shape)) == Status::ok,
          "the host cannot give tensor ", index, " the shape ", shape);
}

void ClassicHost::make_dynamic(int index) {
  abi::Tensor& tensor = context_->tensors[index];
  if (tensor.allocation_type == abi::Allocation::dynamic) return;
  // A result that the host has folded is on the heap already.
  if (tensor.allocation_type != abi::Allocation::persistent_read_only) tensor.data = nullptr;
  tensor.allocation_type = abi::Allocation::dynamic;
}

}  // namespace slipstream::litert
