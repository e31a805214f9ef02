#include "graph/passes/digits.h"

#include <algorithm>

namespace slipstream::passes {
namespace {

void append_digit(Digits& digits, Digit digit) {
  if (digit.extent == 1) return;
  if (!digits.empty() && digits.back().stride == digit.extent * digit.stride) {
    digits.back() = {digits.back().extent * digit.extent, digit.stride};
  } else {
    digits.push_back(digit);
  }
}

}  // namespace

Digits digits_of(const Dims& shape, const Dims& permutation) {
  const Dims strides = dense_strides(shape);
  Digits digits;
  for (const Index axis : permutation) append_digit(digits, {shape[axis], strides[axis]});
  return digits;
}

std::optional<std::vector<Digits>> digits_by_axis(const Digits& digits, const Dims& shape) {
  Digits left(digits.rbegin(), digits.rend());
  std::vector<Digits> axes(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (Index wanted = shape[axis]; wanted > 1; wanted /= axes[axis].back().extent) {
      Digit& next = left.back();
      const Index taken = std::min(wanted, next.extent);
      if (wanted % taken != 0 || next.extent % taken != 0) return std::nullopt;
      next.extent /= taken;
      axes[axis].push_back({taken, next.extent * next.stride});
      if (next.extent == 1) left.pop_back();
    }
  }
  return axes;
}

Digits joined_digits(const std::vector<Digits>& axes, const Dims& order) {
  Digits digits;
  for (const Index axis : order) {
    for (const Digit digit : axes[axis]) append_digit(digits, digit);
  }
  return digits;
}

TensorId read_by_digits(Rewriter& graph, TensorId source, const Digits& digits) {
  if (digits.size() < 2) return source;
  Dims shape = Dims::filled(static_cast<int>(digits.size()), 0), permutation;
  for (const Digit digit : digits) {
    permutation.push_back(
        std::count_if(digits.begin(), digits.end(), [&](Digit other) { return other.stride > digit.stride; }));
    shape[permutation.back()] = digit.extent;
  }
  return graph.transpose(graph.reshape(source, shape), permutation);
}

const Node* sole_maker_before_reshape(const Rewriter& graph, TensorId id) {
  const TensorId source = graph.before_reshapes(id);
  return graph.has_one_reader(id) && graph.has_one_reader(source) ? graph.producer(source) : nullptr;
}

std::optional<Digits> digits_of(const Rewriter& graph, const Node* node) {
  const ops::Transpose* transpose = node != nullptr ? node->as<ops::Transpose>() : nullptr;
  if (transpose == nullptr || graph.count(node->inputs[0]) == 0 || graph[node->inputs[0]].constant ||
      !graph.same_encoding(node->inputs[0], node->outputs[0])) {
    return std::nullopt;
  }
  return digits_of(graph.shape(node->inputs[0]), transpose->permutation);
}

}  // namespace slipstream::passes
