// What the importer sees of a LiteRT subgraph, whether the host offers the classic or the opaque interface.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "graph/graph.h"

namespace slipstream::litert {

// What the body of a StableHLO operator does with two elements (bodies.h).
enum class Combiner { unknown, replace, add, mul, min, max };

// Valid only during the host's call.
struct HostNode {
  int code;  // A builtin operator's number.
  int version;
  std::string_view custom_name;
  const void*
      params;  // The builtin's parameter struct, or null. Older hosts allocate shorter ones: never copy it whole.
  std::span<const uint8_t> custom_options;
  std::span<const int> inputs;  // The host's tensor numbers; -1 for an absent one.
  std::span<const int> outputs;
  std::span<const int> intermediates;
  Combiner combiner = Combiner::unknown;  // The importer sets it.
};

}  // namespace slipstream::litert
