#include "litert/session.h"

namespace slipstream::litert {

std::string SubgraphRecord::name_of(int node) const {
  std::string name = text("node ", node);
  if (index != 0) name += text(" of subgraph ", index);
  const auto found = nodes.find(node);
  if (found == nodes.end()) return name;
  const NodeReport& known = found->second;
  return printable(text(name, " (", known.op, known.name.empty() ? "" : text(" '", known.name, '\''), ')'));
}

}  // namespace slipstream::litert
