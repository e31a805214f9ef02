// Turns the nodes of a simplified graph into steps.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "base/file_pages.h"
#include "graph/graph.h"
#include "kernels/gemm.h"
#include "kernels/table.h"
#include "runtime/backend.h"

namespace slipstream::cpu {

struct Chain;

// The weights that a later layer reads first. Earlier ones fetch them into the cache as they compute.
struct NextWeights {
  kernels::Upcoming memory;
  bool are_divided = false;  // Each thread reads its own share.
};

class Builder {
 public:
  Builder(Graph simplified, const kernels::Table& table, const CpuOptions& cpu_options, const CompileContext& context);

  // Builders may add tensors, but change no node.
  Graph graph;
  const Uses uses;
  const kernels::Table& kernels;
  const CpuOptions options;
  WeightCache& weights;
  const int threads;
  const Rounding rounding;
  const Index matrix_bytes;  // The weights of all fully connected layers, as stored.
  const Index weight_bytes;  // With those of all convolutions.
  // Held by the last chain that was made, and filled in by the next.
  std::shared_ptr<NextWeights> next_weights;
  // The chains that could find the bounds of the images that they write: see conv/image_bounds.h.
  std::map<TensorId, std::shared_ptr<Chain>> bounds_finders;

  // Those of AVX2 where `kernels` have 512 bits, and else the same. Half a wide vector goes as fast there, or faster.
  const kernels::Table& narrower_kernels() const;
  const kernels::Table& kernels_for(Index floats) const {
    return 2 * floats <= kernels.lanes ? narrower_kernels() : kernels;
  }

  const Node& node(NodeId id) const { return graph.nodes[id]; }
  bool is_taken(NodeId id) const { return taken_[id]; }
  // The untaken node that alone reads the tensor, if it is no graph output; else kNoNode.
  NodeId free_reader(TensorId id) const;
  // The untaken node that makes the tensor, if that has one reader and is no graph output; else kNoNode.
  NodeId free_producer(TensorId id) const;

  // Takes the nodes, and runs the step where the last of them stood, after steps that were put there earlier. So only
  // that node's results may be read by nodes before it. Sets the step's origins.
  void emit(const std::vector<NodeId>& nodes, Step step);
  // Takes nodes that need no step.
  void take(const std::vector<NodeId>& nodes);

  // Whether the tensor can still be made a view: it is no constant, input, output or view.
  bool can_be_view(TensorId id) const;
  void alias(TensorId view, TensorId base, Index offset = 0);

  // An input of a Concat that its producer writes straight into the Concat's output. It has no memory of its own.
  void mark_concatenated(TensorId id) { concatenated_.insert(id); }
  bool is_concatenated(TensorId id) const { return concatenated_.contains(id); }

  Program finish() &&;

  // Takes what has been read of a constant out of the process, if it lies in the model's file.
  void release_pages(const Constant& constant) const;

 private:
  void release_packed_weights(const std::vector<NodeId>& nodes, const Step& step);

  mutable FilePages model_pages_;
  Index packings_seen_;
  std::vector<bool> taken_;
  std::vector<bool> has_home_;
  std::set<TensorId> concatenated_;
  std::vector<std::pair<NodeId, Step>> steps_;
  std::vector<Alias> aliases_;
};

// A group of operators that CpuAcc runs. cpu_backend.cc lists the families.
struct Family {
  // Whether it can run this imported node, and what the passes make of it, for every valid shape. Null if the family
  // only fuses nodes that others accept.
  bool (*accepts)(const Graph& graph, const Node& node);
  // Offered each untaken node in order. If it runs the node, it takes it, with any others that it fuses.
  void (*build)(Builder& builder, NodeId id);
};

}  // namespace slipstream::cpu
