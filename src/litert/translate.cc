#include "litert/translate.h"

#include <utility>

#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

constexpr std::span<const Rule> (*kFamilies[])() = {
    elementwise_rules, convolution_rules, pooling_rules, movement_rules,  reduction_rules, recurrent_rules,
    signal_rules,      detection_rules,   scatter_rules, stablehlo_rules, composite_rules,
};

Rule::Kind kind_of(const HostNode& node) {
  if (node.code == abi::builtin_code("CUSTOM")) return Rule::custom;
  return node.code == abi::builtin_code("STABLEHLO_COMPOSITE") ? Rule::composite : Rule::builtin;
}

const Rule& rule_for(const HostNode& node) {
  const std::string name = operator_name(node);
  const Rule::Kind kind = kind_of(node);
  for (const auto family : kFamilies) {
    for (const Rule& rule : family()) {
      if (rule.kind == kind && rule.name == name) return rule;
    }
  }
  fail(kind == Rule::composite ? "this composite runs through its decomposition" : "the operator is not supported");
}

}  // namespace

std::string operator_name(const HostNode& node) {
  if (kind_of(node) == Rule::custom && !node.custom_name.empty()) return std::string(node.custom_name);
  if (kind_of(node) == Rule::composite && node.params != nullptr) {
    const char* name = static_cast<const abi::CompositeParams*>(node.params)->name;
    if (name != nullptr) return name;
  }
  if (node.code < 0 || node.code >= std::ssize(abi::kBuiltinNames)) return text("BUILTIN_", node.code);
  return std::string(abi::kBuiltinNames[node.code]);
}

std::vector<Node> translate(const HostNode& node, Graph& graph) {
  const Rule& rule = rule_for(node);
  require(node.version <= rule.max_version, "version ", node.version, " of the operator is newer than the known ",
          rule.max_version);
  Translation translation(node, graph);
  rule.translate(translation);
  return std::move(translation.nodes);
}

}  // namespace slipstream::litert
