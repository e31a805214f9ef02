// The result of a Transpose or Reshape is known as a Form: some earlier tensor holds its elements, in another order or
// shape. An operator that can work on that tensor does, and its result is a Form in turn. The node that puts each Form
// right is emitted at once, and survives only if an operator that needs it reads it.
#include <limits>
#include <unordered_map>
#include <utility>

#include "graph/passes.h"
#include "graph/passes/axes.h"
#include "graph/passes/digits.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

struct Form {
  TensorId stored;  // Of any shape.
  Dims order;       // In which it holds the axes of the tensor that this is a form of.
};

// Where the axes of a tensor are in an operand that holds its elements.
struct Placement {
  TensorId operand;
  int rank;
  Dims axes;  // -1 for an axis of extent 1 that the operand lacks.

  Dims carry(const Dims& values, Index neutral) const { return *carried_over(values, axes, rank, neutral); }
};

bool is_elementwise(const Node& node) {
  return node.is<ops::Clamp>() || node.is<ops::Unary>() || node.is<ops::Binary>() || node.is<ops::Compare>() ||
         node.is<ops::Cast>() || node.is<ops::Convert>() || node.is<ops::FakeQuant>() || node.is<ops::Select>();
}

Dims swapping(int rank, int first, int second) {
  Dims order = identity_order(rank);
  std::swap(order[first], order[second]);
  return order;
}

class Deferrer {
 public:
  bool operator()(Rewriter& graph, const Node& node) {
    graph_ = &graph;
    if (node.inputs.empty() || node.outputs.size() != 1 || !is_ordinary(node.outputs[0])) return false;
    bool any_deferred = false;
    for (const TensorId id : node.inputs) {
      if (id != kNoTensor && !is_ordinary(id)) return false;
      any_deferred = any_deferred || deferred_.contains(id);
    }
    if (node.is<ops::Transpose>() || node.is<ops::Reshape>()) return rearrange(node);
    if (!any_deferred) return false;
    if (is_elementwise(node)) return elementwise(node);
    if (node.is<ops::Concat>()) return concat(node);
    if (node.is<ops::MatMul>()) return matmul(node);
    if (node.is<ops::Attention>()) return attention(node);
    if (!deferred_.contains(node.inputs[0])) return false;
    if (node.is<ops::Pad>()) return pad(node);
    if (node.is<ops::Slice>()) return slice(node);
    if (node.is<ops::Reduce>() || node.is<ops::ArgReduce>()) return reduce(node);
    return (node.is<ops::Softmax>() || node.is<ops::Normalize>()) && along_rows(node);
  }

 private:
  Dims shape(TensorId id) const { return graph_->shape(id); }
  bool is_ordinary(TensorId id) const { return graph_->count(id) > 0 && !(*graph_)[id].quantization.varying; }

  // The form in which the tensor is first computed, with axes of extent 1 prepended up to `rank`.
  Form form_of(TensorId id, int rank = 0) const {
    const auto found = deferred_.find(id);
    Form form = found != deferred_.end() ? found->second : Form{id, identity_order(shape(id).size())};
    while (form.order.size() < rank) {
      for (Index& axis : form.order) ++axis;
      form.order.insert(0, 0);
    }
    return form;
  }

  // A tensor that holds the elements in this order and costs nothing more, if there is one.
  TensorId find(TensorId id, const Dims& order) const {
    const Dims full = with_rank(shape(id), order.size());
    const Form form = form_of(id, order.size());
    if (same_sequence(full, form.order, order)) return form.stored;
    const auto copy = transposed_.find(id);
    const bool fits = copy != transposed_.end() && copy->second.order.size() == order.size() &&
                      same_sequence(full, copy->second.order, order);
    return fits ? copy->second.stored : kNoTensor;
  }

  TensorId in_order(TensorId id, const Dims& order) {
    const TensorId found = find(id, order);
    if (found != kNoTensor) return found;
    return graph_->transpose(graph_->reshape(id, with_rank(shape(id), order.size())), order);
  }

  // The order that leaves the fewest elements to transpose. A tie goes to the plain one.
  Dims cheapest_order(const Node& node) const {
    constexpr Index kNever = std::numeric_limits<Index>::max();
    constexpr size_t kMostCandidates = 4;
    const auto cost = [&](const Dims& order) {
      Index total = 0;
      for (const TensorId id : node.inputs) {
        if (find(id, order) != kNoTensor) continue;
        if ((*graph_)[id].constant) return kNever;
        total += graph_->count(id);
      }
      return total;
    };
    const int rank = shape(node.outputs[0]).size();
    Dims best = identity_order(rank);
    Index least = cost(best);
    for (size_t i = 0; i < std::min(node.inputs.size(), kMostCandidates) && least > 0; ++i) {
      // An operand that is broadcast is cheaper to transpose than the result.
      if (!node.is<ops::Concat>() && graph_->count(node.inputs[i]) < graph_->count(node.outputs[0])) continue;
      const Dims order = form_of(node.inputs[i], rank).order;
      if (const Index price = cost(order); price < least) {
        best = order;
        least = price;
      }
    }
    return best;
  }

  // `form` is that of a tensor of shape `full`, which differs from the output's only in axes of extent 1.
  bool define(TensorId output, Form form, const Dims& full) {
    if (full != shape(output)) form.order = *order_after_reshape(full, form.order, shape(output));
    TensorId value = form.stored;
    const Dims plain = identity_order(form.order.size());
    if (same_sequence(shape(output), form.order, plain)) {
      form.order = plain;
    } else {
      value = graph_->transpose(graph_->reshape(value, permuted(shape(output), form.order)), inverse(form.order));
    }
    const bool is_stored = value == form.stored && shape(value) == shape(output);
    const TensorId seen = graph_->replace(output, value);
    if (!is_stored && seen != form.stored) deferred_.emplace(seen, form);
    last_defined_ = seen;
    return true;
  }

  bool rearrange(const Node& node) {
    const TensorId input = node.inputs[0], output = node.outputs[0];
    if (!graph_->same_encoding(input, output) || (*graph_)[input].constant) return false;
    const Form form = form_of(input);
    if (const auto* transpose = node.as<ops::Transpose>()) {
      define(output, {form.stored, permuted(inverse(transpose->permutation), form.order)}, shape(output));
      if (!deferred_.contains(input)) transposed_.emplace(input, Form{last_defined_, transpose->permutation});
      return true;
    }
    const auto order = order_after_reshape(shape(input), form.order, shape(output));
    if (!order && shuffles(input, form, output)) return true;
    return define(output, order ? Form{form.stored, *order} : Form{input, identity_order(shape(output).size())},
                  shape(output));
  }

  // A reshape that joins axes which lie apart, as shuffles of channels or pixels do, has to move elements. Each new
  // axis goes where its slowest part lay, so an image whose channels were last keeps them there, and stays deferred.
  bool shuffles(TensorId input, const Form& form, TensorId output) {
    if (form.order.size() < 4) return false;
    const Dims result = shape(output);
    const auto axes = digits_by_axis(digits_of(permuted(shape(input), form.order), inverse(form.order)), result);
    if (!axes) return false;
    Dims strides;
    for (const Digits& axis : *axes) strides.push_back(axis.empty() ? 0 : axis.front().stride);
    const Dims order = order_by_strides(result, strides);
    const Digits digits = joined_digits(*axes, order);
    if (order.back() == result.size() - 1 || digits.size() > kMaxRank) return false;
    return define(output, {read_by_digits(*graph_, form.stored, digits), order}, result);
  }

  bool elementwise(const Node& node) {
    const TensorId output = node.outputs[0];
    const Dims order = cheapest_order(node);
    const Dims full = permuted(shape(output), order);
    std::vector<TensorId> inputs = node.inputs;
    for (TensorId& input : inputs) input = in_order(input, order);

    // The node takes the shape of its latest whole operand, whose producer may then run it as an epilogue.
    TensorId latest = kNoTensor;
    for (const TensorId input : inputs) {
      if (graph_->count(input) != elements(full) || (*graph_)[input].constant) continue;
      if (latest == kNoTensor || graph_->position(input) > graph_->position(latest)) latest = input;
    }
    const auto operand_shape = [&](TensorId id, const Dims& target) {
      return operand_after_reshape(permuted(with_rank(shape(id), order.size()), order), full, target);
    };
    Dims target = latest != kNoTensor ? shape(latest) : full;
    for (const TensorId id : node.inputs) {
      if (!operand_shape(id, target)) target = full;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Dims wanted = *operand_shape(node.inputs[i], target);
      if (inputs[i] == latest || with_rank(shape(inputs[i]), target.size()) != wanted) {
        inputs[i] = graph_->reshape(inputs[i], wanted);
      }
    }
    return define(output, {graph_->emit(node.op, std::move(inputs), output, target), order}, shape(output));
  }

  bool concat(const Node& node) {
    const TensorId output = node.outputs[0];
    const Dims order = cheapest_order(node);
    std::vector<TensorId> parts = node.inputs;
    for (TensorId& part : parts) part = graph_->reshape(in_order(part, order), permuted(shape(part), order));
    const ops::Concat moved{static_cast<int>(inverse(order)[node.as<ops::Concat>()->axis])};
    return define(output, {graph_->emit(moved, std::move(parts), output, permuted(shape(output), order)), order},
                  shape(output));
  }

  // Keeps the stored tensor's own shape if it has every axis whose extent changes on the way to `result`.
  Placement place(TensorId id, const Dims& result) {
    const Form form = form_of(id);
    const Dims full = permuted(shape(id), form.order);
    const int rank = shape(form.stored).size();
    const auto matches = matching_axes(full, shape(form.stored));
    if (matches && carried_over(permuted(result, form.order), *matches, rank, 1)) {
      return {form.stored, rank, permuted(*matches, inverse(form.order))};
    }
    return {graph_->reshape(form.stored, full), full.size(), inverse(form.order)};
  }

  // Runs `op` in the node's stead. `result` is the output's shape at the input's rank.
  bool run_placed(const Node& node, const Op& op, const Placement& placement, const Dims& result) {
    std::vector<TensorId> inputs = node.inputs;
    inputs[0] = placement.operand;
    const TensorId stored = graph_->emit(op, std::move(inputs), node.outputs[0], placement.carry(result, 1));
    return define(node.outputs[0], {stored, form_of(node.inputs[0]).order}, result);
  }

  bool pad(const Node& node) {
    const ops::Pad& op = *node.as<ops::Pad>();
    const Dims result = shape(node.outputs[0]);
    const Placement at = place(node.inputs[0], result);
    return run_placed(node, ops::Pad{op.mode, at.carry(op.before, 0), at.carry(op.after, 0)}, at, result);
  }

  bool slice(const Node& node) {
    ops::Slice op = *node.as<ops::Slice>();
    for (int axis = 0; axis < op.step.size(); ++axis) {
      if (op.extent[axis] == 1) op.step[axis] = 1;
    }
    const Placement at = place(node.inputs[0], op.extent);
    return run_placed(node, ops::Slice{at.carry(op.begin, 0), at.carry(op.step, 1), at.carry(op.extent, 1)}, at,
                      op.extent);
  }

  bool reduce(const Node& node) {
    const TensorId input = node.inputs[0], output = node.outputs[0];
    const Form form = form_of(input);
    if (form.order == identity_order(form.order.size())) return false;
    const Dims places = inverse(form.order);
    Dims result = shape(input);
    Op op = node.op;
    Dims stored_result;
    if (auto* reduce = std::get_if<ops::Reduce>(&op)) {
      const uint32_t axes = std::exchange(reduce->axes, 0);
      for (int axis = 0; axis < result.size(); ++axis) {
        if ((axes >> axis & 1) == 0) continue;
        reduce->axes |= 1U << places[axis];
        result[axis] = 1;
      }
      reduce->keep_dims = true;
      stored_result = permuted(result, form.order);
    } else {
      int& axis = std::get<ops::ArgReduce>(op).axis;
      result[axis] = 1;
      axis = static_cast<int>(places[axis]);
      stored_result = permuted(result, form.order);
      stored_result.erase(axis);
    }
    const TensorId operand = graph_->reshape(form.stored, permuted(shape(input), form.order));
    return define(output, {graph_->emit(op, {operand}, output, stored_result), form.order}, result);
  }

  // Operators along the last axis, which may follow any rearrangement of whole rows.
  bool along_rows(const Node& node) {
    const Dims full = shape(node.inputs[0]);
    const Form form = form_of(node.inputs[0]);
    if (full.empty() || form.order.back() != full.size() - 1) return false;
    Dims target = shape(form.stored);
    if (target.empty() || target.back() != full.back()) target = permuted(full, form.order);
    std::vector<TensorId> inputs = node.inputs;
    inputs[0] = graph_->reshape(form.stored, target);
    return define(node.outputs[0], {graph_->emit(node.op, std::move(inputs), node.outputs[0], target), form.order},
                  full);
  }

  // If the operand is computed with these two axes swapped, makes it that tensor.
  bool absorb_swap(TensorId& operand, int first, int second) {
    const Dims full = shape(operand);
    const Form form = form_of(operand);
    const Dims order = swapping(full.size(), first, second);
    if (form.order == identity_order(full.size()) || !same_sequence(full, form.order, order)) return false;
    operand = graph_->reshape(form.stored, permuted(full, order));
    return true;
  }

  bool matmul(const Node& node) {
    // Dynamic-range quantisation goes by the rows as they are stored.
    if ((*graph_)[node.inputs[0]].type != (*graph_)[node.inputs[1]].type) return false;
    Node changed = node;
    ops::MatMul& op = *changed.as<ops::MatMul>();
    bool* const flags[] = {&op.transpose_a, &op.transpose_b};
    for (int i = 0; i < 2; ++i) {
      const int rank = shape(node.inputs[i]).size();
      if (absorb_swap(changed.inputs[i], rank - 2, rank - 1)) *flags[i] = !*flags[i];
    }
    graph_->emit(std::move(changed));
    return true;
  }

  bool attention(const Node& node) {
    Node changed = node;
    ops::Attention& op = *changed.as<ops::Attention>();
    ops::Attention::Layout* const layouts[] = {&op.query, &op.key, &op.value};
    for (int i = 0; i < 3; ++i) {
      if (shape(node.inputs[i]).size() != 4 || *layouts[i] == ops::Attention::sequence_last) continue;
      const bool was_heads_first = *layouts[i] == ops::Attention::heads_first;
      if (absorb_swap(changed.inputs[i], 1, 2)) {
        *layouts[i] = was_heads_first ? ops::Attention::sequence_first : ops::Attention::heads_first;
      } else if (i > 0 && was_heads_first && absorb_swap(changed.inputs[i], 2, 3)) {
        *layouts[i] = ops::Attention::sequence_last;
      }
    }
    graph_->emit(std::move(changed));
    return true;
  }

  Rewriter* graph_ = nullptr;
  std::unordered_map<TensorId, Form> deferred_;
  std::unordered_map<TensorId, Form> transposed_;  // A transposed copy that the model itself makes of a tensor.
  TensorId last_defined_ = kNoTensor;
};

}  // namespace

void defer_rearrangements(Graph& graph) { rewrite_if_any<ops::Reshape, ops::Transpose>(graph, Deferrer()); }

}  // namespace slipstream::passes
