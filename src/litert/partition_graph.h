// The graph of one partition, and where its inputs and outputs live.
#pragma once

#include <span>
#include <vector>

#include "litert/import.h"

namespace slipstream::litert {

// An input or an output: a variable, or else a tensor of the host's.
struct Terminal {
  int tensor;
  Variable* variable;
  DType type;
  Dims imported_shape;
  bool is_kept;
};

struct PartitionGraph {
  Graph graph;
  std::vector<int> nodes;
  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
};

// A variable's first read becomes an input and its last assignment an output, so no back end ever sees one.
// The nodes are moved out of `imported`.
PartitionGraph cut_partition(ImportedSubgraph& imported, std::span<const int> nodes, std::span<const int> outputs);

}  // namespace slipstream::litert
