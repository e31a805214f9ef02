#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

template <class T>
void broadcast_both(Shaping& s, T& /*op*/) {
  s.set_shape(broadcast(s.shape(0), s.shape(1)));
}

// `condition_picks_rows` stays set only where it matters: a condition of rank 1, and values of more axes.
void infer(Shaping& s, ops::Select& op) {
  const Dims values = broadcast(s.shape(1), s.shape(2));
  op.condition_picks_rows = op.condition_picks_rows && s.shape(0).size() == 1 && values.size() > 1;
  if (!op.condition_picks_rows) return s.set_shape(broadcast(s.shape(0), values));
  require(s.shape(0)[0] == values[0], "a condition of shape ", s.shape(0), " cannot pick rows of ", values);
  s.set_shape(values);
}

void infer(Shaping& s, ops::Convert& /*op*/) {
  s.set_shape(s.shape());
  check_scale_count(s.input());
  check_scale_count(s.graph.output(s.node));
}

constexpr Rule kElementwiseRules[] = {
    rule<ops::Clamp, like_input>(),       rule<ops::Unary, like_input>(),     rule<ops::Binary, broadcast_both>(),
    rule<ops::Compare, broadcast_both>(), rule<ops::Select, infer>(),         rule<ops::Cast, like_input>(),
    rule<ops::Convert, infer>(),          rule<ops::FakeQuant, like_input>(), rule<ops::Bucketize, like_input>(),
};

}  // namespace

std::span<const Rule> elementwise_rules() { return kElementwiseRules; }

}  // namespace slipstream::shapes
