#include "runtime/compile.h"

#include <algorithm>
#include <new>
#include <utility>

#include "graph/batch.h"
#include "runtime/excerpt.h"
#include "runtime/external_backend.h"
#include "runtime/folding.h"
#include "runtime/node_error.h"
#include "runtime/turns.h"

namespace slipstream {
namespace {

// Hands a specialised graph to the back ends, share by share.
class ShareCompiler {
 public:
  ShareCompiler(const Graph& imported, const Graph& graph, std::vector<NodeId> imported_position, Engine& engine,
                std::span<const BackendRefusal> broken, bool is_whole)
      : imported_(imported),
        graph_(graph),
        uses_(graph),
        imported_position_(std::move(imported_position)),
        engine_(engine),
        broken_(broken),
        is_whole_(is_whole) {}

  Compiled run(Index turns) {
    std::vector<NodeId> nodes;
    for (NodeId node = 0; node < std::ssize(graph_.nodes); ++node) {
      nodes.push_back(node);
      backend_of_node_.push_back(next_backend(node, 0));
    }
    compile_all(nodes);
    return {std::make_unique<Plan>(graph_, std::move(shares_), engine_.pool.threads(), turns), std::move(fallbacks_)};
  }

 private:
  size_t next_backend(NodeId node, size_t first) const {
    return first_accepting(engine_.backends, first, imported_, imported_.nodes[imported_position_[node]]);
  }

  // A node that no listed back end takes was claimed as shape arithmetic, whose inputs now come from elsewhere.
  const Backend& backend_of(NodeId node) const {
    const Backends& backends = engine_.backends;
    return *(backend_of_node_[node] < backends.listed.size() ? backends.listed[backend_of_node_[node]]
                                                             : backends.evaluator);
  }

  void compile_all(const std::vector<NodeId>& nodes) {
    for (const std::vector<NodeId>& share : group_into_shares(graph_, uses_, nodes, backend_of_node_)) {
      const Backend& backend = backend_of(share.front());
      const auto is_this = [&](const BackendRefusal& failure) { return failure.backend == backend.name(); };
      if (const auto failure = std::find_if(broken_.begin(), broken_.end(), is_this); failure != broken_.end()) {
        pass_on(share, *failure);
        compile_all(share);
        continue;
      }
      Excerpt part = cut_out(graph_, uses_, share);
      if (Refusal reason = why_declined(backend, share, part.graph)) {
        pass_on(share, {std::string(backend.name()), std::move(*reason)}, Severity::info);
        compile_all(share);
        continue;
      }
      try {
        Program program =
            backend.compile(std::move(part.graph), {engine_.weights, engine_.pool.threads(), engine_.rounding});
        shares_.push_back({backend.name(), std::move(program), std::move(part.inputs), std::move(part.outputs)});
      } catch (const std::bad_alloc&) {
        throw;  // A shortage may pass, but a plan on a slower back end would stay.
      } catch (const std::exception& error) {
        pass_on(share, {std::string(backend.name()), text("it failed to compile: ", error.what())});
        compile_all(share);
      }
    }
  }

  Refusal why_declined(const Backend& backend, const std::vector<NodeId>& share, const Graph& excerpt) const {
    const auto* external = dynamic_cast<const ExternalBackend*>(&backend);
    if (external == nullptr || (is_whole_ && share.size() == graph_.nodes.size())) return std::nullopt;
    Refusal reason = external->declines_island(excerpt);
    const auto has_next = [&](NodeId node) {
      return next_backend(node, backend_of_node_[node] + 1) < engine_.backends.listed.size();
    };
    return reason && std::all_of(share.begin(), share.end(), has_next) ? reason : std::nullopt;
  }

  void pass_on(const std::vector<NodeId>& share, const BackendRefusal& failure, Severity severity = Severity::warning) {
    for (const NodeId node : share) {
      backend_of_node_[node] = next_backend(node, backend_of_node_[node] + 1);
      if (backend_of_node_[node] == engine_.backends.listed.size()) {
        const Error error(text("no back end is left after ", failure.backend, ": ", failure.reason));
        throw NodeError(error, share.size() == 1 ? graph_.nodes[node].origins : std::vector<int>{});
      }
      for (const int origin : graph_.nodes[node].origins) {
        fallbacks_.push_back({origin, failure, backend_of(node).name()});
      }
    }
    engine_.log(severity, share.size(), " nodes move on from ", failure.backend, ": ", failure.reason);
  }

  const Graph& imported_;
  const Graph& graph_;
  const Uses uses_;
  const std::vector<NodeId> imported_position_;
  Engine& engine_;
  const std::span<const BackendRefusal> broken_;
  const bool is_whole_;
  std::vector<size_t> backend_of_node_;
  std::vector<Share> shares_;
  std::vector<Fallback> fallbacks_;
};

}  // namespace

Compiled compile(const Graph& imported, std::span<const Tensor> inputs, Engine& engine,
                 std::span<const BackendRefusal> broken, bool is_whole) {
  Graph graph = imported;
  for (size_t position = 0; position < inputs.size(); ++position) graph[graph.inputs[position]] = inputs[position];
  std::vector<bool> folded;
  for (Node& node : graph.nodes) folded.push_back(specialize_and_fold(graph, node, engine.backends));
  std::vector<NodeId> kept = remove_needless_nodes(graph, folded);
  // A device is better off with the whole batch.
  const Index turns = has_external(engine.backends) ? 1 : choose_turns(graph);
  if (turns > 1) shrink_to_part(graph, turns);
  return ShareCompiler(imported, graph, std::move(kept), engine, broken, is_whole).run(turns);
}

}  // namespace slipstream
