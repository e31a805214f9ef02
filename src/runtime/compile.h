// From a graph and the shapes of its inputs to a plan.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/assignment.h"
#include "runtime/engine.h"
#include "runtime/plan.h"

namespace slipstream {

// An operator that a back end had accepted and then failed to compile.
struct Fallback {
  int origin;
  BackendRefusal failure;
  std::string_view backend;  // Where it went instead.
};

struct Compiled {
  std::unique_ptr<Plan> plan;
  std::vector<Fallback> fallbacks;
};

// `inputs` replace the imported graph's: they have their final shapes, and values if a shape depends on them.
// The back ends in `broken` have failed in a run, and pass their shares on. `is_whole` says that no other
// stage and no node of the host's comes before or after the graph.
Compiled compile(const Graph& imported, std::span<const Tensor> inputs, Engine& engine,
                 std::span<const BackendRefusal> broken, bool is_whole);

}  // namespace slipstream
