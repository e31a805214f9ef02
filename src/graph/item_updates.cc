#include "graph/item_updates.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace slipstream {
namespace {

// Each function follows a tensor back through one kind of node, and gives kNoTensor or null if it is not of that form.
class ItemMatcher {
 public:
  explicit ItemMatcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  // The list, the item and the index, if the node is such an update. `origins` gains those of the two slices.
  std::optional<std::vector<TensorId>> match(const Node& node, std::vector<int>& origins) const {
    if (!is_concat_of(node, 3)) return std::nullopt;
    const Node *head = made_by<ops::Slice>(node.inputs[0], 3), *tail = made_by<ops::Slice>(node.inputs[2], 3);
    const Node* item = made_by<ops::ExpandDims>(node.inputs[1], 2);
    if (head == nullptr || tail == nullptr || item == nullptr || head->inputs[0] != tail->inputs[0])
      return std::nullopt;
    if (!is_all(item->inputs[1], 0) || !is_all(head->inputs[1], 0) || !is_all(tail->inputs[2], -1)) return std::nullopt;
    const TensorId list = head->inputs[0], index = leading(head->inputs[2], -1);
    if (index == kNoTensor || index != one_less_than(leading(tail->inputs[1], 0))) return std::nullopt;
    if (!graph_[index].shape.empty() || is_packed(graph_[list].type)) return std::nullopt;
    for (const TensorId part : node.inputs) {
      if (graph_[part].quantization != graph_.output(node).quantization) return std::nullopt;
    }
    for (const Node* slice : {head, tail}) origins.insert(origins.end(), slice->origins.begin(), slice->origins.end());
    return std::vector<TensorId>{list, node.inputs[1], index};
  }

 private:
  static bool is_concat_of(const Node& node, size_t parts) {
    return node.is<ops::Concat>() && node.as<ops::Concat>()->axis == 0 && node.inputs.size() == parts;
  }

  template <class T>
  const Node* made_by(TensorId id, size_t inputs) const {
    if (id == kNoTensor || uses_.producer[id] == kNoNode) return nullptr;
    const Node& node = graph_.nodes[uses_.producer[id]];
    return node.is<T>() && node.inputs.size() == inputs ? &node : nullptr;
  }

  bool is_all(TensorId id, Index value) const {
    if (id == kNoTensor || !graph_[id].constant || (graph_[id].type != DType::i32 && graph_[id].type != DType::i64))
      return false;
    const std::vector<Index> values = graph_[id].constant->integers();
    return std::all_of(values.begin(), values.end(), [&](Index each) { return each == value; });
  }

  // The x of [x, rest, rest...].
  TensorId leading(TensorId vector, Index rest) const {
    const Node* concat = made_by<ops::Concat>(vector, 2);
    if (concat == nullptr || !is_all(concat->inputs[1], rest)) return kNoTensor;
    const Node* reshape = made_by<ops::Reshape>(concat->inputs[0], 2);
    return reshape != nullptr && is_all(reshape->inputs[1], 1) ? reshape->inputs[0] : kNoTensor;
  }

  // The x of x + 1.
  TensorId one_less_than(TensorId id) const {
    const Node* sum = made_by<ops::Binary>(id, 2);
    if (sum == nullptr || !is_all(sum->inputs[1], 1)) return kNoTensor;
    const ops::Binary& op = *sum->as<ops::Binary>();
    return op.kind == ops::Binary::add && op.activation == ops::Clamp{} ? sum->inputs[0] : kNoTensor;
  }

  const Graph& graph_;
  const Uses uses_;
};

}  // namespace

void recognize_item_updates(Graph& graph) {
  const auto may_be_one = [](const Node& node) { return node.is<ops::Concat>() && node.inputs.size() == 3; };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), may_be_one)) return;
  const ItemMatcher matcher(graph);
  for (Node& node : graph.nodes) {
    if (auto operands = matcher.match(node, node.origins)) {
      node.op = ops::DynamicUpdateSlice{};
      node.inputs = std::move(*operands);
    }
  }
}

}  // namespace slipstream
