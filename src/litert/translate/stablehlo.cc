// The StableHLO operators that LiteRT has kernels for.
#include <algorithm>

#include "abi/litert_indexing_ops.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::Binary;

void emit_binary(Translation& t, Binary::Kind kind, std::initializer_list<DType> types) {
  t.expect(2);
  t.allow(t.out(), types);
  for (const TensorId id : {t.in(0), t.in(1), t.out()}) {
    t.same_type(id, t.out());
    require(!is_quantized(t.graph[id]), "tensor ", id, " is quantised, which the operator does not take");
  }
  t.emit(Binary{kind});
}

template <Binary::Kind kKind>
void stablehlo_arithmetic(Translation& t) {
  emit_binary(t, kKind, {f32, f16, f64, i8, u8, i16, u16, i32, u32, i64});
}

void bitwise_and(Translation& t) { emit_binary(t, Binary::bitwise_and, {boolean, i8, u8, i16, u16, i32, u32, i64}); }

void shift_left(Translation& t) { emit_binary(t, Binary::shift_left, {i8, i16, i32}); }

TensorId like_output(Translation& t) { return t.temporary(t.output().type, Quantization(t.output().quantization)); }

// Takes `stride` steps between cuts at both ends of each axis, whatever its extent.
void emit_cut(Translation& t, TensorId x, const std::vector<Index>& front, std::vector<Index> back,
              const std::vector<Index>& strides, TensorId result) {
  int uncut_ends = 0;
  for (size_t axis = 0; axis < back.size(); ++axis) {
    if (back[axis] == 0) uncut_ends |= 1 << axis;
    back[axis] = -back[axis];
  }
  t.emit(ops::StridedSlice{0, uncut_ends, 0, 0, 0, false},
         {x, t.constant_integers(front), t.constant_integers(back), t.constant_integers(strides)}, {result});
}

int known_rank(const Translation& t) {
  require(!t.input().shape.empty(), "the rank of its input is not known");
  return t.input().shape.size();
}

// Spreads the first input's elements, adds the positive margins and cuts off the negative ones. The second fills.
void emit_padding(Translation& t, const abi::StablehloPadParams& params, TensorId result) {
  const int rank = known_rank(t);
  std::vector<Index> factors, margins, front, back;
  for (int axis = 0; axis < rank; ++axis) {
    const Index before = params.before[axis], after = params.after[axis], between = params.between[axis];
    require(between >= 0 && std::max({before, after, between}) < INT32_MAX && std::min(before, after) > INT32_MIN,
            "the padding of axis ", axis, " is out of range");
    factors.push_back(between + 1);
    margins.insert(margins.end(), {std::max<Index>(before, 0), std::max<Index>(after, 0)});
    front.push_back(std::max<Index>(-before, 0));
    back.push_back(std::max<Index>(-after, 0));
  }
  const std::vector<Index> ones(rank, 1);
  TensorId spread = t.in(0);
  if (factors != ones) {
    spread = like_output(t);
    t.emit(ops::Dilate{}, {t.in(0), t.in(1), t.constant_integers(factors)}, {spread});
  }
  const TensorId padded = like_output(t);
  t.emit(ops::Pad{}, {spread, t.in(1), t.graph.add_constant(i64, {rank, 2}, margins.data())}, {padded});
  emit_cut(t, padded, front, back, ones, result);
}

void stablehlo_pad(Translation& t) {
  t.expect(2);
  t.whole_bytes(t.out());
  t.same_type(t.in(0), t.out());
  t.same_type(t.in(1), t.out());
  emit_padding(t, t.params<abi::StablehloPadParams>(), t.out());
}

template <class Op>
typename Op::Kind arithmetic_of_body(const Translation& t) {
  switch (t.host.combiner) {
    case Combiner::add:
      return Op::add;
    case Combiner::mul:
      return Op::mul;
    case Combiner::min:
      return Op::min;
    case Combiner::max:
      return Op::max;
    default:
      fail("its body is not one sum, product, minimum or maximum");
  }
}

// Combines one slice for each tap of the window along this axis.
TensorId reduce_along(Translation& t, TensorId x, int axis, Binary::Kind kind) {
  const auto& params = t.params<abi::StablehloWindowParams>();
  const Index taps = params.size[axis], dilation = params.dilation[axis];
  if (taps == 1 && params.stride[axis] == 1) return x;
  std::vector<Index> front(known_rank(t)), back = front, strides(front.size(), 1);
  strides[axis] = params.stride[axis];
  TensorId total = kNoTensor;
  for (Index tap = 0; tap < taps; ++tap) {
    front[axis] = tap * dilation;
    back[axis] = (taps - 1 - tap) * dilation;
    const TensorId slice = like_output(t), before = total;
    emit_cut(t, x, front, back, strides, slice);
    total = tap == 0 ? slice : like_output(t);
    if (tap > 0) t.emit(Binary{kind}, {before, slice}, {total});
  }
  return total;
}

// Slices and arithmetic serve any layout, and fuse with what is around them.
void reduce_window(Translation& t) {
  constexpr Index kMostTaps = 64;
  t.expect(2);
  for (const TensorId id : {t.in(0), t.in(1), t.out()}) t.allow(id, {f32});
  require(t.input(1).shape.empty(), "its initial value is not a scalar");
  const Binary::Kind kind = arithmetic_of_body<Binary>(t);
  const auto& params = t.params<abi::StablehloWindowParams>();
  abi::StablehloPadParams padding = {};
  for (int axis = 0; axis < known_rank(t); ++axis) {
    for (const Index value :
         {params.size[axis], params.stride[axis], params.dilation[axis], params.input_dilation[axis]})
      require(value >= 1 && value <= INT32_MAX / kMostTaps, "the window along axis ", axis, " is out of range");
    require(params.size[axis] <= kMostTaps, "its window has more than ", kMostTaps, " taps along axis ", axis);
    padding.before[axis] = params.padding[axis][0];
    padding.after[axis] = params.padding[axis][1];
    padding.between[axis] = params.input_dilation[axis] - 1;
  }
  TensorId x = like_output(t);
  emit_padding(t, padding, x);
  for (int axis = 0; axis < known_rank(t); ++axis) x = reduce_along(t, x, axis, kind);
  t.emit(Binary{kind}, {x, t.in(1)}, {t.out()});
}

Dims listed_axes(const abi::StablehloScatterParams::Axes& axes) {
  require(axes.count >= 0 && axes.count <= kMaxRank, "it lists ", axes.count, " axes");
  Dims listed;
  for (int i = 0; i < axes.count; ++i) listed.push_back(axes.values[i]);
  return listed;
}

void stablehlo_scatter(Translation& t) {
  t.expect(3);
  t.whole_bytes(t.out());
  t.same_type(t.in(0), t.out());
  t.same_type(t.in(2), t.out());
  t.indices(t.in(1));
  const bool replaces = t.host.combiner == Combiner::replace;
  if (!replaces) t.allow(t.out(), {f32});
  const auto& params = t.params<abi::StablehloScatterParams>();
  ops::Scatter op{replaces ? ops::Scatter::replace : arithmetic_of_body<ops::Scatter>(t),
                  listed_axes(params.indexed_axes),
                  listed_axes(params.window_axes),
                  {}};
  const Dims inserted = listed_axes(params.inserted_axes);
  for (int axis = 0; axis < known_rank(t); ++axis) {
    if (std::count(inserted.begin(), inserted.end(), axis) == 0) op.spanned_axes.push_back(axis);
  }
  // LiteRT goes through the updates as they are stored, which shows where windows overlap.
  const int last_update_axis = t.input(2).shape.size() - 1, last_window = op.window_axes.size() - 1;
  for (int i = 0; i < std::min(op.window_axes.size(), op.spanned_axes.size()); ++i) {
    const bool slides = std::count(op.indexed_axes.begin(), op.indexed_axes.end(), op.spanned_axes[i]) > 0;
    require(!slides || op.window_axes[i] == last_update_axis - (last_window - i),
            "its windows may overlap, and are not stored one after the other");
  }
  require(params.coordinate_axis == t.input(1).shape.size() - 1, "its coordinates are not along the last axis");
  t.emit(op);
}

constexpr Rule kStablehloRules[] = {
    {"STABLEHLO_ADD", 1, stablehlo_arithmetic<Binary::add>},
    {"STABLEHLO_MULTIPLY", 1, stablehlo_arithmetic<Binary::mul>},
    {"STABLEHLO_MAXIMUM", 1, stablehlo_arithmetic<Binary::max>},
    {"STABLEHLO_MINIMUM", 1, stablehlo_arithmetic<Binary::min>},
    {"STABLEHLO_AND", 1, bitwise_and},
    {"STABLEHLO_SHIFT_LEFT", 1, shift_left},
    {"STABLEHLO_PAD", 1, stablehlo_pad},
    {"STABLEHLO_REDUCE_WINDOW", 1, reduce_window},
    {"STABLEHLO_SCATTER", 1, stablehlo_scatter},
};

}  // namespace

std::span<const Rule> stablehlo_rules() { return kStablehloRules; }

}  // namespace slipstream::litert
