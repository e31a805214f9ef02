// A stand-in for LiteRT, which checks nothing about a model and gives each tensor exactly its own bytes of the heap.
#pragma once

#include <map>

#include "abi/litert_ops.h"
#include "fuzz/model.h"
#include "litert/host_view.h"
#include "runtime/options.h"
#include "runtime/report.h"

namespace slipstream::fuzz {

constexpr Index kMostHostElements = 1 << 18;  // It has no memory for a larger tensor.

// A node as a host shows it. The node must outlive this.
class ShownNode {
 public:
  explicit ShownNode(const ModelNode& node);
  ShownNode(const ShownNode&) = delete;

  litert::HostNode view;

 private:
  uint64_t params_[50] = {};
};

struct RunOptions {
  Options options = {};
  bool shows_all_results = false;  // Which leaves nothing to fuse.
  Index warm_up_growth = 0;        // If not 0, a run on inputs that are so much higher and wider comes first.
};

struct Value {
  Dims shape;
  Bytes bytes;
};

struct Outcome {
  std::string error;            // The delegate's, or else the host's own.
  bool host_failed = false;     // It had no memory for a tensor.
  std::map<int, Value> values;  // Of the inputs, the states and the results that the host saw.
  SubgraphReport report;
};

// Applies the delegate and invokes once. The results of nodes that are left to the host are zeros.
Outcome run(const Model& model, const RunOptions& options);

}  // namespace slipstream::fuzz
