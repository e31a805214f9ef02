#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "graph/item_updates.h"
#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

// The first `count` axes of `head`, then those of `tail` from `first` on.
Dims spliced(const Dims& head, int count, const Dims& tail, int first) {
  Dims result;
  for (int axis = 0; axis < count; ++axis) result.push_back(head[axis]);
  for (int axis = first; axis < tail.size(); ++axis) result.push_back(tail[axis]);
  return result;
}

// Integers that are equal where the constant's values are, and zero where they are.
std::vector<Index> identities(const Constant& values) {
  if (values.type() != DType::f32) return values.integers();
  std::vector<Index> result(values.count());
  for (Index i = 0; i < std::ssize(result); ++i) {
    const float value = values.as<float>()[i];
    result[i] = value == 0 ? 0 : std::bit_cast<uint32_t>(value);
  }
  return result;
}

void infer(Shaping& s, ops::Where& /*op*/) {
  const Dims shape = s.shape(), strides = dense_strides(shape);
  const std::vector<Index> values = identities(s.constant(0));
  std::vector<Index> coordinates;
  Index found = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (values[i] == 0) continue;
    ++found;
    for (int axis = 0; axis < shape.size(); ++axis) coordinates.push_back(i / strides[axis] % shape[axis]);
  }
  s.set_integers({found, shape.size()}, coordinates);
}

void infer(Shaping& s, ops::Unique& /*op*/) {
  const Dims shape = s.shape_of_rank(0, 1, "input");
  const std::vector<Index> values = identities(s.constant(0));
  std::unordered_map<Index, Index> place_of;
  std::vector<Index> firsts, places;
  for (Index i = 0; i < shape[0]; ++i) {
    const auto [entry, is_new] = place_of.emplace(values[i], std::ssize(firsts));
    if (is_new) firsts.push_back(i);
    places.push_back(entry->second);
  }
  const Index width = byte_size(s.input().type);
  Buffer distinct(width * std::ssize(firsts));
  for (Index i = 0; i < std::ssize(firsts); ++i) {
    std::memcpy(distinct.data() + i * width, s.constant(0).as<std::byte>() + firsts[i] * width, width);
  }
  s.set_constant({std::ssize(firsts)}, std::move(distinct));
  s.set_integers(shape, places, 1);
}

void infer(Shaping& s, ops::DynamicUpdateSlice& /*op*/) {
  const Dims &shape = s.shape(), &update = s.shape_of_rank(1, shape.size(), "update");
  const bool is_item = !shape.empty() && updates_item(shape, s.shape(2)) && update == spliced({1}, 1, shape, 1);
  require(is_item || s.shape(2) == Dims{shape.size()}, "a start of shape ", s.shape(2), " does not place ", update,
          " in ", shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    require(update[axis] <= shape[axis], "an update of shape ", update, " does not fit in ", shape);
  }
  s.set_shape(shape);
}

void infer(Shaping& s, ops::ScatterNd& /*op*/) {
  const Dims &indices = s.shape(0), shape = s.dims(2);
  require(!indices.empty() && indices.back() <= shape.size(), "indices of shape ", indices, " do not address ", shape);
  const Dims updates = spliced(indices, indices.size() - 1, shape, static_cast<int>(indices.back()));
  require(s.shape(1) == updates, "the shape of the updates is ", s.shape(1), ", and should be ", updates);
  s.set_shape(shape);
}

void infer(Shaping& s, ops::Scatter& op) {
  const Dims &shape = s.shape(0), &indices = s.shape(1), &updates = s.shape(2), &spanned = op.spanned_axes;
  for (const Dims& axes : {op.indexed_axes, spanned}) {
    for (const Index axis : axes) {
      require(axis >= 0 && axis < shape.size() && std::count(axes.begin(), axes.end(), axis) == 1, "the axes ", axes,
              " do not suit the shape ", shape);
    }
  }
  require(spanned.size() == op.window_axes.size(), "windows along ", op.window_axes, " do not span the axes ", spanned);
  Dims places;
  int next = 0;
  for (int axis = 0; axis < updates.size(); ++axis) {
    if (next < spanned.size() && op.window_axes[next] == axis) {
      require(updates[axis] <= shape[spanned[next++]], "updates of shape ", updates, " do not fit in ", shape);
    } else {
      places.push_back(updates[axis]);
    }
  }
  require(next == spanned.size(), "updates of shape ", updates, " have no windows along ", op.window_axes);
  require(indices.size() == places.size() + 1 && indices == spliced(places, places.size(), {op.indexed_axes.size()}, 0),
          "indices of shape ", indices, " do not place updates of shape ", updates);
  s.set_shape(shape);
}

void infer(Shaping& s, ops::SparseToDense& /*op*/) {
  const Dims &indices = s.shape(0), shape = s.dims(3);
  const Index depth = indices.size() == 2 ? indices[1] : 1, count = indices.empty() ? 1 : indices[0];
  require(indices.size() <= 2 && depth == shape.size(), "indices of shape ", indices, " do not address ", shape);
  require(s.shape(1).empty() || s.shape(1) == Dims{count}, "values of shape ", s.shape(1), " do not match ", count,
          " indices");
  require(s.input(2).count() == 1, "the default must be one value, but its shape is ", s.shape(2));
  s.set_shape(shape);
}

Index sorted_segment_count(const std::vector<Index>& ids) {
  Index count = 0;
  for (const Index id : ids) {
    require(id == count || (id == count - 1 && id >= 0), "segment ids must rise from 0 without gaps, which ", id,
            " does not");
    count = id + 1;
  }
  return count;
}

void infer(Shaping& s, ops::SegmentReduce& op) {
  const Dims &data = s.shape(0), &ids = op.sorted ? s.shape_of_rank(1, 1, "segment ids") : s.shape(1);
  require(spliced(ids, ids.size(), data, ids.size()) == data, "segment ids of shape ", ids, " do not match ", data);
  s.set_shape(spliced({op.sorted ? sorted_segment_count(s.integers(2)) : s.scalar(2)}, 1, data, ids.size()));
}

void infer(Shaping& s, ops::ReverseSequence& op) {
  op = {normalized_axis(op.sequence_axis, s.shape().size()), normalized_axis(op.batch_axis, s.shape().size())};
  require(op.sequence_axis != op.batch_axis, "the sequence and the batch are both axis ", op.batch_axis);
  require(s.shape(1) == Dims{s.shape()[op.batch_axis]}, "lengths of shape ", s.shape(1), " do not match axis ",
          op.batch_axis, " of ", s.shape());
  s.set_shape(s.shape());
}

void infer(Shaping& s, ops::SetDiagonal& /*op*/) {
  const Dims& diagonal = s.shape(1);
  require(!diagonal.empty(), "a diagonal needs at least one axis");
  const int rank = diagonal.size() + 1;
  const Dims shape = s.has(0) ? s.shape_of_rank(0, rank, "input") : spliced(diagonal, rank - 1, diagonal, rank - 2);
  require(diagonal == spliced(shape, rank - 2, {std::min(shape[rank - 2], shape.back())}, 0), "diagonals of shape ",
          diagonal, " do not match ", shape);
  s.set_shape(shape);
}

void infer(Shaping& s, ops::Dilate& op) {
  Dims shape = s.shape();
  op.factors = s.dims(2);
  require(op.factors.size() == shape.size(), "the factors ", op.factors, " do not match the shape ", shape);
  require(s.input(1).count() == 1, "the filling must be one value, but its shape is ", s.shape(1));
  for (int axis = 0; axis < shape.size(); ++axis) {
    require(op.factors[axis] >= 1, "the factors ", op.factors, " must be positive");
    if (shape[axis] > 0) shape[axis] = checked_multiply(shape[axis] - 1, op.factors[axis]) + 1;
  }
  s.set_shape(shape);
}

void infer(Shaping& s, ops::HashtableLookup& /*op*/) {
  const Dims &wanted = s.shape_of_rank(0, 1, "keys to find"), &table = s.shape(2);
  const Index keys = s.shape_of_rank(1, 1, "keys")[0];
  require(!table.empty() && table[0] == keys, "a table of shape ", table, " does not match ", keys, " keys");
  s.set_shape(spliced(wanted, 1, table, 1));
  s.set_shape(wanted, 1);
}

void infer(Shaping& s, ops::LshProjection& op) {
  const Dims &seeds = s.shape_of_rank(0, 2, "seeds"), &input = s.shape(1);
  require(seeds[1] <= 32, "a hash has at most 32 bits, not ", seeds[1]);
  require(!input.empty() && input[0] > 0, "the input must have at least one row, but its shape is ", input);
  if (s.has(2)) require(s.shape(2) == Dims{input[0]}, "weights of shape ", s.shape(2), " do not match ", input);
  s.set_shape({op.sparse ? seeds[0] : elements(seeds)});
}

constexpr Rule kScatterRules[] = {
    rule<ops::Where, infer>(0),         rule<ops::Unique, infer>(0),         rule<ops::DynamicUpdateSlice, infer>(),
    rule<ops::ScatterNd, infer>(2),     rule<ops::Scatter, infer>(),         rule<ops::SparseToDense, infer>(3),
    rule<ops::SegmentReduce, infer>(2), rule<ops::ReverseSequence, infer>(), rule<ops::SetDiagonal, infer>(),
    rule<ops::Dilate, infer>(2),        rule<ops::HashtableLookup, infer>(), rule<ops::LshProjection, infer>(),
};

}  // namespace

std::span<const Rule> scatter_rules() { return kScatterRules; }

}  // namespace slipstream::shapes
