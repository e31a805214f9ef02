// The StableHLO operators that LiteRT has kernels for, and the composites whose meaning is fixed by their name.
#include <algorithm>
#include <cmath>

#include "abi/litert_indexing_ops.h"
#include "litert/translate/flex_map.h"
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

// Spreads the elements, adds the positive margins and cuts off the negative ones.
void stablehlo_pad(Translation& t) {
  t.expect(2);
  t.whole_bytes(t.out());
  t.same_type(t.in(0), t.out());
  t.same_type(t.in(1), t.out());
  const auto& params = t.params<abi::StablehloPadParams>();
  const int rank = t.input().shape.size();
  require(rank > 0, "the rank of its input is not known");

  std::vector<Index> factors, margins, begin, end;
  int uncut_ends = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const Index before = params.before[axis], after = params.after[axis], between = params.between[axis];
    require(between >= 0 && std::max({before, after, between}) < INT32_MAX && std::min(before, after) > INT32_MIN,
            "the padding of axis ", axis, " is out of range");
    factors.push_back(between + 1);
    margins.insert(margins.end(), {std::max<Index>(before, 0), std::max<Index>(after, 0)});
    begin.push_back(std::max<Index>(-before, 0));
    end.push_back(std::min<Index>(after, 0));
    if (after >= 0) uncut_ends |= 1 << axis;
  }
  const auto like_output = [&] { return t.temporary(t.output().type, Quantization(t.output().quantization)); };
  const std::vector<Index> ones(rank, 1);
  TensorId spread = t.in(0);
  if (factors != ones) {
    spread = like_output();
    t.emit(ops::Dilate{}, {t.in(0), t.in(1), t.constant_integers(factors)}, {spread});
  }
  const TensorId padded = like_output();
  t.emit(ops::Pad{}, {spread, t.in(1), t.graph.add_constant(i64, {rank, 2}, margins.data())}, {padded});
  t.emit(ops::StridedSlice{0, uncut_ends, 0, 0, 0, false},
         {padded, t.constant_integers(begin), t.constant_integers(end), t.constant_integers(ones)}, {t.out()});
}

FlexMap attributes(const Translation& t) {
  const auto& params = t.params<abi::CompositeParams>();
  return FlexMap({params.attributes, params.attributes == nullptr ? 0 : params.attributes_size});
}

void all_float(const Translation& t) {
  for (size_t i = 0; i < t.host.inputs.size(); ++i) t.allow(t.in(i), {f32});
  t.allow(t.out(), {f32});
}

// A composite's name does not fix the order of its operands, so their shapes must bear out the usual one. In any doubt
// it is declined, and its decomposition runs.
void rms_norm(Translation& t) {
  t.expect(2);
  all_float(t);
  const Dims &x = t.input(0).shape, &gain = t.input(1).shape;
  require(x.size() > 1 && gain == Dims{x.back()}, "its operands are not an input and a gain for the last axis");
  const std::optional<double> epsilon = attributes(t).real("epsilon");
  require(epsilon && *epsilon >= 0, "it gives no epsilon");
  t.emit(ops::Normalize{ops::Normalize::rms, static_cast<float>(epsilon.value_or(0))}, {t.in(0), t.in(1), kNoTensor},
         {t.out()});
}

void attention(Translation& t) {
  t.expect_between(3, 4);
  all_float(t);
  for (size_t i = 0; i < t.host.inputs.size(); ++i) {
    require(t.input(i).shape.size() == 4, "input ", i, " does not have 4 axes");
  }
  const Dims &query = t.input(0).shape, &key = t.input(1).shape;
  require(key == t.input(2).shape && key[0] == query[0] && key[3] == query[3] && key[2] > 0 && query[2] % key[2] == 0,
          "its operands are not a query, a key and a value of the form [batch, sequence, heads, depth]");
  if (t.host.inputs.size() == 4) {
    const Dims scores = {query[0], query[2], query[1], key[1]};
    require(broadcast(t.input(3).shape, scores) == scores, "its mask does not fit the scores");
  }
  const FlexMap options = attributes(t);
  const std::optional<double> scale = options.real("scale");
  const double cap = options.real("logit_cap").value_or(0);
  require(!scale || (*scale > 0 && std::isfinite(*scale)), "its scale is not a finite, positive number");
  require(cap >= 0 && std::isfinite(cap), "its logit cap is not a finite, positive number");
  t.emit(ops::Attention{static_cast<float>(scale.value_or(0)), static_cast<float>(cap)},
         {t.in(0), t.in(1), t.in(2), t.optional_in(3)}, {t.out()});
}

constexpr Rule kStablehloRules[] = {
    {"STABLEHLO_ADD", 1, stablehlo_arithmetic<Binary::add>},
    {"STABLEHLO_MULTIPLY", 1, stablehlo_arithmetic<Binary::mul>},
    {"STABLEHLO_MAXIMUM", 1, stablehlo_arithmetic<Binary::max>},
    {"STABLEHLO_MINIMUM", 1, stablehlo_arithmetic<Binary::min>},
    {"STABLEHLO_AND", 1, bitwise_and},
    {"STABLEHLO_SHIFT_LEFT", 1, shift_left},
    {"STABLEHLO_PAD", 1, stablehlo_pad},
    {"odml.rms_norm", 1, rms_norm, Rule::composite},
    {"odml.scaled_dot_product_attention", 1, attention, Rule::composite},
};

}  // namespace

std::span<const Rule> stablehlo_rules() { return kStablehloRules; }

}  // namespace slipstream::litert
