#include "graph/passes/rewriter.h"

#include <utility>

#include "graph/passes/axes.h"

namespace slipstream::passes {
namespace {

bool only_rearranges(const Node& node) {
  return node.is<ops::Reshape>() || node.is<ops::Transpose>() || node.is<ops::Broadcast>();
}

// (reader, producer) for each operand that a node computes, ordered by reader.
std::vector<std::pair<NodeId, NodeId>> edges_of(const Graph& graph) {
  std::vector<NodeId> producer(graph.tensors.size(), kNoNode);
  std::vector<std::pair<NodeId, NodeId>> edges;
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const TensorId id : graph.nodes[node].inputs) {
      if (id != kNoTensor && producer[id] != kNoNode) edges.emplace_back(node, producer[id]);
    }
    for (const TensorId id : graph.nodes[node].outputs) producer[id] = node;
  }
  return edges;
}

}  // namespace

bool rewrite(Graph& graph, const Rule& rule) {
  const auto edges = edges_of(graph);
  Rewriter rewriter(graph);
  std::deque<Node>& nodes = rewriter.nodes_;
  std::vector<std::vector<int>> origins;  // Of each old node.
  std::vector<NodeId> sources;            // The old node that each new one was emitted for.
  origins.reserve(graph.nodes.size());
  bool took_any = false;
  for (Node& node : graph.nodes) {
    for (TensorId& id : node.inputs) id = rewriter.current(id);
    rewriter.first_fresh_ = static_cast<TensorId>(graph.tensors.size());
    origins.push_back(std::exchange(node.origins, {}));
    if (rule(rewriter, node)) {
      took_any = true;
    } else {
      rewriter.emit(std::move(node));
    }
    sources.resize(nodes.size(), static_cast<NodeId>(origins.size() - 1));
  }

  const std::vector<char> live = rewriter.live_nodes();
  std::vector<Node*> heirs(origins.size(), nullptr);
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node*& heir = heirs[sources[i]];
    if (live[i] != 0 && (heir == nullptr || only_rearranges(*heir))) heir = &nodes[i];
  }
  const std::vector<Node*> own_heirs = heirs;
  for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
    const auto [reader, producer] = *edge;
    if (own_heirs[producer] == nullptr && heirs[reader] != nullptr) heirs[producer] = heirs[reader];
  }
  for (size_t i = 0; i < origins.size(); ++i) {
    if (heirs[i] == nullptr) continue;
    std::vector<int>& inherited = heirs[i]->origins;
    if (inherited.empty()) {
      inherited = std::move(origins[i]);
    } else {
      inherited.insert(inherited.end(), origins[i].begin(), origins[i].end());
    }
  }

  graph.nodes.clear();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (live[i] != 0) graph.nodes.push_back(std::move(nodes[i]));
  }
  return took_any;
}

Rewriter::Rewriter(Graph& graph) : graph_(graph), facts_(graph.tensors.size()) {
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) facts_[id].current = id;
  std::vector<const Node*> last_reader(graph.tensors.size(), nullptr);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor && std::exchange(last_reader[id], &node) != &node) ++facts_[id].readers;
    }
  }
  for (const TensorId id : graph.outputs) facts_[id].is_output = true;
}

// Bits would take a call each, in this code that is compiled to be small.
std::vector<char> Rewriter::live_nodes() const {
  std::vector<char> needed(graph_.tensors.size());
  for (const TensorId id : graph_.outputs) needed[id] = 1;
  std::vector<char> live(nodes_.size());
  for (size_t i = nodes_.size(); i-- > 0;) {
    const Node& node = nodes_[i];
    bool matters = node.outputs.empty();
    for (const TensorId id : node.outputs) matters = matters || needed[id] != 0;
    for (const TensorId id : node.inputs) matters = matters || (id != kNoTensor && graph_[id].is_state);
    live[i] = matters ? 1 : 0;
    for (const TensorId id : node.inputs) {
      if (matters && id != kNoTensor) needed[id] = 1;
    }
  }
  return live;
}

bool Rewriter::same_encoding(TensorId a, TensorId b) const {
  const Tensor& first = graph_[a];
  return first.type == graph_[b].type && first.quantization == graph_[b].quantization && !first.quantization.varying;
}

std::optional<float> Rewriter::scalar(TensorId id) const {
  const Tensor& tensor = graph_[id];
  if (!tensor.constant || tensor.count() != 1) return std::nullopt;
  if (tensor.type == DType::f32) return *tensor.constant->as<float>();
  if (!tensor.quantization || is_floating(tensor.type)) return std::nullopt;
  const Index stored = integer_at(tensor.constant->data(), tensor.type, 0);
  return tensor.quantization.scale_at(0) * static_cast<float>(stored - tensor.quantization.zero_point_at(0));
}

TensorId Rewriter::before_reshapes(TensorId id) const {
  while (const Node* node = made_by<ops::Reshape>(id)) {
    if (!same_encoding(node->inputs[0], id)) break;
    id = node->inputs[0];
  }
  return id;
}

TensorId Rewriter::add(Tensor tensor) {
  const TensorId id = graph_.add(std::move(tensor));
  facts_.push_back({.current = id, .readers = 1});
  return id;
}

TensorId Rewriter::current(TensorId id) const {
  while (id != kNoTensor && facts_[id].current != id) id = facts_[id].current;
  return id;
}

void Rewriter::emit(Node node) {
  for (TensorId& id : node.inputs) id = current(id);
  for (const TensorId id : node.outputs) facts_[id].producer = static_cast<NodeId>(nodes_.size());
  nodes_.push_back(std::move(node));
}

TensorId Rewriter::emit(const Op& op, std::vector<TensorId> inputs, TensorId like, const Dims& shape) {
  const TensorId result = add({graph_[like].type, shape, graph_[like].quantization});
  emit({op, std::move(inputs), {result}});
  return result;
}

TensorId Rewriter::reshape(TensorId id, const Dims& shape) {
  if (graph_[id].shape == shape) return id;
  id = before_reshapes(id);
  if (graph_[id].shape == shape) return id;
  if (!graph_[id].constant) return emit(ops::Reshape{shape}, {id}, id, shape);
  Tensor reshaped = graph_[id];
  reshaped.shape = shape;
  return add(std::move(reshaped));
}

TensorId Rewriter::transpose(TensorId id, const Dims& permutation) {
  const Dims result = permuted(shape(id), permutation);
  if (same_sequence(shape(id), permutation, identity_order(permutation.size()))) return reshape(id, result);
  const Node* earlier = made_by<ops::Transpose>(id);
  if (earlier != nullptr && same_encoding(earlier->inputs[0], id)) {
    return transpose(earlier->inputs[0], permuted(earlier->as<ops::Transpose>()->permutation, permutation));
  }
  return emit(ops::Transpose{permutation}, {id}, id, result);
}

TensorId Rewriter::replace(TensorId output, TensorId value) {
  value = current(value);
  if (same_encoding(output, value) && !graph_[value].constant) value = current(reshape(value, shape(output)));
  const bool alike = same_encoding(output, value) && shape(output) == shape(value);
  if (alike && value >= first_fresh_ && !nodes_.empty() && producer(value) == &nodes_.back()) {
    // Nothing reads the value yet, so its node can write the output directly.
    nodes_.back().outputs[0] = output;
    facts_[output].producer = facts_[value].producer;
    facts_[value].current = output;
    return output;
  }
  if (!alike || facts_[output].is_output) {
    emit({ops::Reshape{shape(output)}, {value}, {output}});
    return output;
  }
  facts_[output].current = value;
  facts_[value].readers += facts_[output].readers - 1;
  return value;
}

}  // namespace slipstream::passes
