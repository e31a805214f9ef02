#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

void become_reshape(const Shaping& s, const Dims& shape) {
  s.set_shape(shape);
  s.node.op = ops::Reshape{shape};
}

Index product_of_positive(const Dims& shape) {
  Index product = 1;
  for (const Index extent : shape) product = checked_multiply(product, std::max<Index>(extent, 1));
  return product;
}

void infer(Shaping& s, ops::Reshape& op) {
  const Dims asked = s.has(1) && s.shape(1).size() == 1 ? s.dims(1) : op.shape;
  const Index count = s.input().count();
  Dims y = asked;
  if (Index* free = std::find(y.begin(), y.end(), -1); free != y.end()) {
    const bool must_be_zero = count == 0 && std::find(y.begin(), y.end(), 0) == y.end();
    *free = must_be_zero ? 0 : product_of_positive(s.shape()) / product_of_positive(y);
  }
  require(std::all_of(y.begin(), y.end(), [](Index extent) { return extent >= 0; }) && elements(y) == count,
          "a tensor of shape ", s.shape(), " cannot be reshaped to ", asked);
  become_reshape(s, y);
}

void infer(Shaping& s, ops::Squeeze& op) {
  Dims y = s.shape();
  Dims listed = Dims::filled(y.size(), 0);
  for (const Index axis : op.axes) listed[normalized_axis(axis, y.size())] = 1;
  for (int axis = y.size() - 1; axis >= 0; --axis) {
    require(listed[axis] == 0 || y[axis] == 1, "axis ", axis, " of the shape ", s.shape(), " cannot be squeezed");
    if (y[axis] == 1 && (op.axes.empty() || listed[axis] != 0)) y.erase(axis);
  }
  become_reshape(s, y);
}

void infer(Shaping& s, ops::ExpandDims& /*op*/) {
  Dims y = s.shape();
  y.insert(normalized_axis(s.scalar(1), y.size() + 1), 1);
  become_reshape(s, y);
}

void infer(Shaping& s, ops::Bitcast& /*op*/) {
  const int from = bit_width(s.input().type), to = bit_width(s.graph.output(s.node).type);
  Dims y = s.shape();
  if (from > to) y.push_back(from / to);
  if (from < to) {
    require(!y.empty() && y.back() == to / from, "the last axis of the shape ", y, " is not ", to / from);
    y.erase(y.size() - 1);
  }
  s.set_shape(y);
}

void infer(Shaping& s, ops::Transpose& op) {
  const Dims& x = s.shape();
  if (s.has(1)) op.permutation = s.dims(1);
  Dims uses = Dims::filled(x.size(), 0);
  for (Index& axis : op.permutation) {
    axis = normalized_axis(axis, x.size());
    ++uses[axis];
  }
  require(uses == Dims::filled(x.size(), 1), op.permutation, " is not a permutation of ", x.size(), " axes");
  s.set_shape(permuted(x, op.permutation));
}

void pack(const Shaping& s, int axis) {
  Dims y = s.shape();
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    require(s.shape(i) == y, "shapes ", y, " and ", s.shape(i), " cannot be stacked");
  }
  axis = normalized_axis(axis, y.size() + 1);
  y.insert(axis, std::ssize(s.node.inputs));
  s.set_shape(y);
  s.node.op = ops::Pack{axis};
}

void infer(Shaping& s, ops::Pack& op) { pack(s, op.axis); }

void infer(Shaping& s, ops::Concat& op) {
  Dims y = s.shape();
  if (y.empty()) return pack(s, op.axis);  // LiteRT joins scalars into a vector.
  op.axis = normalized_axis(op.axis, y.size());
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    Dims part = s.shape(i);
    const Index extent = std::exchange(part[op.axis], y[op.axis]);
    require(part == y, "shapes ", s.shape(), " and ", s.shape(i), " cannot be joined along axis ", op.axis);
    y[op.axis] += extent;
  }
  s.set_shape(y);
}

void infer(Shaping& s, ops::Split& op) {
  Dims y = s.shape();
  op.axis = normalized_axis(s.has(1) ? s.scalar(1) : op.axis, y.size());
  const Index whole = y[op.axis], parts = std::ssize(s.node.outputs);
  std::vector<Index> sizes = s.has(2) ? s.integers(2) : std::vector<Index>(parts, whole / parts);
  Index total = 0;
  for (const Index size : sizes) total = checked_add(total, std::max<Index>(size, 0));
  if (const auto free = std::find(sizes.begin(), sizes.end(), -1); free != sizes.end() && total <= whole) {
    *free = whole - std::exchange(total, whole);
  }
  require(std::ssize(sizes) == parts && total == whole, "axis ", op.axis, " of the shape ", y,
          " cannot be split into these ", parts, " parts");
  for (Index part = 0; part < parts; ++part) {
    y[op.axis] = sizes[part];
    s.set_shape(y, part);
  }
}

void infer(Shaping& s, ops::Unpack& op) {
  Dims y = s.shape();
  op.axis = normalized_axis(op.axis, y.size());
  const Index parts = std::ssize(s.node.outputs);
  require(y[op.axis] == parts, "axis ", op.axis, " of the shape ", y, " cannot be unpacked into ", parts, " parts");
  y.erase(op.axis);
  for (Index part = 0; part < parts; ++part) s.set_shape(y, part);
}

// Reads an operand of one pair for each of `axes` axes.
void read_margins(const Shaping& s, size_t position, int axes, Dims& before, Dims& after) {
  const std::vector<Index> pairs = s.integers(position);
  require(std::ssize(pairs) == Index{2} * axes, "margins of shape ", s.shape(position), " do not fit ", axes, " axes");
  before = after = {};
  for (size_t i = 0; i < pairs.size(); ++i) {
    require(pairs[i] >= 0 && pairs[i] <= INT32_MAX, "a margin of ", pairs[i], " is out of range");
    (i % 2 == 0 ? before : after).push_back(pairs[i]);
  }
}

void infer(Shaping& s, ops::Pad& op) {
  Dims y = s.shape();
  require(!s.has(1) || s.input(1).count() == 1, "the value to pad with must be one number");
  if (s.has(2)) read_margins(s, 2, y.size(), op.before, op.after);
  for (int axis = 0; axis < y.size(); ++axis) {
    const Index widest = std::max(op.before[axis], op.after[axis]);
    require(op.mode == ops::Pad::constant || widest == 0 || widest <= y[axis] - (op.mode == ops::Pad::reflect ? 1 : 0),
            "an axis of extent ", y[axis], " cannot be mirrored by ", widest);
    y[axis] += op.before[axis] + op.after[axis];
  }
  s.set_shape(y);
}

void infer(Shaping& s, ops::Broadcast& /*op*/) {
  const Dims y = s.dims(1);
  s.set_shape(y);
  require(broadcast(s.shape(), y) == y, "the shape ", s.shape(), " does not broadcast to ", y);
}

void infer(Shaping& s, ops::Tile& /*op*/) {
  Dims y = s.shape();
  const Dims multiples = s.dims(1);
  require(multiples.size() == y.size(), "multiples ", multiples, " do not fit the shape ", y);
  for (int axis = 0; axis < y.size(); ++axis) y[axis] = checked_multiply(y[axis], multiples[axis]);
  s.set_shape(y);
}

void infer(Shaping& s, ops::DepthToSpace& op) {
  const Dims& x = s.shape_of_rank(0, 4, "input");
  const Index area = op.block * op.block;
  require(x[3] % area == 0, x[3], " channels do not fill blocks of size ", op.block);
  s.set_shape({x[0], x[1] * op.block, x[2] * op.block, x[3] / area});
}

void infer(Shaping& s, ops::SpaceToDepth& op) {
  const Dims& x = s.shape_of_rank(0, 4, "input");
  require(x[1] % op.block == 0 && x[2] % op.block == 0, "blocks of size ", op.block, " do not tile the shape ", x);
  s.set_shape({x[0], x[1] / op.block, x[2] / op.block, checked_multiply(x[3], op.block * op.block)});
}

template <class T>
void read_blocks(const Shaping& s, T& op) {
  op.block = s.dims(1);
  const auto in_range = [](Index size) { return size >= 1 && size <= INT32_MAX; };
  require(op.block.size() == s.shape().size() - 2 && std::all_of(op.block.begin(), op.block.end(), in_range),
          "blocks of size ", op.block, " do not fit the shape ", s.shape());
  read_margins(s, 2, op.block.size(), op.before, op.after);
}

void infer(Shaping& s, ops::SpaceToBatch& op) {
  read_blocks(s, op);
  Dims y = s.shape();
  y[0] = checked_multiply(y[0], elements(op.block));
  for (int axis = 0; axis < op.block.size(); ++axis) {
    const Index padded = op.before[axis] + y[axis + 1] + op.after[axis];
    require(padded % op.block[axis] == 0, "blocks of size ", op.block[axis], " do not tile an extent of ", padded);
    y[axis + 1] = padded / op.block[axis];
  }
  s.set_shape(y);
}

void infer(Shaping& s, ops::BatchToSpace& op) {
  read_blocks(s, op);
  Dims y = s.shape();
  require(y[0] % elements(op.block) == 0, "a batch of ", y[0], " does not fill blocks of size ", op.block);
  y[0] /= elements(op.block);
  for (int axis = 0; axis < op.block.size(); ++axis) {
    y[axis + 1] = y[axis + 1] * op.block[axis] - op.before[axis] - op.after[axis];
  }
  s.set_shape(y);
}

void set_vector(const Shaping& s, const Dims& values) {
  s.set_integers({values.size()}, {values.begin(), values.end()});
}

void infer(Shaping& s, ops::ShapeOf& /*op*/) { set_vector(s, s.shape()); }

void infer(Shaping& s, ops::RankOf& /*op*/) { s.set_integers({}, {s.shape().size()}); }

void infer(Shaping& s, ops::ZerosLike& /*op*/) { s.set_constant(s.shape(), Buffer::zeroed(s.input().bytes())); }

void infer(Shaping& s, ops::BroadcastArgs& /*op*/) { set_vector(s, broadcast(s.dims(0), s.dims(1))); }

// Floats are summed step by step, as LiteRT does.
void float_range(const Shaping& s) {
  const float start = *s.constant(0).as<float>(), limit = *s.constant(1).as<float>(), step = *s.constant(2).as<float>();
  const float steps = std::ceil((limit - start) / step);
  require(step > 0 ? start <= limit : start >= limit, "a range from ", start, " by ", step, " never reaches ", limit);
  require(steps >= 0 && steps < 0x1p31F, "a range from ", start, " to ", limit, " by ", step, " is too long");
  const auto count = static_cast<Index>(steps);
  s.set_shape({count});
  Buffer values(byte_size(DType::f32, count));
  for (Index i = 0; i < count; ++i) values.as<float>()[i] = i == 0 ? start : values.as<float>()[i - 1] + step;
  s.set_constant({count}, std::move(values));
}

void infer(Shaping& s, ops::Range& /*op*/) {
  for (size_t i = 0; i < 3; ++i) require(s.constant(i).count() == 1, "a range's bounds and step must be scalars");
  if (s.input().type == DType::f32) return float_range(s);
  const Index start = s.scalar(0), limit = s.scalar(1), step = s.scalar(2);
  require(step > 0 ? start <= limit : step < 0 && start >= limit, "a range from ", start, " by ", step,
          " never reaches ", limit);
  // Unsigned, since the distance may exceed an Index.
  const uint64_t distance = static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  const uint64_t count = distance == 0 ? 0 : (distance - 1) / stride + 1;
  require(count <= INT32_MAX, "a range from ", start, " to ", limit, " by ", step, " is too long");
  s.set_shape({static_cast<Index>(count)});
  std::vector<Index> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i == 0 ? start : values[i - 1] + step;
  s.set_integers({std::ssize(values)}, values);
}

constexpr Rule kMovementRules[] = {
    rule<ops::Reshape, infer>(1),
    rule<ops::Squeeze, infer>(),
    rule<ops::ExpandDims, infer>(1),
    rule<ops::Bitcast, infer>(),
    rule<ops::Transpose, infer>(1),
    rule<ops::Concat, infer>(),
    rule<ops::Pack, infer>(),
    rule<ops::Split, infer>(1),
    rule<ops::Unpack, infer>(),
    rule<ops::Pad, infer>(2),
    rule<ops::Broadcast, infer>(1),
    rule<ops::Tile, infer>(1),
    rule<ops::DepthToSpace, infer>(),
    rule<ops::SpaceToDepth, infer>(),
    rule<ops::SpaceToBatch, infer>(1),
    rule<ops::BatchToSpace, infer>(1),
    rule<ops::ShapeOf, infer>(Rule::kNone, true),
    rule<ops::RankOf, infer>(Rule::kNone, true),
    rule<ops::ZerosLike, infer>(Rule::kNone, true),
    rule<ops::BroadcastArgs, infer>(0),
    rule<ops::Range, infer>(0),
};

}  // namespace

std::span<const Rule> movement_rules() { return kMovementRules; }

}  // namespace slipstream::shapes
