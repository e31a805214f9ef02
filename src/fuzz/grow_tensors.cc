// Elementwise operators, reductions and those that move elements.
#include <algorithm>

#include "abi/litert_ops.h"
#include "fuzz/maker.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

int any_axis(Maker& m, int x) {
  require(!m.shape(x).empty(), "a scalar has no axis");
  return m.choices.small(0, m.shape(x).size() - 1);
}

// A shape that broadcasts against this one.
Dims partner_shape(Choices& c, Dims shape) {
  const Index kind = c.pick(0, 5);
  if (kind <= 1 || shape.empty()) return shape;
  if (kind == 2) return {};
  if (kind == 3) return {shape.back()};
  for (Index& extent : shape) extent = extent == 1 ? c.pick(1, 2) : c.one_in(2) ? 1 : extent;
  return shape;
}

int compare_and_select(Maker& m, int x) {
  Choices& c = m.choices;
  const char* name = c.one_of({"LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"});
  int condition = m.add(name, {x, m.operand(m.same(x), partner_shape(c, m.shape(x)))}, {}, {boolean});
  if (c.one_in(3)) condition = m.add("LOGICAL_AND", {condition, m.operand({boolean}, partner_shape(c, m.shape(x)))});
  return m.add("SELECT_V2", {condition, x, m.operand(m.same(x), partner_shape(c, m.shape(x)))}, {}, m.same(x));
}

int convert(Maker& m, int x) {
  const DType type = m.choices.one_of({f32, f32, f32, i8, i8, u8, i16, f16, i32, i64, boolean});
  if (type == m.type(x)) return m.add("QUANTIZE", {x}, {}, m.like(x));
  return m.choices.one_in(6) ? m.add("CAST", {x}, {}, m.encoding(type)) : m.converted(x, type);
}

int reduce(Maker& m, int x) {
  Choices& c = m.choices;
  Dims axes;
  for (Index count = c.pick(1, 3); count > 0; --count) axes.push_back(any_axis(m, x));
  const char* name = c.one_of({"MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY"});
  return m.add(name, {x, m.integers(axes)}, abi::FlagParams{c.one_in(2)}, c.one_in(2) ? m.same(x) : m.like(x));
}

int along_axis(Maker& m, int x) {
  Choices& c = m.choices;
  const int axis = any_axis(m, x);
  switch (c.pick(0, 6)) {
    case 0:
      return m.add(c.one_of({"ARG_MAX", "ARG_MIN"}), {x, m.integer(axis)}, {}, {c.one_of({i32, i64})});
    case 1:
      return m.add("CUMSUM", {x, m.integer(axis)}, abi::CumsumParams{c.one_in(2), c.one_in(2)});
    case 2:
      return m.add({"TOPK_V2", {x, m.integer(c.pick(0, m.shape(x).back()))}, {}}, {m.same(x), {i32}})[0];
    case 3:
      return m.add("LOCAL_RESPONSE_NORMALIZATION", {x}, abi::LocalResponseNormParams{c.small(0, 5), 1, 0.5F, 0.75F});
    case 4:
      return m.add(c.one_of({"LOG_SOFTMAX", "L2_NORMALIZATION"}), {x}, {}, m.like(x));
    default:
      return m.add("SOFTMAX", {x}, abi::FactorParams{c.one_of({1.F, 0.5F, 3.F})}, m.like(x));
  }
}

int reshape(Maker& m, int x) {
  Choices& c = m.choices;
  Dims shape = m.shape(x);
  if (shape.empty() || c.one_in(4)) return m.add("EXPAND_DIMS", {x, m.integer(c.pick(0, shape.size()))});
  if (c.one_in(5)) return m.add("SQUEEZE", {x});
  if (c.one_in(2)) return m.of_rank(x, c.small(1, 5));
  const int axis = any_axis(m, x);
  const Index factor = c.pick(2, 4);
  shape[axis] /= factor;
  shape.insert(axis + c.small(0, 1), factor);
  return m.reshaped(x, shape);
}

int transpose(Maker& m, int x) {
  Dims permutation;
  for (int axis = 0; axis < m.shape(x).size(); ++axis) permutation.insert(m.choices.small(0, axis), axis);
  return m.transposed(x, permutation);
}

int slice(Maker& m, int x) {
  Choices& c = m.choices;
  const Dims shape = m.shape(x);
  Dims begin, size, step;
  for (const Index extent : shape) {
    const bool is_whole = c.one_in(2);
    begin.push_back(is_whole ? 0 : c.pick(0, extent - 1));
    size.push_back(is_whole ? extent : c.pick(1, extent - begin.back()));
    step.push_back(c.one_of({1, 1, 1, 1, 2, 3, -1, -2}));
  }
  if (c.one_in(2)) return m.add("SLICE", {x, m.integers(begin), m.integers(size)});
  if (c.one_in(6)) return m.add("REVERSE_V2", {x, m.integers({any_axis(m, x)})});
  const auto rare_mask = [&] { return c.one_in(5) ? 1 << any_axis(m, x) : 0; };
  const abi::StridedSliceParams params{c.small(0, 31), 255, rare_mask(), rare_mask(), rare_mask(), 0};
  return m.add("STRIDED_SLICE", {x, m.integers(begin), m.integers(size), m.integers(step)}, params);
}

int pad(Maker& m, int x) {
  Choices& c = m.choices;
  const int rank = m.shape(x).size();
  const int margins = m.indices({rank, 2}, c.pick(2, 4));
  m.model.tensors[margins].role = ModelTensor::constant;
  if (c.one_in(3)) return m.add("PADV2", {x, margins, m.operand(m.same(x), {})});
  if (c.one_in(2)) return m.add("PAD", {x, margins});
  using Mirror = abi::MirrorPadParams;
  return m.add("MIRROR_PAD", {x, margins}, Mirror{c.one_of({Mirror::reflect, Mirror::symmetric})});
}

int join(Maker& m, int x) {
  Choices& c = m.choices;
  const int axis = any_axis(m, x);
  const bool packs = c.one_in(3);
  std::vector<int> parts = {x};
  for (Index count = c.pick(0, 3); count > 0; --count) {
    Dims shape = m.shape(x);
    if (!packs && c.one_in(2)) shape[axis] = c.pick(0, 9);
    const int part = m.operand(c.one_in(3) ? m.like(x) : m.same(x), shape);
    parts.insert(parts.begin() + c.pick(0, std::ssize(parts)), part);
  }
  if (packs) return m.add("PACK", parts, abi::PackParams{static_cast<int>(parts.size()), axis});
  return m.add("CONCATENATION", parts, abi::ConcatenationParams{axis, {}});
}

int split(Maker& m, int x) {
  Choices& c = m.choices;
  const int axis = any_axis(m, x);
  const Index extent = m.shape(x)[axis];
  ModelNode node{"SPLIT_V", {x, m.integers({c.pick(0, extent), -1}), m.integer(axis)}, {}};
  Index parts = 2;
  if (extent <= 4 && c.one_in(2)) {
    parts = extent;
    node = {"UNPACK", {x}, {}, Params(abi::PackParams{static_cast<int>(extent), axis}).bytes};
  } else if (extent % 2 == 0 && c.one_in(2)) {
    node = {"SPLIT", {m.integer(axis), x}, {}};
  }
  const std::vector<int> results = m.add(node, std::vector<Encoding>(parts, m.same(x)));
  return c.among(results);
}

int repeat(Maker& m, int x) {
  Dims factors, shape = m.shape(x);
  for (Index& extent : shape) {
    factors.push_back(m.choices.one_of({1, 1, 2, 3}));
    if (extent == 1) extent = factors.back();
  }
  return m.choices.one_in(2) ? m.add("TILE", {x, m.integers(factors)}) : m.add("BROADCAST_TO", {x, m.integers(shape)});
}

int shuffle_blocks(Maker& m, int x) {
  const char* name = m.choices.one_of({"DEPTH_TO_SPACE", "SPACE_TO_DEPTH"});
  return m.add(name, {m.of_rank(x, 4)}, abi::BlockParams{m.choices.small(1, 4)});
}

int gather(Maker& m, int x) {
  Choices& c = m.choices;
  const Dims shape = m.shape(x);
  const int axis = any_axis(m, x), batch_axes = c.one_in(4) ? c.small(0, axis) : 0;
  const Index count = c.pick(0, 9);
  if (c.one_in(4)) return m.add("EMBEDDING_LOOKUP", {m.indices({count}, shape[0]), x}, {}, m.same(x));
  if (c.one_in(4)) {
    return m.add("GATHER_ND", {x, m.indices({count, axis + 1}, *std::min_element(shape.begin(), shape.end()))});
  }
  Dims places;
  for (int batch = 0; batch < batch_axes; ++batch) places.push_back(shape[batch]);
  if (!c.one_in(4)) places.push_back(count);
  return m.add("GATHER", {x, m.indices(places, shape[axis])}, abi::GatherParams{axis, batch_axes});
}

constexpr Growth kTensorGrowths[] = {
    grow_unary,     grow_unary, grow_binary, grow_binary, grow_binary, compare_and_select,
    convert,        convert,    reduce,      along_axis,  reshape,     transpose,
    slice,          pad,        join,        split,       repeat,      gather,
    shuffle_blocks,
};

}  // namespace

int grow_unary(Maker& m, int x) {
  Choices& c = m.choices;
  const char* name = c.one_in(2) ? c.one_of({"RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "GELU"})
                                 : c.one_of({"RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "EXP", "LOG", "SQRT", "RSQRT",
                                             "SQUARE", "SIN", "COS", "FLOOR", "CEIL", "ROUND", "ABS", "NEG", "SIGN"});
  const Params params = abi::FactorParams{c.one_of({0.F, 0.1F, -0.3F, 1.7F})};  // GELU reads it as a flag.
  return m.add(name, {x}, params, c.one_in(3) ? m.same(x) : m.like(x));
}

int grow_binary(Maker& m, int x) {
  Choices& c = m.choices;
  const char* name = c.one_in(4) ? c.one_of({"DIV", "POW", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "ATAN2",
                                             "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT", "ADD_N"})
                                 : c.one_of({"ADD", "ADD", "MUL", "MUL", "SUB", "MAXIMUM", "MINIMUM", "PRELU"});
  const bool is_neutral = m.type(x) == f32 && c.one_in(6);
  std::vector<int> inputs = {x, is_neutral ? m.real(c.one_of({0.F, 1.F, 2.F, 0.5F, 6.F, -1.F}))
                                           : m.operand(m.like(x), partner_shape(c, m.shape(x)))};
  if (c.one_in(4)) std::swap(inputs[0], inputs[1]);
  const abi::ActivationParams params{static_cast<abi::Activation>(c.one_in(3) ? c.pick(0, 3) : 0)};
  return m.add(name, inputs, params, c.one_in(3) ? m.same(x) : m.like(x));
}

std::span<const Growth> tensor_growths() { return kTensorGrowths; }

}  // namespace slipstream::fuzz
