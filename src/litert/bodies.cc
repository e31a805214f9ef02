#include "litert/bodies.h"

#include "abi/litert_indexing_ops.h"
#include "abi/litert_ops.h"

namespace slipstream::litert {
namespace {

Combiner combiner_of(const HostNode& node) {
  if (node.inputs.size() != 2 || node.inputs[0] == node.inputs[1]) return Combiner::unknown;
  if (node.code == abi::builtin_code("ADD") || node.code == abi::builtin_code("MUL")) {
    const auto* params = static_cast<const abi::ActivationParams*>(node.params);
    if (params != nullptr && params->activation != abi::Activation::none) return Combiner::unknown;
  }
  switch (node.code) {
    case abi::builtin_code("ADD"):
    case abi::builtin_code("STABLEHLO_ADD"):
      return Combiner::add;
    case abi::builtin_code("MUL"):
    case abi::builtin_code("STABLEHLO_MULTIPLY"):
      return Combiner::mul;
    case abi::builtin_code("MINIMUM"):
    case abi::builtin_code("STABLEHLO_MINIMUM"):
      return Combiner::min;
    case abi::builtin_code("MAXIMUM"):
    case abi::builtin_code("STABLEHLO_MAXIMUM"):
      return Combiner::max;
    default:
      return Combiner::unknown;
  }
}

}  // namespace

std::optional<int> body_subgraph(const HostNode& node) {
  if (node.params == nullptr) return std::nullopt;
  if (node.code == abi::builtin_code("STABLEHLO_SCATTER"))
    return static_cast<const abi::StablehloScatterParams*>(node.params)->body;
  if (node.code == abi::builtin_code("STABLEHLO_REDUCE_WINDOW"))
    return static_cast<const abi::StablehloWindowParams*>(node.params)->body;
  return std::nullopt;
}

Combiner combiner_in(Host& host, int subgraph) {
  Combiner found = Combiner::unknown;
  host.visit_subgraph(subgraph, [&](Host& body) {
    const std::vector<int> plan = body.execution_plan();
    if (plan.size() <= 1) found = plan.empty() ? Combiner::replace : combiner_of(body.node(plan[0]));
  });
  return found;
}

}  // namespace slipstream::litert
