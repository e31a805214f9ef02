// Groups of nodes that the rewrites and CpuAcc's chains look for, and near misses of them.
#include "abi/litert_ops.h"
#include "fuzz/maker.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

int arithmetic(Maker& m, std::string_view name, int a, int b) {
  const bool is_symmetric = name == "ADD" || name == "MUL";
  if (is_symmetric && m.choices.one_in(2)) std::swap(a, b);
  return m.add(name, {a, b}, {}, m.like(a));
}

int reduced(Maker& m, std::string_view name, int x, const Dims& axes) {
  return m.add(name, {x, m.integers(axes)}, abi::FlagParams{1});
}

int maybe_activated(Maker& m, int x) {
  if (m.choices.one_in(2)) return x;
  return m.choices.one_in(2) ? grow_unary(m, x) : grow_binary(m, x);
}

int any_layer(Maker& m, int x) {
  const std::span<const Growth> layers = layer_growths();
  return m.choices.among(layers)(m, x);
}

int inverted_residual(Maker& m, int x) {
  x = m.of_rank(x, 4);
  const bool adds = !m.choices.one_in(3);
  int y = m.choices.one_in(3) ? x : maybe_activated(m, grow_convolution(m, x, 1, 0, true));
  y = maybe_activated(m, grow_depthwise(m, y, adds));
  y = grow_convolution(m, y, 1, adds ? m.shape(x)[3] : 0, true);
  return adds ? maybe_activated(m, arithmetic(m, "ADD", y, x)) : y;
}

int residual(Maker& m, int x) {
  x = m.of_rank(x, 4);
  const int y = grow_convolution(m, x, m.choices.one_of({0, 1, 3}), m.shape(x)[3], true);
  return maybe_activated(m, arithmetic(m, m.choices.one_of({"ADD", "ADD", "MUL", "SUB"}), y, x));
}

int activated_layer(Maker& m, int x) { return maybe_activated(m, maybe_activated(m, any_layer(m, x))); }

int swish(Maker& m, int x) {
  x = any_layer(m, x);
  return arithmetic(m, "MUL", x, m.add("LOGISTIC", {x}, {}, m.like(x)));
}

int squeeze_and_excite(Maker& m, int x) {
  x = m.of_rank(x, 4);
  const int narrow = grow_convolution(m, reduced(m, "MEAN", x, {1, 2}), 1, 0, true);
  return arithmetic(m, "MUL", x, grow_unary(m, grow_convolution(m, narrow, 1, m.shape(x)[3], true)));
}

int padded_layer(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Dims margins = {0, 0, c.pick(0, 4), c.pick(0, 4), c.pick(0, 4), c.pick(0, 4), 0, c.one_in(8) ? 3 : 0};
  const int pairs = m.integers(margins, {4, 2});
  const bool is_lowest = m.type(x) == f32 && c.one_in(4);
  return any_layer(m, is_lowest ? m.add("PADV2", {x, pairs, m.real(-__FLT_MAX__)}) : m.add("PAD", {x, pairs}));
}

int cropped_layer(Maker& m, int x) {
  x = m.of_rank(any_layer(m, x), 4);
  const Dims in = m.shape(x);
  const Index top = m.choices.pick(0, 2), left = m.choices.pick(0, 2), cut = m.choices.pick(0, 2);
  return m.add("SLICE",
               {x, m.integers({0, top, left, 0}), m.integers({-1, in[1] - top - cut, in[2] - left - cut, -1})});
}

int dilated(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  const Dims in = m.shape(x);
  const Index block = c.pick(2, 3), before = c.pick(0, 2 * block), crop = c.pick(0, block);
  const auto after = [&](int axis) { return round_up(in[axis] + 2 * before, block) - in[axis] - before; };
  const int blocks = m.integers({block, block});
  x = m.add("SPACE_TO_BATCH_ND", {x, blocks, m.integers({before, after(1), before, after(2)}, {2, 2})});
  x = c.one_in(2) ? grow_convolution(m, x, 3, 0, false) : grow_depthwise(m, x, false);
  return m.add("BATCH_TO_SPACE_ND", {x, blocks, m.integers({0, crop, c.one_in(4) ? 1 : 0, crop}, {2, 2})});
}

int branches(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 4);
  std::vector<int> parts;
  const Encoding joined = m.like(x);
  for (Index count = c.pick(2, 3); count > 0; --count) {
    const Index kind = c.pick(0, 4);
    int part = kind == 0 ? x : kind == 1 ? grow_depthwise(m, x, true) : grow_convolution(m, x, 0, 0, true);
    if (kind == 4) {  // One pixel, spread out.
      part =
          grow_resize(m, grow_convolution(m, reduced(m, "MEAN", x, {1, 2}), 1, 0, true), m.shape(x)[1], m.shape(x)[2]);
    } else if (kind > 0 && !c.one_in(4)) {
      m.model.tensors[part].quantization = joined.quantization;
    }
    parts.push_back(part);
  }
  const int y = m.add("CONCATENATION", parts, abi::ConcatenationParams{3, {}}, joined);
  return c.one_in(2) ? grow_convolution(m, y, 1, 0, true) : y;
}

int enlarged(Maker& m, int x) {
  x = grow_resize(m, x, 0, 0);
  if (m.choices.one_in(2)) return grow_convolution(m, x, 1, 0, true);
  return m.add("ARG_MAX", {x, m.integer(3)}, {}, {m.choices.one_of({i32, i64})});
}

int channels_first(Maker& m, int x) {
  const std::span<const Growth> others = tensor_growths();
  x = m.transposed(m.of_rank(any_layer(m, x), 4), {0, 3, 1, 2});
  for (Index count = m.choices.pick(1, 3); count > 0; --count) x = m.choices.among(others)(m, x);
  return any_layer(m, m.transposed(m.of_rank(x, 4), {0, 2, 3, 1}));
}

int moved_as_floats(Maker& m, int x) {
  const std::span<const Growth> others = tensor_growths();
  const Encoding result = m.choices.one_in(2) ? m.same(x) : m.like(x);
  return m.add("QUANTIZE", {m.choices.among(others)(m, m.converted(x, f32))}, {}, result);
}

int spelled_norm(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.converted(x, f32);
  require(!m.shape(x).empty(), "a scalar has no rows");
  const Dims axes = {c.one_in(8) ? 0 : -1}, row = {m.shape(x).back()};
  const int d = c.one_in(3) ? x : arithmetic(m, "SUB", x, reduced(m, "MEAN", x, axes));
  const int squares = c.one_in(2) ? m.add("SQUARE", {d}) : arithmetic(m, "MUL", d, d);
  const int variance = arithmetic(m, "ADD", reduced(m, "MEAN", squares, axes), m.real(0.01F));
  int y = c.one_in(2) ? arithmetic(m, "MUL", d, m.add("RSQRT", {variance}))
                      : arithmetic(m, "DIV", d, m.add("SQRT", {variance}));
  if (c.one_in(2)) y = arithmetic(m, "MUL", y, m.operand({f32}, row));
  return c.one_in(2) ? arithmetic(m, "ADD", y, m.operand({f32}, row)) : y;
}

int spelled_softmax(Maker& m, int x) {
  x = m.converted(x, f32);
  const auto axes = [&] { return Dims{m.choices.one_in(8) ? 0 : -1}; };
  const int powers = m.add("EXP", {arithmetic(m, "SUB", x, reduced(m, "REDUCE_MAX", x, axes()))});
  return arithmetic(m, "DIV", powers, reduced(m, "SUM", powers, axes()));
}

int spelled_attention(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(m.converted(x, f32), c.small(3, 4));
  const int rank = m.shape(x).size();
  if (rank == 4 && c.one_in(2)) x = m.transposed(x, {0, 2, 1, 3});
  Dims keys = m.shape(x);
  keys[rank - 2] = c.pick(1, 40);
  if (c.one_in(6)) keys[rank - 3] = 1;
  int scores = m.add("BATCH_MATMUL", {x, m.operand({f32}, keys)}, abi::BatchMatMulParams{0, 1, 0});
  if (c.one_in(2)) scores = arithmetic(m, c.one_of({"MUL", "DIV"}), scores, m.real(c.one_of({0.5F, 2.F, -1.F})));
  if (c.one_in(2)) {
    Dims mask = m.shape(scores);
    for (Index& extent : mask) extent = c.one_in(2) ? 1 : extent;
    scores = arithmetic(m, "ADD", scores, m.operand({f32}, mask));
  }
  if (c.one_in(2)) keys.back() = m.channels();
  const int shares = m.add("SOFTMAX", {scores}, abi::FactorParams{c.one_of({1.F, 1.F, 0.5F})});
  const int y = m.add("BATCH_MATMUL", {shares, m.operand({f32}, keys)});
  return rank == 4 && c.one_in(2) ? m.transposed(y, {0, 2, 1, 3}) : y;
}

constexpr Growth kBlockGrowths[] = {
    inverted_residual, inverted_residual, residual,        residual,
    activated_layer,   activated_layer,   swish,           squeeze_and_excite,
    padded_layer,      cropped_layer,     dilated,         branches,
    enlarged,          channels_first,    moved_as_floats, spelled_norm,
    spelled_softmax,   spelled_attention,
};

}  // namespace

std::span<const Growth> block_growths() { return kBlockGrowths; }

}  // namespace slipstream::fuzz
