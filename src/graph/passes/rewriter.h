// The frame of every pass: the graph is rebuilt node by node, and a rule may put something else in a node's place.
//
// A rule only looks back, and never edits what is already there. To fuse a node with its producer it emits the fused
// node, and the producer is dropped at the end unless something still reads it. The origins of a dropped node pass to
// its first reader. So the count of readers decides whether a rewrite pays, never whether it is right.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace slipstream::passes {

class Rewriter;

// Returns true once it has defined all the node's outputs, by `emit` or `replace`; false keeps the node.
using Rule = std::function<bool(Rewriter&, const Node&)>;

// Returns whether the rule took any node.
bool rewrite(Graph& graph, const Rule& rule);

// The same, but only if the graph has one of these operators. Most passes have nothing to do in most models.
template <class... Needed>
bool rewrite_if_any(Graph& graph, const Rule& rule) {
  for (const Node& node : graph.nodes) {
    if ((node.is<Needed>() || ...)) return rewrite(graph, rule);
  }
  return false;
}

class Rewriter {
 public:
  // Adding a tensor invalidates the reference.
  const Tensor& operator[](TensorId id) const { return graph_[id]; }
  Dims shape(TensorId id) const { return graph_[id].shape; }
  Index count(TensorId id) const { return graph_[id].count(); }
  // Whether the same stored value means the same number in both, wherever it lies.
  bool same_encoding(TensorId a, TensorId b) const;
  // The real number in a constant of one element, if that is float32 or quantised.
  std::optional<float> scalar(TensorId id) const;

  // Null for inputs and constants. Nodes stay where they are for the whole pass.
  const Node* producer(TensorId id) const { return position(id) == kNoNode ? nullptr : &nodes_[position(id)]; }
  NodeId position(TensorId id) const { return facts_[id].producer; }
  // The producer, if it is of this kind.
  template <class T>
  const Node* made_by(TensorId id) const {
    const Node* node = producer(id);
    return node != nullptr && node->is<T>() ? node : nullptr;
  }
  // The same, if also only one node reads the tensor.
  template <class T>
  const Node* made_only_for_reader_by(TensorId id) const {
    return has_one_reader(id) ? made_by<T>(id) : nullptr;
  }
  bool has_one_reader(TensorId id) const { return facts_[id].readers == 1 && !facts_[id].is_output; }
  // The tensor of which this one is a Reshape with the same encoding, or else itself.
  TensorId before_reshapes(TensorId id) const;

  TensorId add(Tensor tensor);
  void emit(Node node);
  // Emits a node with a new result, which has the type and quantisation of `like`.
  TensorId emit(const Op& op, std::vector<TensorId> inputs, TensorId like, const Dims& shape);
  // These emit as little as will do, perhaps nothing.
  TensorId reshape(TensorId id, const Dims& shape);
  TensorId transpose(TensorId id, const Dims& permutation);
  // Defines `output` as the stored values of `value`, whose shape and quantisation may differ. Returns the tensor that
  // its readers will see.
  TensorId replace(TensorId output, TensorId value);

 private:
  friend bool rewrite(Graph& graph, const Rule& rule);

  struct Facts {
    TensorId current;  // What stands for this tensor now.
    NodeId producer = kNoNode;
    int readers = 0;
    bool is_output = false;
  };

  explicit Rewriter(Graph& graph);
  TensorId current(TensorId id) const;
  std::vector<char> live_nodes() const;

  Graph& graph_;
  std::deque<Node> nodes_;
  std::vector<Facts> facts_;
  TensorId first_fresh_ = 0;  // Tensors from here on were made for the node in hand.
};

}  // namespace slipstream::passes
