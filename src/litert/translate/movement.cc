// Operators that rearrange or look up elements, and arithmetic on shapes.
#include <algorithm>

#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;

// An input whose stored values are copied to the output. It takes the output's quantisation, so that rewrites of the
// graph need not tell stored from real values.
TensorId moved(Translation& t, size_t position = 0) {
  t.same_type(t.in(position), t.out());
  if (t.input(position).quantization.varying || t.output().quantization.varying) return t.in(position);
  return t.relabeled(t.in(position), t.output().quantization);
}

TensorId indices(const Translation& t, size_t position) {
  t.indices(t.in(position));
  return t.in(position);
}

// For the form `x, integers... -> y`.
void rearrange(Translation& t, const Op& op, size_t inputs) {
  t.expect(inputs);
  std::vector<TensorId> operands = {moved(t)};
  for (size_t i = 1; i < inputs; ++i) operands.push_back(indices(t, i));
  t.emit(op, operands, {t.out()});
}

Dims listed_dims(const abi::DimsParams& p) {
  require(p.count >= 0 && p.count <= kMaxRank, "its parameters list ", p.count, " axes");
  Dims dims;
  for (int i = 0; i < p.count; ++i) dims.push_back(p.values[i]);
  return dims;
}

void reshape(Translation& t) {
  t.expect_between(1, 2);
  ops::Reshape op;
  if (t.host.params != nullptr) op.shape = listed_dims(t.params<abi::DimsParams>());
  if (op.shape == Dims{0}) op.shape = {};  // How early converters wrote a scalar's shape.
  std::vector<TensorId> inputs = {moved(t)};
  if (t.optional_in(1) != kNoTensor && t.input(1).type == i32) inputs.push_back(t.in(1));
  t.emit(op, inputs, {t.out()});
}

void bitcast(Translation& t) {
  t.expect(1);
  t.whole_bytes(t.in());
  t.whole_bytes(t.out());
  require(t.output().type != boolean || t.input().type == boolean, "not every byte is a bool");
  t.emit(ops::Bitcast{});
}

void strided_slice(Translation& t) {
  const auto& p = t.params<abi::StridedSliceParams>();
  require((p.ellipsis_mask & (p.ellipsis_mask - Index{1})) == 0, "it has more than one ellipsis");
  rearrange(
      t,
      ops::StridedSlice{p.begin_mask, p.end_mask, p.ellipsis_mask, p.new_axis_mask, p.shrink_axis_mask, p.offset != 0},
      4);
}

void concatenation(Translation& t) {
  t.expect_between(1, SIZE_MAX);
  const auto& p = t.params<abi::ConcatenationParams>();
  require(p.activation == abi::Activation::none, "it has a fused activation");
  std::vector<TensorId> inputs;
  for (size_t i = 0; i < t.host.inputs.size(); ++i) {
    t.same_type(t.in(i), t.out());
    const bool requantizes = bit_width(t.output().type) == 8 && is_quantized(t.output()) && is_quantized(t.input(i));
    if (requantizes) t.quantized_if_narrow(t.in(i));
    if (requantizes) t.quantized_if_narrow(t.out());
    inputs.push_back(requantizes ? t.in(i) : t.relabeled(t.in(i), t.output().quantization));
  }
  t.emit(ops::Concat{p.axis}, inputs, {t.out()});
}

void pack(Translation& t) {
  const auto& p = t.params<abi::PackParams>();
  t.expect(std::max(p.count, 1));
  std::vector<TensorId> inputs;
  for (size_t i = 0; i < t.host.inputs.size(); ++i) {
    inputs.push_back(moved(t, i));
  }
  t.emit(ops::Pack{p.axis}, inputs, {t.out()});
}

void emit_parts(Translation& t, const Op& op, const std::vector<TensorId>& inputs) {
  std::vector<TensorId> outputs;
  for (size_t i = 0; i < std::max<size_t>(t.host.outputs.size(), 1); ++i) {
    t.same_type(inputs[0], t.out(i));
    outputs.push_back(t.out(i));
  }
  t.emit(op, inputs, outputs);
}

void split(Translation& t) {
  t.expect(2, t.host.outputs.size());
  emit_parts(t, ops::Split{}, {t.in(1), indices(t, 0)});
}

void split_by_sizes(Translation& t) {
  t.expect(3, t.host.outputs.size());
  emit_parts(t, ops::Split{}, {t.in(0), indices(t, 2), indices(t, 1)});
}

void unpack(Translation& t) {
  t.expect(1, t.host.outputs.size());
  emit_parts(t, ops::Unpack{t.params<abi::PackParams>().axis}, {t.in()});
}

// The zero point becomes a stored value.
void check_padded(const Translation& t) {
  t.whole_bytes(t.in());
  if (is_quantized(t.output())) t.quantized_if_narrow(t.out());
}

void pad(Translation& t) {
  t.expect_between(2, 3);
  check_padded(t);
  t.allow(t.in(1), {i8, i16, i32, i64});
  const TensorId value = t.optional_in(2) == kNoTensor ? kNoTensor : moved(t, 2);
  t.emit(ops::Pad{}, {moved(t), value, t.in(1)}, {t.out()});
}

void mirror_pad(Translation& t) {
  t.expect(2);
  check_padded(t);
  const auto mode = t.params<abi::MirrorPadParams>().mode;
  require(mode == abi::MirrorPadParams::reflect || mode == abi::MirrorPadParams::symmetric, "its mode is unknown");
  t.emit(ops::Pad{mode == abi::MirrorPadParams::reflect ? ops::Pad::reflect : ops::Pad::symmetric},
         {moved(t), kNoTensor, indices(t, 1)}, {t.out()});
}

void space_to_batch(Translation& t) {
  check_padded(t);
  rearrange(t, ops::SpaceToBatch{}, 3);
}

void fill(Translation& t) {
  t.expect(2);
  t.whole_bytes(t.in(1));
  t.emit(ops::Broadcast{}, {moved(t, 1), indices(t, 0)}, {t.out()});
}

template <class BlockOp>
void blocks(Translation& t) {
  const Index block = t.params<abi::BlockParams>().block_size;
  require(block >= 1, "its block size must be positive, not ", block);
  rearrange(t, BlockOp{block}, 1);
}

template <class ShapeOp>
void describe_shape(Translation& t) {
  t.expect(1);
  t.indices(t.out());
  t.emit(ShapeOp{});
}

void zeros_like(Translation& t) {
  t.expect(1);
  t.same_type(t.in(), t.out());
  t.emit(ops::ZerosLike{});
}

void broadcast_args(Translation& t) {
  t.expect(2);
  t.indices(t.out());
  t.emit(ops::BroadcastArgs{}, {indices(t, 0), indices(t, 1)}, {t.out()});
}

void range(Translation& t) {
  t.expect(3);
  t.allow(t.out(), {f32, i32, i64});
  for (size_t i = 0; i < 3; ++i) t.same_type(t.in(i), t.out());
  t.emit(ops::Range{});
}

void gather(Translation& t, const Op& op) {
  t.expect(2);
  t.allow(t.in(1), {i16, i32, i64});
  t.emit(op, {moved(t), t.in(1)}, {t.out()});
}

void gather_along_axis(Translation& t) {
  const auto& p = t.params<abi::GatherParams>();
  gather(t, ops::Gather{p.axis, p.batch_dims});
}

void embedding_lookup(Translation& t) {
  t.expect(2);
  t.allow(t.in(0), {i32});
  if (t.input(1).type == t.output().type) return t.emit(ops::EmbeddingLookup{}, {moved(t, 1), t.in(0)}, {t.out()});
  t.allow(t.in(1), {i8, i4, i2});
  t.allow(t.out(), {f32, f16});
  const Quantization& quantization = t.input(1).quantization;
  const VaryingScales* varying = quantization.varying.get();
  if (varying == nullptr) t.quantized_if_narrow(t.in(1));
  require(varying == nullptr || varying->block_size > 0 || varying->axis == 0, "its scales do not run along the rows");
  require(quantization.zero_point_at(0) == 0, "its table's zero point is not 0");
  t.emit(ops::EmbeddingLookup{}, {t.in(1), t.in(0)}, {t.out()});
}

void one_hot(Translation& t) {
  t.expect(4);
  t.whole_bytes(t.in(2));
  t.emit(ops::OneHot{t.params<abi::AxisParams>().axis}, {indices(t, 0), moved(t, 2), moved(t, 3), indices(t, 1)},
         {t.out()});
}

constexpr Rule kMovementRules[] = {
    {"RESHAPE", 1, reshape},
    {"SQUEEZE", 2, [](Translation& t) { rearrange(t, ops::Squeeze{listed_dims(t.params<abi::DimsParams>())}, 1); }},
    {"EXPAND_DIMS", 1, [](Translation& t) { rearrange(t, ops::ExpandDims{}, 2); }},
    {"BITCAST", 1, bitcast},
    {"TRANSPOSE", 9, [](Translation& t) { rearrange(t, ops::Transpose{}, 2); }},
    {"FlexTranspose", 1, [](Translation& t) { rearrange(t, ops::Transpose{}, 2); }, Rule::custom},
    {"SLICE", 8, [](Translation& t) { rearrange(t, ops::Slice{}, 3); }},
    {"STRIDED_SLICE", 8, strided_slice},
    {"REVERSE_V2", 4, [](Translation& t) { rearrange(t, ops::Reverse{}, 2); }},
    {"CONCATENATION", 7, concatenation},
    {"PACK", 5, pack},
    {"SPLIT", 5, split},
    {"SPLIT_V", 3, split_by_sizes},
    {"UNPACK", 6, unpack},
    {"PAD", 6, pad},
    {"PADV2", 6, pad},
    {"MIRROR_PAD", 3, mirror_pad},
    {"BROADCAST_TO", 4, [](Translation& t) { rearrange(t, ops::Broadcast{}, 2); }},
    {"FILL", 5, fill},
    {"TILE", 3, [](Translation& t) { rearrange(t, ops::Tile{}, 2); }},
    {"DEPTH_TO_SPACE", 2, blocks<ops::DepthToSpace>},
    {"SPACE_TO_DEPTH", 2, blocks<ops::SpaceToDepth>},
    {"SPACE_TO_BATCH_ND", 4, space_to_batch},
    {"BATCH_TO_SPACE_ND", 4, [](Translation& t) { rearrange(t, ops::BatchToSpace{}, 3); }},
    {"SHAPE", 1, describe_shape<ops::ShapeOf>},
    {"RANK", 1, describe_shape<ops::RankOf>},
    {"ZEROS_LIKE", 1, zeros_like},
    {"BROADCAST_ARGS", 1, broadcast_args},
    {"RANGE", 2, range},
    {"GATHER", 8, gather_along_axis},
    {"GATHER_ND", 6, [](Translation& t) { gather(t, ops::GatherNd{}); }},
    {"EMBEDDING_LOOKUP", 5, embedding_lookup},
    {"ONE_HOT", 1, one_hot},
};

}  // namespace

std::span<const Rule> movement_rules() { return kMovementRules; }

}  // namespace slipstream::litert
