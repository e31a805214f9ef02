// Operators that rearrange or look up elements.
#include <algorithm>

#include "backends/nnapi/lowering.h"
#include "base/half.h"

namespace slipstream::nnapi_backend {
namespace {

bool extensions_take(const Lowering& l) {
  const DType type = l.input().type;
  return l.has_extensions() && (type == DType::f32 || type == DType::i32 || type == DType::u8);
}

void express(Lowering& l, const ops::Reshape& /*op*/) {
  l.emit(Code::reshape, {l.in(), l.integers(l.shape(l.out()))}, {l.out()});
}

// CAST ignores quantisation, so it can give the same bytes another.
void express(Lowering& l, const ops::Bitcast& /*op*/) {
  require(l.input().type == l.output().type, "NNAPI has no such operation");
  l.emit(Code::cast, {l.in()}, {l.out()});
}

void express(Lowering& l, const ops::Transpose& op) {
  l.emit(Code::transpose, {l.in(), l.integers(op.permutation)}, {l.out()});
}

void express(Lowering& l, const ops::Slice& op) { emit_slice(l, l.in(), op, l.out()); }

void express(Lowering& l, const ops::Concat& op) {
  OperandIds inputs;
  for (size_t i = 0; i < l.node().inputs.size(); ++i) {
    if (l.input(i).count() > 0) inputs.push_back(l.in(i));
  }
  inputs.push_back(l.integer(op.axis));
  l.emit(Code::concatenation, inputs, {l.out()});
}

void express(Lowering& l, const ops::Pack& op) {
  const Index count = std::ssize(l.node().inputs);
  const bool as_extension = extensions_take(l) && !l.input().shape.empty();
  Dims part = l.output().shape;
  part[op.axis] = 1;
  OperandIds inputs;
  for (Index i = 0; i < count; ++i) inputs.push_back(as_extension ? l.in(i) : l.reshaped(l.in(i), part));
  if (as_extension) inputs.push_back(l.integer(count));
  inputs.push_back(l.integer(op.axis));
  l.emit(as_extension ? Code::pack_ex : Code::concatenation, inputs, {l.out()});
}

OperandIds all_outputs(Lowering& l) {
  OperandIds outputs;
  for (size_t i = 0; i < l.node().outputs.size(); ++i) outputs.push_back(l.out(i));
  return outputs;
}

void emit_parts(Lowering& l, int axis) {
  ops::Slice slice = whole(l.input().shape);
  const Index per_step = l.input().count() / slice.extent[axis];
  for (const OperandId y : all_outputs(l)) {
    slice.extent[axis] = elements(l.shape(y)) / per_step;
    emit_slice(l, l.in(), slice, y);
    slice.begin[axis] += slice.extent[axis];
  }
}

void express(Lowering& l, const ops::Split& op) {
  const OperandIds parts = all_outputs(l);
  const auto is_like_first = [&](OperandId part) { return l[part].dims == l[parts[0]].dims; };
  if (!std::all_of(parts.begin(), parts.end(), is_like_first)) return emit_parts(l, op.axis);
  l.emit(Code::split, {l.in(), l.integer(op.axis), l.integer(std::ssize(parts))}, parts);
}

void express(Lowering& l, const ops::Unpack& op) {
  const OperandIds parts = all_outputs(l);
  if (!extensions_take(l) || l.output().shape.empty()) return emit_parts(l, op.axis);
  l.emit(Code::unpack_ex, {l.in(), l.integer(std::ssize(parts)), l.integer(op.axis)}, parts);
}

OperandId margins(Lowering& l, const Dims& before, const Dims& after) {
  std::vector<Index> pairs;
  for (int axis = 0; axis < before.size(); ++axis) pairs.insert(pairs.end(), {before[axis], after[axis]});
  return l.integers(pairs, {before.size(), 2});
}

// MIRROR_PAD came only with feature level 7.
void lower_mirror_pad(Lowering& l, const ops::Pad& op) {
  const Index repeats_edge = op.mode == ops::Pad::symmetric ? 1 : 0;
  OperandId x = l.in();
  Dims shape = l.input().shape;
  require(shape != l.output().shape, "it pads nothing");
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Index extent = shape[axis];
    if (extent == l.output().shape[axis]) continue;
    std::vector<Index> sources;
    for (Index i = -op.before[axis]; i < extent + op.after[axis]; ++i) {
      sources.push_back(i < 0 ? -i - repeats_edge : std::min(i, 2 * (extent - 1) + repeats_edge - i));
    }
    shape[axis] = std::ssize(sources);
    const OperandId y = shape == l.output().shape ? l.out() : l.temporary(x, shape);
    l.emit(Code::gather, {x, l.integer(axis), l.integers(sources)}, {y});
    x = y;
  }
}

void express(Lowering& l, const ops::Pad& op) {
  if (op.mode != ops::Pad::constant) return lower_mirror_pad(l, op);
  OperandIds inputs = {l.in(), margins(l, op.before, op.after)};
  if (!l.node().has_input(1)) return l.emit(Code::pad, inputs, {l.out()});
  const Constant* value = l.input(1).constant.get();
  require(value != nullptr, "the value that it pads with is not constant");
  if (is_floating(value->type())) {
    inputs.push_back(l.real(value->type() == DType::f16 ? to_float(*value->as<Half>()) : *value->as<float>(), l.in()));
  } else {
    inputs.push_back(l.integer(value->integers()[0]));
  }
  l.emit(Code::pad_v2, inputs, {l.out()});
}

void emit_tile(Lowering& l, OperandId x, OperandId y) {
  Dims multiples = l.shape(y);
  const Dims from = with_rank(l.shape(x), multiples.size());
  for (int axis = 0; axis < from.size(); ++axis) multiples[axis] /= from[axis];
  l.emit(Code::tile, {l.reshaped(x, from), l.integers(multiples)}, {y});
}

template <class T>
void repeat(Lowering& l, const T& /*op*/) {
  emit_tile(l, l.in(), l.out());
}

void express(Lowering& l, const ops::Select& /*op*/) {
  const Dims shape = l.shape(l.out());
  OperandIds inputs = {l.in(0), l.in(1), l.in(2)};
  require(l.shape(inputs[0]) == shape, "NNAPI cannot broadcast a condition");
  for (OperandId& id : inputs) {
    if (l.shape(id) == shape) continue;
    const OperandId repeated = l.temporary(id, shape);
    emit_tile(l, id, repeated);
    id = repeated;
  }
  l.emit(Code::select, inputs, {l.out()});
}

void express(Lowering& l, const ops::DepthToSpace& op) {
  l.emit(Code::depth_to_space, {l.in(), l.integer(op.block)}, {l.out()});
}

void express(Lowering& l, const ops::SpaceToDepth& op) {
  l.emit(Code::space_to_depth, {l.in(), l.integer(op.block)}, {l.out()});
}

void express(Lowering& l, const ops::SpaceToBatch& op) {
  l.emit(Code::space_to_batch_nd, {l.in(), l.integers(op.block), margins(l, op.before, op.after)}, {l.out()});
}

void express(Lowering& l, const ops::BatchToSpace& op) {
  const OperandIds inputs = {l.in(), l.integers(op.block)};
  ops::Slice crop = whole(l.output().shape);
  Dims uncropped = crop.extent;
  for (int axis = 0; axis < op.block.size(); ++axis) {
    crop.begin[axis + 1] = op.before[axis];
    uncropped[axis + 1] += op.before[axis] + op.after[axis];
  }
  if (uncropped == crop.extent) return l.emit(Code::batch_to_space_nd, inputs, {l.out()});
  emit_slice(l, l.apply(Code::batch_to_space_nd, inputs, uncropped), crop, l.out());
}

void express(Lowering& l, const ops::Gather& op) {
  require(op.batch_dims == 0, "NNAPI's GATHER has no batch axes");
  Dims shape = l.output().shape;
  if (l.input(1).shape.empty()) shape.insert(op.axis, 1);
  l.emit_reshaped(Code::gather, {l.in(0), l.integer(op.axis), l.in(1)}, shape, l.out());
}

void express(Lowering& l, const ops::EmbeddingLookup& /*op*/) {
  l.emit(Code::embedding_lookup, {l.in(1), is_floating(l.output().type) ? l.real_in(0) : l.in(0)}, {l.out()});
}

void express(Lowering& l, const ops::HashtableLookup& /*op*/) {
  l.emit(Code::hashtable_lookup, {l.in(0), l.in(1), l.in(2)}, {l.out(0), l.out(1)});
}

void express(Lowering& l, const ops::LshProjection& op) {
  const OperandId kind = l.integer(op.sparse ? nn::projection_sparse : nn::projection_dense);
  l.emit(Code::lsh_projection, {l.in(0), l.in(1), l.real_in(2), kind}, {l.out()});
}

void express(Lowering& l, const ops::OneHot& op) {
  require(l.has_extensions(), "the library lacks ONE's extensions");
  const Dims depth = {l.output().shape[op.axis]};
  Dims shape = l.shape(l.in());
  shape.insert(op.axis, depth[0]);
  const OperandIds inputs = {l.in(), l.integers(depth), l.reshaped(l.in(1), {1}), l.reshaped(l.in(2), {1}),
                             l.integer(op.axis)};
  l.emit_reshaped(Code::one_hot_ex, inputs, shape, l.out());
}

constexpr Rule kMovementRules[] = {
    rule<ops::Reshape, express>(),
    rule<ops::Bitcast, express>(),
    rule<ops::Transpose, express>(),
    rule<ops::Slice, express>(),
    rule<ops::Concat, express>(),
    rule<ops::Pack, express>(),
    rule<ops::Split, express>(),
    rule<ops::Unpack, express>(),
    rule<ops::Pad, express>(),
    rule<ops::Tile, repeat>(),
    rule<ops::Broadcast, repeat>(),
    rule<ops::Select, express>(),
    rule<ops::DepthToSpace, express>(),
    rule<ops::SpaceToDepth, express>(),
    rule<ops::SpaceToBatch, express>(),
    rule<ops::BatchToSpace, express>(),
    rule<ops::Gather, express>(),
    rule<ops::EmbeddingLookup, express>(),
    rule<ops::HashtableLookup, express>(),
    rule<ops::LshProjection, express>(),
    rule<ops::OneHot, express>(),
};

}  // namespace

ops::Slice whole(const Dims& shape) { return {Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1), shape}; }

void emit_slice(Lowering& l, OperandId x, const ops::Slice& slice, OperandId y) {
  const int rank = slice.extent.size();
  // STRIDED_SLICE is the older of the two, but takes fewer types and ranks.
  if (slice.step == Dims::filled(rank, 1) && (rank > 4 || l[x].type == nn::Type::tensor_int32)) {
    return l.emit_reshaped(Code::slice, {x, l.integers(slice.begin), l.integers(slice.extent)}, slice.extent, y);
  }
  Dims end;
  Index reaches_start = 0;  // An end of -1 would mean the last element.
  for (int axis = 0; axis < rank; ++axis) {
    end.push_back(slice.begin[axis] + (slice.extent[axis] - 1) * slice.step[axis] + (slice.step[axis] > 0 ? 1 : -1));
    if (end.back() < 0) reaches_start |= Index{1} << axis;
  }
  const OperandId none = l.integer(0);
  l.emit_reshaped(
      Code::strided_slice,
      {x, l.integers(slice.begin), l.integers(end), l.integers(slice.step), none, l.integer(reaches_start), none},
      slice.extent, y);
}

std::span<const Rule> movement_rules() { return kMovementRules; }

}  // namespace slipstream::nnapi_backend
