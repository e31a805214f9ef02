#include "litert/partition_graph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "litert/halves.h"
#include "runtime/excerpt.h"

namespace slipstream::litert {
namespace {

// Follows the accesses of one partition.
class VariableFlow {
 public:
  explicit VariableFlow(const Graph& graph) : graph_(graph) {}

  void assign(Variable* variable, TensorId value) {
    if (std::find(assigned_.begin(), assigned_.end(), variable) == assigned_.end()) assigned_.push_back(variable);
    latest_[variable] = resolved(value);
  }

  void read(Variable* variable, TensorId result, int origin, std::vector<Node>& nodes) {
    const auto [latest, is_first] = latest_.try_emplace(variable, result);
    if (is_first) {
      first_reads_[result] = variable;
      return;
    }
    const Tensor& value = graph_[latest->second];
    require(value.type == graph_[result].type, "node ", origin, " reads a variable of ", value.type, " as ",
            graph_[result].type);
    if (value.quantization == graph_[result].quantization) {
      forwarded_[result] = latest->second;
    } else {
      nodes.push_back({ops::Bitcast{}, {latest->second}, {result}, {origin}});
    }
  }

  TensorId resolved(TensorId id) const {
    const auto found = forwarded_.find(id);
    return found != forwarded_.end() ? found->second : id;
  }

  Variable* read_into(TensorId id) const {
    const auto found = first_reads_.find(id);
    return found != first_reads_.end() ? found->second : nullptr;
  }

  const std::vector<Variable*>& assigned() const { return assigned_; }
  TensorId latest(Variable* variable) const { return latest_.at(variable); }

 private:
  const Graph& graph_;
  std::vector<Variable*> assigned_;
  std::unordered_map<Variable*, TensorId> latest_;
  std::unordered_map<TensorId, Variable*> first_reads_;
  std::unordered_map<TensorId, TensorId> forwarded_;
};

}  // namespace

PartitionGraph cut_partition(ImportedSubgraph& imported, std::span<const int> nodes, std::span<const int> outputs) {
  const Graph& whole = imported.graph;
  PartitionGraph partition{{}, {nodes.begin(), nodes.end()}, {}, {}};
  std::sort(partition.nodes.begin(), partition.nodes.end(),
            [&](int a, int b) { return imported.nodes.at(a).order < imported.nodes.at(b).order; });

  VariableFlow flow(whole);
  std::vector<Node> ours;
  ours.reserve(nodes.size());
  std::vector<int> written(outputs.begin(), outputs.end());
  for (const int index : partition.nodes) {
    ImportedNode& source = imported.nodes.at(index);
    if (source.assigns) {
      flow.assign(source.variable, source.value);
    } else if (source.variable != nullptr) {
      flow.read(source.variable, source.value, index, ours);
    }
    for (Node& node : std::exchange(source.nodes, {})) {
      for (TensorId& id : ours.emplace_back(std::move(node)).inputs) id = flow.resolved(id);
    }
    for (const int result : source.results) {
      if (!imported.is_kept[result]) continue;
      if (std::find(outputs.begin(), outputs.end(), result) == outputs.end()) written.push_back(result);
    }
  }
  bypass_conversions(ours, whole, std::ssize(imported.is_kept));

  std::vector<TensorId> results;
  for (const int tensor : written) {
    if (imported.is_private[tensor]) continue;
    results.push_back(flow.resolved(tensor));
    partition.outputs.push_back({tensor, nullptr, whole[tensor].type, whole[tensor].shape, imported.is_kept[tensor]});
  }
  for (Variable* variable : flow.assigned()) {
    const TensorId id = results.emplace_back(flow.latest(variable));
    partition.outputs.push_back({id, variable, whole[id].type, whole[id].shape, false});
  }

  Excerpt part = cut_out(whole, std::move(ours), std::move(results));
  for (const TensorId id : part.inputs) {
    require(id < std::ssize(imported.is_kept), "an operator reads a result that is never computed");
    partition.inputs.push_back({id, flow.read_into(id), whole[id].type, whole[id].shape, false});
  }
  partition.graph = std::move(part.graph);
  return partition;
}

}  // namespace slipstream::litert
