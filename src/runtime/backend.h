#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/rounding.h"
#include "runtime/step.h"
#include "runtime/weight_cache.h"

namespace slipstream {

struct CompileContext {
  WeightCache& weights;
  int threads;  // Of the pool that the steps will be given.
  Rounding rounding = Rounding::float32;
};

// Why a back end does not take a node, in words for the user; nothing if it does.
using Refusal = std::optional<std::string>;

// A way to run operators. It gets its options when it is made, and keeps nothing about any one model.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;

  // Sees the node as imported. Only constants' shapes are final, so accepting promises to run it for all valid ones.
  virtual Refusal refusal(const Graph& graph, const Node& node) const = 0;

  // Compiles accepted nodes, specialised for one set of shapes. None has only constant inputs or only empty outputs.
  // If this throws, the share goes to the next back end.
  virtual Program compile(Graph share, const CompileContext& context) const = 0;
};

}  // namespace slipstream
