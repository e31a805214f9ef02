// Reads a subgraph from the host, and decides which of its nodes to claim.
#pragma once

#include <unordered_map>
#include <vector>

#include "litert/host.h"
#include "litert/session.h"

namespace slipstream::litert {

// A claimed node of the host's. It has either our nodes, or an access to a variable, or nothing left to do.
struct ImportedNode {
  size_t order;  // Among the claimed ones.
  std::vector<int> results;
  std::vector<Node> nodes = {};
  Variable* variable = nullptr;
  bool assigns = false;
  TensorId value = kNoTensor;  // What is read into, or assigned from.
};

struct ImportedSubgraph {
  Graph graph;  // Only tensors: the host's under their own numbers, and then ours.
  std::vector<int> claimed;
  std::unordered_map<int, ImportedNode> nodes;
  std::vector<NodeReport> reports;
  // By the host's tensor numbers:
  std::vector<bool> is_kept;     // The user asked to read it.
  std::vector<bool> is_private;  // A handle or a folded constant that only our own nodes read.
};

// Such a node does no arithmetic of its own, and its subgraphs are delegated in their turn.
bool calls_subgraphs(const HostNode& node);

// Constants are folded here, so that every partition sees weights as weights.
ImportedSubgraph import_subgraph(Host& host, Session& session, int index);

}  // namespace slipstream::litert
