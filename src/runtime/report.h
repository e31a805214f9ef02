// What ran where, and why. docs/runtime.md describes the JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/compile.h"

namespace slipstream {

struct NodeReport {
  int index = 0;
  std::string op;
  std::string name;
  std::vector<int> inputs, outputs;
  std::string_view backend;  // Empty if the host runs it.
  bool folded = false;       // Resolved while loading or planning: no step runs it.
  std::vector<BackendRefusal> refusals;
};

struct StepReport {
  std::string_view backend;
  std::string kernel;
  std::vector<int> nodes;
  std::vector<int> sources;  // The steps of the same partition whose results it reads.
  std::string results;       // Their types and shapes, as text.
  Index macs = 0;
  Arithmetic arithmetic = Arithmetic::f32;
  Index bytes = 0;
  Index calls = 0;
  double seconds = 0;
};

struct PartitionReport {
  std::vector<int> nodes;
  Index plans_built = 0;
  Index arena_bytes = 0;
  std::vector<StepReport> steps;
  std::vector<Fallback> fallbacks;
};

struct SubgraphReport {
  int index = 0;
  std::vector<NodeReport> nodes;  // Sorted by index.
  std::vector<PartitionReport> partitions;
};

struct Report {
  std::string_view version;
  std::string_view isa;
  int threads = 1;
  std::vector<std::string_view> backends;
  std::string_view interface;
  std::vector<SubgraphReport> subgraphs;
  Index weights_packed = 0;
};

// `first_step` is the number that the report gives to the first step of its plan.
StepReport describe(const PlannedStep& planned, size_t first_step);

std::string to_json(const Report& report);

}  // namespace slipstream
