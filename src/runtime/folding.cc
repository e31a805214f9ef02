#include "runtime/folding.h"

#include <algorithm>
#include <utility>

#include "base/float_mode.h"
#include "graph/shapes.h"
#include "runtime/assignment.h"
#include "runtime/excerpt.h"
#include "runtime/node_error.h"
#include "runtime/plan.h"

namespace slipstream {
namespace {

// The evaluator is slow, so large copies and plain arithmetic go to the first listed back end on the CPU. No back end
// but the evaluator takes a node of only constants, so this then makes inputs of the operands, and lists their data.
const Backend& choose_evaluator(Graph& part, const Backends& backends, std::vector<void*>& addresses) {
  constexpr Index kManyElements = 16 << 10;
  const Node& node = part.nodes.front();
  const bool is_plain =
      node.is<ops::Binary>() || node.is<ops::Convert>() || node.is<ops::Transpose>() || node.is<ops::Broadcast>();
  const auto found = std::find_if(backends.listed.begin(), backends.listed.end(),
                                  [](const Backend* backend) { return !is_external(*backend); });
  if (!is_plain || part.output(node).count() < kManyElements || found == backends.listed.end())
    return *backends.evaluator;
  for (TensorId id = 0; id < std::ssize(part.tensors); ++id) {
    if (!part[id].constant) continue;
    addresses.push_back(const_cast<void*>(part[id].constant->data()));  // The whole graph keeps it alive.
    part[id].constant = nullptr;
    part.inputs.push_back(id);
  }
  return (*found)->refusal(part, node) ? *backends.evaluator : **found;
}

void evaluate(Graph& graph, const Node& node, const Backends& backends) {
  Excerpt part = cut_out(graph, {node}, node.outputs);
  std::vector<void*> addresses;
  const Backend& evaluator = choose_evaluator(part.graph, backends, addresses);
  WeightCache weights;
  std::vector<Share> shares;
  shares.push_back(
      {evaluator.name(), evaluator.compile(part.graph, {weights, 1}), part.graph.inputs, part.graph.outputs});
  Plan plan(part.graph, std::move(shares), 1);

  std::vector<Buffer> results;
  for (const TensorId id : node.outputs) addresses.push_back(results.emplace_back(graph[id].bytes()).data());
  Arena arena;
  ThreadPool pool(1);
  const KernelFloatMode mode;
  plan.run(addresses.data(), arena, pool);
  for (size_t position = 0; position < results.size(); ++position) {
    Tensor& output = graph[node.outputs[position]];
    output.constant = Constant::owning(std::move(results[position]), output.type, output.shape);
  }
}

bool fold(Graph& graph, const Node& node, const Backends& backends) {
  if (graph.output(node).constant) return true;
  if (std::all_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) { return graph[id].count() == 0; })) {
    for (const TensorId id : node.outputs) {
      graph[id].constant = Constant::owning(Buffer(0), graph[id].type, graph[id].shape);
    }
    return true;
  }
  if (!has_only_constant_inputs(graph, node)) return false;
  if (node.is<ops::Reshape>()) {
    graph[node.outputs[0]].constant = graph.input(node).constant;
  } else {
    evaluate(graph, node, backends);
  }
  return true;
}

}  // namespace

bool has_only_constant_inputs(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](TensorId id) { return id == kNoTensor || graph[id].constant; });
}

bool is_computed_by_planning(const Node& node) { return reads_only_shape(node) || first_shape_operand(node) == 0; }

bool specialize_and_fold(Graph& graph, Node& node, const Backends& backends) {
  try {
    specialize(graph, node);
    return fold(graph, node, backends);
  } catch (const Error& error) {
    throw NodeError(error, node.origins);
  }
}

std::vector<NodeId> remove_needless_nodes(Graph& graph, const std::vector<bool>& folded) {
  std::vector<bool> needed(graph.tensors.size());
  for (const TensorId id : graph.outputs) needed[id] = true;
  const auto is_needed = [&](TensorId id) -> bool { return needed[id]; };
  const auto is_state = [&](TensorId id) { return id != kNoTensor && graph[id].is_state; };

  std::vector<NodeId> kept;
  for (auto position = static_cast<NodeId>(graph.nodes.size()); position-- > 0;) {
    const Node& node = graph.nodes[position];
    if (folded[position]) continue;
    if (std::none_of(node.outputs.begin(), node.outputs.end(), is_needed) &&
        std::none_of(node.inputs.begin(), node.inputs.end(), is_state)) {
      continue;
    }
    kept.push_back(position);
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor) needed[id] = true;
    }
  }
  std::reverse(kept.begin(), kept.end());
  for (NodeId place = 0; place < std::ssize(kept); ++place) {
    if (kept[place] != place) graph.nodes[place] = std::move(graph.nodes[kept[place]]);
  }
  graph.nodes.erase(graph.nodes.begin() + std::ssize(kept), graph.nodes.end());
  return kept;
}

}  // namespace slipstream
