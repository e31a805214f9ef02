// The operators that GpuAcc runs, by family.
#pragma once

#include "backends/opencl/builder.h"
#include "runtime/backend.h"

namespace slipstream::opencl {

struct Family {
  // Whether the operator is one of the family's, as imported or as specialised.
  bool (*has)(const Node& node);
  // Of a node that it has. The types of the operands are for it to check.
  Refusal (*refusal)(const Graph& graph, const Node& node);
  // Adds the launches of a node whose result is not empty.
  void (*lower)(Builder& builder, const Node& node);
};

extern const Family kProductFamily, kAttentionFamily, kWindowFamily, kReductionFamily, kMovementFamily,
    kElementwiseFamily;

template <class... Ops>
bool is_one_of(const Node& node) {
  return (node.is<Ops>() || ...);
}

// Names the tensor's type, and its quantisation if that is the trouble.
std::string no_kernel_for(const Tensor& tensor);

// Null if the operator belongs to none.
const Family* family_of(const Node& node);

// Turns a simplified graph into launches.
Schedule lower(const Graph& graph, const Target& target, WeightCache& weights);

}  // namespace slipstream::opencl
