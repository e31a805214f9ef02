#include <cmath>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void infer(Shaping& s, ops::Reduce& op) {
  Dims y = s.shape();
  if (s.has(1) && !y.empty()) {  // LiteRT ignores the axes of a scalar.
    op.axes = 0;
    for (const Index axis : s.integers(1)) op.axes |= 1U << normalized_axis(axis, y.size());
  }
  for (int axis = y.size() - 1; axis >= 0; --axis) {
    if ((op.axes >> axis & 1) == 0) continue;
    y[axis] = 1;
    if (!op.keep_dims) y.erase(axis);
  }
  s.set_shape(y);
}

void infer(Shaping& s, ops::ArgReduce& op) {
  Dims y = s.shape();
  op.axis = normalized_axis(s.has(1) ? s.scalar(1) : op.axis, y.size());
  const Index extent = y[op.axis];
  y.erase(op.axis);
  require(extent > 0 || elements(y) == 0, "an empty axis has no extreme value");
  s.set_shape(y);
}

void infer(Shaping& s, ops::CumulativeSum& op) {
  op.axis = normalized_axis(s.has(1) ? s.scalar(1) : op.axis, s.shape().size());
  s.set_shape(s.shape());
}

void infer(Shaping& s, ops::TopK& /*op*/) {
  Dims y = s.shape();
  const Index k = s.scalar(1);
  require(!y.empty() && k >= 0 && k <= y.back(), "a tensor of shape ", y, " has no top ", k);
  y.back() = k;
  s.set_shape(y, 0);
  s.set_shape(y, 1);
}

template <class T>
void along_last_axis(Shaping& s, T& /*op*/) {
  const Dims& x = s.shape();
  require(!x.empty(), "a scalar has no last axis to work along");
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    require(!s.has(i) || s.input(i).count() == x.back(), "a gain or bias does not fit the shape ", x);
  }
  s.set_shape(x);
}

Dims heads_first(const Dims& shape, ops::Attention::Layout layout) { return permuted(shape, head_order(layout)); }

void infer(Shaping& s, ops::Attention& op) {
  const Dims q = heads_first(s.shape_of_rank(0, 4, "query"), op.query);
  const Dims k = heads_first(s.shape_of_rank(1, 4, "key"), op.key);
  const Dims v = heads_first(s.shape_of_rank(2, 4, "value"), op.value);
  require(elements(k) > 0 && k[0] == q[0] && q[1] % k[1] == 0 && k[3] == q[3] && v == Dims{k[0], k[1], k[2], v[3]},
          "a query of shape ", s.shape(0), " does not fit a key of shape ", s.shape(1), " and a value of shape ",
          s.shape(2));
  const Dims scores = {q[0], q[1], q[2], k[2]};
  require(!s.has(3) || broadcast(s.shape(3), scores) == scores, "the mask does not broadcast to ", scores);
  if (op.scale == 0) op.scale = 1 / std::sqrt(static_cast<float>(q[3]));
  s.set_shape(heads_first({q[0], q[1], q[2], v[3]}, op.output));
}

constexpr Rule kReductionRules[] = {
    rule<ops::Reduce, infer>(1),
    rule<ops::ArgReduce, infer>(1),
    rule<ops::CumulativeSum, infer>(1),
    rule<ops::TopK, infer>(1),
    rule<ops::Softmax, along_last_axis>(),
    rule<ops::Normalize, along_last_axis>(),
    rule<ops::LocalResponseNorm, along_last_axis>(),
    rule<ops::Attention, infer>(),
};

}  // namespace

std::span<const Rule> reduction_rules() { return kReductionRules; }

}  // namespace slipstream::shapes
