#include <algorithm>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void append(Dims& to, const Dims& from, Index first, Index end) {
  for (Index axis = first; axis < end; ++axis) to.push_back(from[axis]);
}

void infer(Shaping& s, ops::Gather& op) {
  const Dims &x = s.shape(0), &indices = s.shape(1);
  op.axis = normalized_axis(op.axis, x.size());
  if (op.batch_dims < 0) op.batch_dims += indices.size();
  require(op.batch_dims >= 0 && op.batch_dims <= std::min(op.axis, indices.size()) &&
              std::equal(x.begin(), x.begin() + op.batch_dims, indices.begin()),
          "shapes ", x, " and ", indices, " do not share ", op.batch_dims, " batch axes before axis ", op.axis);
  Dims y;
  append(y, x, 0, op.axis);
  append(y, indices, op.batch_dims, indices.size());
  append(y, x, op.axis + 1, x.size());
  s.set_shape(y);
}

void infer(Shaping& s, ops::GatherNd& /*op*/) {
  const Dims &x = s.shape(0), &indices = s.shape(1);
  require(!indices.empty() && indices.back() <= x.size(), "indices of shape ", indices, " do not fit the shape ", x);
  Dims y;
  append(y, indices, 0, indices.size() - 1);
  append(y, x, indices.back(), x.size());
  s.set_shape(y);
}

void infer(Shaping& s, ops::EmbeddingLookup& /*op*/) {
  Dims y = s.shape(0);
  require(y.size() >= 2, "a table of shape ", y, " has no rows");
  check_scale_count(s.input(0));
  y[0] = s.shape_of_rank(1, 1, "indices")[0];
  s.set_shape(y);
}

void infer(Shaping& s, ops::OneHot& op) {
  require(s.input(1).count() == 1 && s.input(2).count() == 1, "the values for on and off must be single numbers");
  Dims y = s.shape();
  op.axis = normalized_axis(op.axis, y.size() + 1);
  y.insert(op.axis, s.scalar(3));
  s.set_shape(y);
}

constexpr Rule kGatherRules[] = {
    rule<ops::Gather, infer>(),
    rule<ops::GatherNd, infer>(),
    rule<ops::EmbeddingLookup, infer>(),
    rule<ops::OneHot, infer>(3),
};

}  // namespace

std::span<const Rule> gather_rules() { return kGatherRules; }

}  // namespace slipstream::shapes
