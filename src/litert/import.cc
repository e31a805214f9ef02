#include "litert/import.h"

#include <algorithm>
#include <utility>

#include "abi/litert_ops.h"
#include "graph/limits.h"
#include "graph/shapes.h"
#include "litert/bodies.h"
#include "litert/halves.h"
#include "litert/translate.h"
#include "runtime/assignment.h"
#include "runtime/folding.h"

namespace slipstream::litert {
namespace {

using abi::builtin_code;

// Who gives the reason when a node does not get as far as a back end.
constexpr char kImporter[] = "Slipstream";

bool is_control_flow(const HostNode& node) {
  constexpr int kCodes[] = {builtin_code("IF"), builtin_code("WHILE"), builtin_code("CALL_ONCE"),
                            builtin_code("STABLEHLO_WHILE"), builtin_code("STABLEHLO_CASE")};
  return std::find(std::begin(kCodes), std::end(kCodes), node.code) != std::end(kCodes);
}

class Importer {
 public:
  Importer(Host& host, Session& session, int subgraph)
      : host_(host),
        session_(session),
        is_read_by_host_(session.bodies_of_host_nodes.contains(subgraph)),
        backends_(session.engine.backends),
        graph_(result_.graph),
        plan_(host.execution_plan()),
        facts_(host.tensor_count()) {
    graph_.tensors.resize(facts_.size());
    from_shapes_.resize(facts_.size());
    result_.reports.reserve(plan_.size());
  }

  ImportedSubgraph run(bool is_first_subgraph) {
    for (const int index : plan_) count_uses(host_.node(index));
    find_kept_tensors(is_first_subgraph);
    for (const int index : plan_) import_node(index, host_.node(index));
    find_private_tensors();
    return std::move(result_);
  }

 private:
  struct Facts {
    int readers = 0;
    int writers = 0;
    int folded_readers = 0;
    bool is_spent = false;  // It was folded, and has been dropped again.
    bool is_imported = false;
    bool is_written = false;  // By a node that has been seen.
    bool host_reads = false;
    bool is_widened = false;       // It is float16, and computed in float32.
    Variable* variable = nullptr;  // That it is a handle of.
  };

  bool exists(int tensor) const { return tensor >= 0 && tensor < std::ssize(facts_); }

  void count_uses(const HostNode& node) {
    for (const int tensor : node.inputs) {
      if (exists(tensor)) ++facts_[tensor].readers;
    }
    for (const int tensor : node.outputs) {
      if (exists(tensor)) ++facts_[tensor].writers;
    }
  }

  void import_node(int index, HostNode node) {
    const std::optional<int> body = body_subgraph(node);
    if (body) node.combiner = combiner_in(host_, *body);
    const bool is_claimed = node.code != builtin_code("DELEGATE") && try_to_claim(index, node);
    if (body && !is_claimed) session_.bodies_of_host_nodes.insert(*body);
    for (const int tensor : node.inputs) {
      if (exists(tensor) && !is_claimed) facts_[tensor].host_reads = true;
    }
    for (const int tensor : node.outputs) {
      if (exists(tensor)) facts_[tensor].is_written = true;
    }
  }

  // These are not worth an exception: there may be very many, and the first one reads in the unwinder's tables.
  Refusal common_refusal(const HostNode& node) const {
    if (std::ssize(plan_) > kMaxNodes) return text("its subgraph is past the limit of ", kMaxNodes, " nodes");
    if (is_control_flow(node)) return "the host keeps control flow, and the subgraphs that it calls are delegated";
    return std::nullopt;
  }

  bool try_to_claim(int index, const HostNode& node) {
    NodeReport& report = result_.reports.emplace_back();
    report.index = index;
    report.op = operator_name(node);
    if (!node.outputs.empty() && exists(node.outputs[0])) report.name = host_.tensor(node.outputs[0]).name;
    report.inputs.assign(node.inputs.begin(), node.inputs.end());
    report.outputs.assign(node.outputs.begin(), node.outputs.end());

    ImportedNode imported{result_.claimed.size(), report.outputs};
    if (Refusal reason = common_refusal(node)) {
      report.refusals.push_back({kImporter, std::move(*reason)});
      return false;
    }
    try {
      require(!is_read_by_host_, "the host reads this subgraph as the body of an operator that it keeps");
      require(host_.shows_all_of(node), "this host's opaque interface hides sparse weights and intermediate scales");
      if (!resolve_variable(node, imported) && !resolve_weights(node)) imported.nodes = translate_and_fold(index, node);
      assign(imported.nodes, report);
    } catch (const Error& error) {
      report.refusals.push_back({kImporter, error.what()});
    }
    if (report.backend.empty()) return false;
    if (imported.nodes.empty() && imported.variable == nullptr) drop_spent_operands(node);
    result_.claimed.push_back(index);
    result_.nodes.emplace(index, std::move(imported));
    return true;
  }

  // A long calculation on large constants, such as the resizing of a position embedding, would keep all its steps.
  void drop_spent_operands(const HostNode& folded) {
    constexpr Index kLargeBytes = 64 << 10;
    for (const int id : folded.inputs) {
      if (!exists(id) || ++facts_[id].folded_readers < facts_[id].readers || facts_[id].writers == 0) continue;
      if (!graph_[id].constant || graph_[id].bytes() < kLargeBytes || result_.is_kept[id] || is_exposed(id)) continue;
      graph_[id].constant = nullptr;
      facts_[id].is_spent = true;
    }
  }

  bool is_exposed(int id) {
    if (is_exposed_.empty()) {  // Asking takes time, and most models never need it.
      is_exposed_.resize(facts_.size());
      for (const int index : host_.exposed_tensors()) {
        if (exists(index)) is_exposed_[index] = true;
      }
    }
    return is_exposed_[id];
  }

  const Tensor& tensor(int index) {
    require(exists(index), "one of its tensors does not exist");
    if (!facts_[index].is_imported) graph_[index] = import_tensor(host_, index, session_.constants);
    facts_[index].is_imported = true;
    return graph_[index];
  }

  void import_operands(const HostNode& node) {
    for (const int input : node.inputs) {
      if (input == kNoTensor) continue;
      const bool is_state = tensor(input).is_state;
      const Facts& facts = facts_[input];
      require(facts.writers == (facts.is_written ? 1 : 0), "tensor ", input, " is written twice, or after it is read");
      require(!is_state || (facts.readers == 1 && facts.writers == 0), "variable tensor ", input, " is shared");
    }
    require(!node.outputs.empty(), "it has no result");
    for (const int output : node.outputs) {
      const Tensor& result = tensor(output);
      require(!result.constant && !result.is_state && facts_[output].writers == 1, "its result, tensor ", output,
              ", is constant, variable or written twice");
    }
    for (const int intermediate : node.intermediates) {
      if (intermediate != kNoTensor) tensor(intermediate);
    }
  }

  bool resolve_variable(const HostNode& node, ImportedNode& imported) {
    imported.assigns = node.code == builtin_code("ASSIGN_VARIABLE");
    const bool is_handle = node.code == builtin_code("VAR_HANDLE");
    if (!is_handle && !imported.assigns && node.code != builtin_code("READ_VARIABLE")) return false;
    if (const Refusal& refusal = session_.variables.refusal(host_, session_.constants)) fail(*refusal);
    if (is_handle) {
      require(exists(node.outputs[0]), "it has no result");
      facts_[node.outputs[0]].variable = &session_.variables.named_by(node);
    } else {
      require(exists(node.inputs[0]), "it has no handle");
      imported.variable = facts_[node.inputs[0]].variable;
      imported.value = imported.assigns ? node.inputs[1] : node.outputs[0];
      tensor(imported.value);
    }
    return true;
  }

  // Weights behind a DENSIFY or a DEQUANTIZE keep their stored type until they are packed.
  bool resolve_weights(const HostNode& node) {
    const bool densifies = node.code == builtin_code("DENSIFY");
    if (!densifies && node.code != builtin_code("DEQUANTIZE")) return false;
    if (node.inputs.size() != 1 || node.outputs.size() != 1 || !tensor(node.inputs[0]).constant) return false;
    import_operands(node);
    const Tensor& stored = graph_[node.inputs[0]];
    Tensor& result = graph_[node.outputs[0]];
    if (densifies) {
      require(result.type == stored.type, "it changes the type");
      result.constant = stored.constant;
    } else {
      const bool is_narrow = stored.type == DType::f16 || (stored.quantization && bit_width(stored.type) <= 16);
      if (!is_narrow || result.type != DType::f32) return false;
      result.constant = session_.constants.get(stored.constant.get(), stored, [&] {
        return Constant::widening(stored.constant, stored.shape, stored.quantization);
      });
    }
    result.shape = stored.shape;
    return true;
  }

  // A model cannot store an empty constant, such as the shape of a scalar: it looks like an input.
  void recognize_empty_operands(Node& node) {
    for (size_t input = std::max<size_t>(first_shape_operand(node), 1); input < node.inputs.size(); ++input) {
      const TensorId id = node.inputs[input];
      if (!exists(id) || graph_[id].constant || graph_[id].count() > 0) continue;
      if (facts_[id].writers > 0 || host_.tensor(id).has_open_extent) continue;
      node.inputs[input] = graph_.add_constant(graph_[id].type, Dims(graph_[id].shape), nullptr);
    }
  }

  std::vector<Node> translate_at_any_width(const HostNode& source) {
    const auto is_widened = [&](int id) { return exists(id) && facts_[id].is_widened && !graph_[id].constant; };
    if (!should_widen(source, graph_, std::any_of(source.inputs.begin(), source.inputs.end(), is_widened)))
      return translate(source, graph_);
    std::vector<Node> nodes = translate_widened(source, graph_, session_.constants);
    for (const int id : source.outputs) facts_[id].is_widened = graph_[id].type == DType::f16;
    return nodes;
  }

  std::vector<Node> translate_and_fold(int index, const HostNode& source) {
    import_operands(source);
    std::vector<Node> remaining;
    for (Node& node : translate_at_any_width(source)) {
      node.origins = {index};
      recognize_empty_operands(node);
      if (has_only_constant_inputs(graph_, node)) {
        require_evaluator(node);
        specialize_and_fold(graph_, node, backends_);
      } else {
        remaining.push_back(std::move(node));
      }
    }
    return remaining;
  }

  void require_evaluator(const Node& node) const {
    if (is_computed_by_planning(node)) return;
    if (const Refusal refusal = backends_.evaluator->refusal(graph_, node)) fail(*refusal);
  }

  // Leaves the report's back end empty if the nodes cannot all be run.
  void assign(const std::vector<Node>& nodes, NodeReport& report) {
    from_shapes_.resize(graph_.tensors.size());
    const auto is_known = [&](TensorId id) { return id == kNoTensor || graph_[id].constant || from_shapes_[id]; };
    std::optional<size_t> last_backend;
    for (const Node& node : nodes) {
      if (reads_only_shape(node) || std::all_of(node.inputs.begin(), node.inputs.end(), is_known)) {
        require_evaluator(node);
        for (const TensorId id : node.outputs) from_shapes_[id] = true;
      } else if (!is_computed_by_planning(node)) {
        std::vector<BackendRefusal> refusals;
        const size_t backend = first_accepting(backends_, 0, graph_, node, &refusals);
        if (last_backend && backend <= *last_backend) continue;
        if (backend < backends_.listed.size() && is_added_conversion(node, graph_, std::ssize(facts_))) continue;
        last_backend = backend;
        report.refusals = std::move(refusals);
      }
    }
    if (last_backend == backends_.listed.size()) return;
    report.folded = !last_backend;
    report.backend = (last_backend ? backends_.listed[*last_backend] : backends_.evaluator)->name();
  }

  void find_kept_tensors(bool is_first_subgraph) {
    result_.is_kept.resize(facts_.size());
    for (const std::string& wanted : session_.options.kept_tensors) {
      bool found = false;
      for (int index = 0; index < std::ssize(facts_); ++index) {
        if (host_.tensor(index).name != wanted && !(is_first_subgraph && text(index) == wanted)) continue;
        result_.is_kept[index] = found = true;
      }
      if (!found && is_first_subgraph) {
        session_.engine.log(Severity::warning, "keep-tensors names '", wanted, "', which the main subgraph lacks.");
      }
    }
  }

  // The host would have each of these written at every run, only to pass it to another of our partitions.
  void find_private_tensors() {
    result_.is_private.resize(facts_.size());
    const bool is_whole = result_.claimed.size() == plan_.size();  // Then what leaves is an output of the graph.
    for (int index = 0; index < std::ssize(facts_); ++index) {
      const Facts& facts = facts_[index];
      const bool is_only_ours =
          !is_whole && graph_[index].constant && !facts.host_reads && !result_.is_kept[index] && !is_exposed(index);
      result_.is_private[index] = is_only_ours || facts.is_spent || facts.variable != nullptr;
    }
  }

  Host& host_;
  Session& session_;
  const bool is_read_by_host_;
  const Backends& backends_;
  ImportedSubgraph result_;
  Graph& graph_;
  const std::vector<int> plan_;
  std::vector<Facts> facts_;       // By the host's tensors.
  std::vector<bool> is_exposed_;   // The same, once it is known.
  std::vector<bool> from_shapes_;  // By all tensors: planning will find its value.
};

}  // namespace

bool calls_subgraphs(const HostNode& node) {
  return is_control_flow(node) || node.code == builtin_code("STABLEHLO_COMPOSITE");
}

ImportedSubgraph import_subgraph(Host& host, Session& session, int index) {
  return Importer(host, session, index).run(index == 0);
}

}  // namespace slipstream::litert
