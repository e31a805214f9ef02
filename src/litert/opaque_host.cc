#include "litert/opaque_host.h"

#include <algorithm>
#include <cstdlib>

#include "abi/litert_ops.h"
#include "base/error.h"
#include "base/scope_exit.h"
#include "litert/classic_host.h"
#include "litert/kernel.h"
#include "litert/opaque_api.h"

namespace slipstream::litert {
namespace {

using abi::items;
using abi::Status;

template <class Owner>
std::span<const int> numbers(Status (*get)(const Owner*, const int**, int*), const Owner* owner) {
  const int* first = nullptr;
  int count = 0;
  require(get(owner, &first, &count) == Status::ok, "the host does not show which tensors are used");
  return {first, static_cast<size_t>(count)};
}

abi::Operator* new_kernel(const abi::OpaqueApi& api) {
  // The host keeps one operator for each name, so this must not be the classic kernel's.
  abi::Operator* kernel = api.operator_create(abi::builtin_code("DELEGATE"), "SlipstreamOpaque", 1, nullptr);
  require(kernel != nullptr, "the host cannot create an operator");
  api.operator_set_init(kernel, [](abi::OpaqueContext*, const char* buffer, size_t) {
    const auto* params = reinterpret_cast<const abi::OpaqueDelegateParams*>(buffer);
    return create_partition(items(params->nodes), items(params->outputs));
  });
  api.operator_set_free(kernel, [](abi::OpaqueContext*, void* partition) { destroy_partition(partition); });
  api.operator_set_prepare(kernel, [](abi::OpaqueContext* context, abi::OpaqueNode* node) {
    OpaqueHost host(context);
    return prepare_partition(host, opaque_api()->node_user_data(node));
  });
  api.operator_set_invoke(kernel, [](abi::OpaqueContext* context, abi::OpaqueNode* node) {
    OpaqueHost host(context);
    return invoke_partition(host, opaque_api()->node_user_data(node));
  });
  return kernel;
}

}  // namespace

OpaqueHost::OpaqueHost(abi::OpaqueContext* context, abi::Delegate* delegate)
    : api_(*opaque_api()), context_(context), delegate_(delegate) {}

// No pointer from the classic view is followed until it is known to be one that the functions give too.
abi::Context* OpaqueHost::classic() {
  auto* context = reinterpret_cast<abi::Context*>(context_);
  const size_t count = api_.tensor_count(context_);
  if (count == 0 || context->tensors_size != count) return nullptr;
  const abi::OpaqueTensor* last = api_.tensor(context_, static_cast<int>(count - 1));
  if (reinterpret_cast<uintptr_t>(context->tensors) + (count - 1) * sizeof(abi::Tensor) !=
      reinterpret_cast<uintptr_t>(last)) {
    return nullptr;
  }
  const abi::Tensor& tensor = context->tensors[count - 1];
  const abi::Quantization quantization = api_.tensor_quantization(last);
  const bool agrees = tensor.type == api_.tensor_type(last) && tensor.data == api_.tensor_data(last) &&
                      tensor.bytes == api_.tensor_bytes(last) && tensor.name == api_.tensor_name(last) &&
                      tensor.quantization.params == quantization.params;
  return agrees ? context : nullptr;
}

std::vector<int> OpaqueHost::execution_plan() {
  abi::IntArray* plan = nullptr;
  require(api_.execution_plan(context_, &plan) == Status::ok, "the host does not show its nodes");
  return {items(plan).begin(), items(plan).end()};
}

HostNode OpaqueHost::node(int index) {
  abi::OpaqueNode* node = nullptr;
  abi::Operator* kind = nullptr;
  require(api_.node_and_operator(context_, index, &node, &kind) == Status::ok, "the host does not show node ", index);
  const void* options = nullptr;
  int options_size = 0;
  if (api_.node_custom_options(node, &options, &options_size) != Status::ok || options == nullptr) options_size = 0;
  HostNode seen{api_.operator_code(kind),
                api_.operator_version(kind),
                or_empty(api_.operator_name(kind)),
                api_.node_params(node),
                {static_cast<const uint8_t*>(options), static_cast<size_t>(std::max(options_size, 0))},
                numbers(api_.node_inputs, node),
                numbers(api_.node_outputs, node),
                {}};

  const auto* classic = reinterpret_cast<const abi::Node*>(node);
  const auto holds = [](const abi::IntArray* array, std::span<const int> values) {
    return reinterpret_cast<uintptr_t>(array) + sizeof(abi::IntArray) == reinterpret_cast<uintptr_t>(values.data());
  };
  nodes_are_classic_ = nodes_are_classic_ && holds(classic->inputs, seen.inputs) &&
                       holds(classic->outputs, seen.outputs) && classic->builtin_data == seen.params;
  if (nodes_are_classic_) seen.intermediates = items(classic->intermediates);
  return seen;
}

bool OpaqueHost::shows_all_of(const HostNode& node) {
  constexpr int kMayHide[] = {abi::builtin_code("DENSIFY"), abi::builtin_code("FULLY_CONNECTED"),
                              abi::builtin_code("LSTM"), abi::builtin_code("UNIDIRECTIONAL_SEQUENCE_LSTM")};
  if (std::find(std::begin(kMayHide), std::end(kMayHide), node.code) == std::end(kMayHide)) return true;
  return nodes_are_classic_ && classic() != nullptr;
}

std::vector<int> OpaqueHost::exposed_tensors() {
  // Only the classic view tells whether the host preserves all tensors.
  if (abi::Context* context = classic()) return ClassicHost(context).exposed_tensors();
  const std::span<const int> outputs = numbers(api_.graph_outputs, context_);
  return {outputs.begin(), outputs.end()};
}

bool OpaqueHost::visit_subgraph(int index, const std::function<void(Host&)>& visit) {
  abi::OpaqueContext* acquired = nullptr;
  {
    std::optional<MutedErrors> muted;
    if (abi::Context* context = classic()) muted.emplace(context);
    if (api_.acquire_subgraph(context_, index, &acquired) != Status::ok) return false;
  }
  const ScopeExit release([&] { api_.release_subgraph(context_, index); });
  OpaqueHost subgraph(acquired);
  visit(subgraph);
  return true;
}

void OpaqueHost::replace(const std::vector<int>& nodes) {
  abi::IntArray* array = new_int_array(nodes);
  const ScopeExit release([&] { std::free(array); });
  require(api_.replace_node_subsets(context_, new_kernel(api_), array, delegate_) == Status::ok,
          "the host did not hand over the nodes");
}

std::optional<int> OpaqueHost::threads() {
  abi::Context* context = classic();
  return context != nullptr ? ClassicHost(context).threads() : std::nullopt;
}

HostTensor OpaqueHost::tensor(int index) {
  const abi::OpaqueTensor* tensor = api_.tensor(context_, index);
  int32_t rank = 0;
  api_.tensor_signature_rank(tensor, &rank);
  bool has_open_extent = false;
  for (int32_t axis = 0, extent = 0; axis < rank; ++axis) {
    api_.tensor_signature_extent(tensor, axis, &extent);
    has_open_extent = has_open_extent || extent == -1;
  }
  const abi::Context* context = classic();
  return {api_.tensor_type(tensor),
          api_.tensor_allocation(tensor),
          api_.tensor_data(tensor),
          api_.tensor_bytes(tensor),
          or_empty(api_.tensor_name(tensor)),
          api_.tensor_is_variable(tensor) != 0,
          has_open_extent,
          context != nullptr && context->tensors[index].delegate != nullptr,
          api_.tensor_scale(tensor),
          api_.tensor_quantization(tensor),
          context != nullptr ? context->tensors[index].sparsity : nullptr};
}

Dims OpaqueHost::shape(int index) {
  const abi::OpaqueTensor* tensor = api_.tensor(context_, index);
  Dims shape;
  for (int32_t axis = 0, rank = api_.tensor_rank(tensor); axis < rank; ++axis) {
    shape.push_back(api_.tensor_extent(tensor, axis));
  }
  return shape;
}

void OpaqueHost::resize(int index, const Dims& shape) {
  require(api_.resize_tensor(context_, api_.tensor(context_, index), new_int_array(shape)) == Status::ok,
          "the host cannot give tensor ", index, " the shape ", shape);
}

abi::Profiler* OpaqueHost::profiler() {
  const abi::Context* context = classic();
  return context != nullptr ? context->profiler : nullptr;
}

}  // namespace slipstream::litert
