#include "runtime/report.h"

#include <algorithm>

#include "runtime/json.h"

namespace slipstream {
namespace {

constexpr int kFormat = 1;

std::string numbers(const std::vector<int>& values) {
  return json_array(values, [](int value) { return text(value); });
}

std::vector<int> sorted_set(std::vector<int> values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::string refusal_json(const BackendRefusal& refusal) {
  return json_object({{"backend", json_string(refusal.backend)}, {"reason", json_string(refusal.reason)}});
}

std::string node_json(const NodeReport& node) {
  return json_object({{"index", text(node.index)},
                      {"operator", json_string(node.op)},
                      {"name", json_string(node.name)},
                      {"inputs", numbers(node.inputs)},
                      {"outputs", numbers(node.outputs)},
                      {"backend", node.backend.empty() ? "null" : json_string(node.backend)},
                      {"folded", node.folded ? "true" : "false"},
                      {"refusals", json_array(node.refusals, refusal_json)}});
}

std::string step_json(const StepReport& step) {
  constexpr std::string_view kArithmetic[] = {"f32", "int8", "int16"};
  return json_object({{"backend", json_string(step.backend)},
                      {"kernel", json_string(step.kernel)},
                      {"nodes", numbers(step.nodes)},
                      {"macs", text(step.macs)},
                      {"arithmetic", json_string(kArithmetic[static_cast<int>(step.arithmetic)])},
                      {"bytes", text(step.bytes)},
                      {"calls", text(step.calls)},
                      {"seconds", json_number(step.seconds)}});
}

std::string partition_json(const PartitionReport& partition) {
  return json_object({{"nodes", numbers(partition.nodes)},
                      {"plans_built", text(partition.plans_built)},
                      {"arena_bytes", text(partition.arena_bytes)},
                      {"steps", json_array(partition.steps, step_json)}});
}

std::string subgraph_json(const SubgraphReport& subgraph) {
  return json_object({{"index", text(subgraph.index)},
                      {"nodes", json_array(subgraph.nodes, node_json)},
                      {"partitions", json_array(subgraph.partitions, partition_json)}});
}

}  // namespace

StepReport describe(const PlannedStep& planned, size_t first_step) {
  const Step& step = planned.step;
  std::vector<int> sources = sorted_set(planned.sources);
  for (int& source : sources) source += static_cast<int>(first_step);
  std::string results;
  for (const PlannedStep::Result& result : planned.results) {
    results += text(results.empty() ? "" : ", ", result.type, result.shape);
  }
  return {planned.backend,    step.kernel,    sorted_set(step.origins), std::move(sources),
          std::move(results), step.macs,      step.arithmetic,          planned.bytes,
          planned.calls,      planned.seconds};
}

std::string to_json(const Report& report) {
  return json_object({{"format", text(kFormat)},
                      {"version", json_string(report.version)},
                      {"isa", json_string(report.isa)},
                      {"threads", text(report.threads)},
                      {"backends", json_array(report.backends, json_string)},
                      {"interface", json_string(report.interface)},
                      {"subgraphs", json_array(report.subgraphs, subgraph_json)},
                      {"weights_packed", text(report.weights_packed)}});
}

}  // namespace slipstream
