#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <utility>

#include "backends/reference/kernel.h"
#include "graph/shapes.h"

namespace slipstream {
namespace {

using reference::Array;
using reference::Kernel;
using reference::Operands;

const Kernel* kernel_for(const Node& node) {
  static const OpTable<Kernel> table = {
      reference::elementwise_kernels(), reference::convolution_kernels(), reference::pooling_kernels(),
      reference::movement_kernels(),    reference::gather_kernels(),      reference::reduction_kernels(),
      reference::recurrent_kernels(),   reference::signal_kernels(),      reference::detection_kernels(),
      reference::scatter_kernels(),
  };
  return table.find(node.op);
}

// These become constants or other operators when they are specialised.
bool needs_no_kernel(const Node& node) {
  return node.is<ops::Squeeze>() || node.is<ops::ExpandDims>() || node.is<ops::StridedSlice>() ||
         node.is<ops::Reverse>() || reads_only_shape(node) || first_shape_operand(node) == 0;
}

std::vector<Array> describe(const Graph& graph, const std::vector<TensorId>& ids) {
  std::vector<Array> arrays;
  arrays.reserve(ids.size());
  for (const TensorId id : ids) arrays.push_back(id == kNoTensor ? Array{} : Array{graph[id], nullptr, true});
  return arrays;
}

void bind(std::vector<Array>& arrays, void* const* addresses) {
  for (Array& array : arrays) array.data = static_cast<std::byte*>(*addresses++);
}

Step make_step(const Graph& graph, const Node& node, Rounding rounding) {
  const Kernel* kernel = kernel_for(node);
  require(kernel != nullptr, "CpuRef has no kernel for operator ", node.op.index());
  Step step{std::string(kernel->name), node.origins, node.inputs, node.outputs};
  const Operands unbound{describe(graph, node.inputs), describe(graph, node.outputs), rounding};
  const bool has_work = std::any_of(unbound.outputs.begin(), unbound.outputs.end(),
                                    [](const Array& output) { return output.count() > 0; });
  step.run = [kernel, op = node.op, unbound, has_work](const Frame& frame) {
    if (!has_work) return;
    Operands operands = unbound;
    bind(operands.inputs, frame.inputs);
    bind(operands.outputs, frame.outputs);
    if (operands.rounding == Rounding::fixed_point && reference::run_in_fixed_point(op, operands)) return;
    kernel->run(op, operands);
  };
  return step;
}

class ReferenceBackend final : public Backend {
 public:
  std::string_view name() const override { return "CpuRef"; }

  Refusal refusal(const Graph& /*graph*/, const Node& node) const override {
    if (kernel_for(node) != nullptr || needs_no_kernel(node)) return std::nullopt;
    return "it has no kernel for the operator";
  }

  Program compile(Graph share, const CompileContext& context) const override {
    Program program{std::move(share)};
    for (const Node& node : program.graph.nodes) {
      program.steps.push_back(make_step(program.graph, node, context.rounding));
    }
    return program;
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace slipstream
