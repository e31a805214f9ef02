// Recurrent cells, scatters, operators on shapes and whatever else has a rule.
#include "abi/litert_indexing_ops.h"
#include "abi/litert_recurrent_ops.h"
#include "fuzz/maker.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

int matrix(Maker& m, bool is_quantized, Index rows, Index columns) {
  const Encoding encoding = is_quantized ? Encoding{i8, {0.002F}} : Encoding{f32};
  return m.random(ModelTensor::constant, encoding, {rows, columns}, 0.25F);
}

int lstm(Maker& m, int x) {
  Choices& c = m.choices;
  const bool is_integer = m.type(x) == i8, is_sequence = c.one_in(2), is_time_major = c.one_in(2);
  x = m.of_rank(is_integer ? x : m.converted(x, f32), is_sequence ? 3 : 2);
  const bool narrow = is_integer || c.one_in(3), couples = c.one_in(3), peeps = c.one_in(3), norms = c.one_in(3);
  const Index batch = m.shape(x)[is_sequence && is_time_major ? 1 : 0], cells = c.pick(1, 20);
  const Index projected = c.one_in(3) ? c.pick(1, 20) : 0, outputs = projected > 0 ? projected : cells;
  const Encoding bias{is_integer ? i32 : f32}, gain = is_integer ? Encoding{i16, {0x1p-15F}} : Encoding{f32};
  ModelNode node{is_sequence ? "UNIDIRECTIONAL_SEQUENCE_LSTM" : "LSTM", {x}, {}};
  const auto for_gates = [&](int gates, bool present, const auto& make) {
    for (int gate = 0; gate < gates; ++gate) node.inputs.push_back(present && (gate > 0 || !couples) ? make() : -1);
  };
  for_gates(4, true, [&] { return matrix(m, narrow, cells, m.shape(x).back()); });
  for_gates(4, true, [&] { return matrix(m, narrow, cells, outputs); });
  for_gates(3, peeps, [&] {
    return m.random(ModelTensor::constant, narrow && !is_integer ? Encoding{i8, {0.002F}} : gain, {cells});
  });
  for_gates(4, true, [&] { return m.random(ModelTensor::constant, bias, {cells}); });
  node.inputs.push_back(projected > 0 ? matrix(m, narrow, outputs, cells) : -1);
  node.inputs.push_back(projected > 0 && c.one_in(2) ? m.random(ModelTensor::constant, bias, {outputs}) : -1);
  const Encoding result = m.like(x);
  node.inputs.push_back(m.random(ModelTensor::state, result, {batch, outputs}));
  node.inputs.push_back(m.random(ModelTensor::state, is_integer ? Encoding{i16, {0x1p-12F}} : bias, {batch, cells}));
  for_gates(4, norms, [&] { return m.random(ModelTensor::constant, gain, {cells}); });
  for (int i = 0; is_integer && i < 5; ++i) node.intermediates.push_back(m.tensor({i16, {i < 4 ? 0x1p-12F : 0x1p-7F}}));
  const float clip = c.one_of({0.F, 0.5F});
  const Params step = abi::LstmParams{abi::Activation::tanh, clip, clip, 0, c.one_in(2)};
  const Params steps = abi::SequenceLstmParams{abi::Activation::tanh, clip, clip, is_time_major, c.one_in(2)};
  node.params = is_sequence ? steps.bytes : step.bytes;
  return m.add(node, {result})[0];
}

int rnn(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(m.converted(x, f32), 3);
  const bool narrow = c.one_in(3), is_time_major = c.one_in(2), has_two_ways = c.one_in(2);
  const Index units = c.pick(1, 20);
  std::vector<int> inputs = {x};
  for (int way = 0; way < (has_two_ways ? 2 : 1); ++way) {
    inputs.insert(inputs.end(), {matrix(m, narrow, units, m.shape(x)[2]), matrix(m, narrow, units, units),
                                 m.random(ModelTensor::constant, {f32}, {units}),
                                 m.random(ModelTensor::state, {f32}, {m.shape(x)[is_time_major ? 1 : 0], units})});
  }
  inputs.resize(has_two_ways ? 12 : 5, -1);
  return m.add(has_two_ways ? "BIDIRECTIONAL_SEQUENCE_RNN" : "UNIDIRECTIONAL_SEQUENCE_RNN", inputs,
               abi::BidirectionalRnnParams{is_time_major, abi::Activation::tanh, 1, 0});
}

int svdf(Maker& m, int x) {
  Choices& c = m.choices;
  const bool is_integer = m.type(x) == i8, narrow = is_integer || c.one_in(3);
  x = m.of_rank(is_integer ? x : m.converted(x, f32), 2);
  const Index rank = c.pick(1, 3), units = c.pick(1, 9), filters = rank * units, memory = c.pick(1, 9);
  const Encoding wide = is_integer ? Encoding{i16, {0x1p-15F}} : Encoding{f32};
  const std::vector<int> inputs = {
      x, matrix(m, narrow, filters, m.shape(x)[1]),
      is_integer ? m.random(ModelTensor::constant, wide, {filters, memory}) : matrix(m, narrow, filters, memory),
      m.random(ModelTensor::constant, {is_integer ? i32 : f32}, {units}),
      m.random(ModelTensor::state, wide, {m.shape(x)[0], filters * memory})};
  return m.add("SVDF", inputs, abi::SvdfParams{static_cast<int>(rank), abi::Activation::relu, c.one_in(2)});
}

int scatter(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 2);
  const Index rows = m.shape(x)[0], columns = m.shape(x)[1], count = c.pick(1, 6);
  const Encoding same = m.same(x);
  switch (c.pick(0, 10)) {
    case 0:
      return m.add("SCATTER_ND", {m.indices({rows, 1}, count), x, m.integers({count, columns})}, {}, same);
    case 1:
      return m.add("DYNAMIC_UPDATE_SLICE",
                   {x, m.operand(same, {c.pick(0, rows), c.pick(0, columns)}), m.indices({2}, 9)});
    case 2:
      return m.add(c.one_of({"UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_PROD"}),
                   {x, m.indices({rows}, count), m.integer(count)});
    case 3:
      return m.add("REVERSE_SEQUENCE", {x, m.indices({rows}, columns + 1)}, abi::ReverseSequenceParams{1, 0});
    case 4:
      return m.add("SPARSE_TO_DENSE",
                   {m.indices({3, 2}, count), m.integers({count, count}), m.operand(same, {3}), m.operand(same, {})},
                   {}, same);
    case 5:
      return m.add("ONE_HOT", {m.indices({rows}, 8), m.integer(count), m.operand(same, {}), m.operand(same, {})},
                   abi::AxisParams{c.small(-1, 1)}, same);
    case 6:
      return m.add("DILATE", {x, m.integers({c.pick(1, 3), c.pick(1, 3)}), m.operand(same, {})});
    case 7:
      return m.add("STABLEHLO_PAD", {x, m.operand(same, {})},
                   abi::StablehloPadParams{{c.pick(-2, 2), 1}, {0, c.pick(-2, 2)}, {c.pick(0, 2)}});
    case 8:
      return m.add("STABLEHLO_SCATTER",
                   {x, m.indices({count, 1}, rows + 1), m.operand(same, {count, c.pick(0, columns)})},
                   abi::StablehloScatterParams{0, {{1}, 1}, {{0}, 1}, {{0}, 1}, 1, 0, c.small(1, std::ssize(kBodies))});
    case 9:
      return m.add("STABLEHLO_REDUCE_WINDOW", {m.converted(x, f32), m.operand({f32}, {})},
                   abi::StablehloWindowParams{{c.pick(1, 3), c.pick(1, 3)},
                                              {c.pick(1, 2), c.pick(1, 3)},
                                              {1, c.pick(1, 2)},
                                              {c.pick(1, 2), 1},
                                              {{c.pick(-1, 2), 1}, {0, c.pick(-1, 2)}},
                                              c.small(2, std::ssize(kBodies))});
    default:
      return m.add({"HASHTABLE_LOOKUP", {m.indices({count}, 4), m.indices({rows}, 4), x}, {}}, {same, {u8}})[0];
  }
}

int spectrum(Maker& m, int x) {
  const int lengths = m.integers({Index{1} << m.choices.pick(0, 3), Index{1} << m.choices.pick(0, 7)});
  const int complex = m.add("RFFT2D", {m.converted(x, f32), lengths}, {}, {complex64});
  return m.add(m.choices.one_of({"REAL", "IMAG", "COMPLEX_ABS"}), {complex}, {}, {f32});
}

int suppress_boxes(Maker& m, int /*x*/) {
  const Index boxes = m.choices.pick(0, 30);
  const std::vector<int> inputs = {m.operand({f32}, {boxes, 4}),
                                   m.operand({f32}, {boxes}),
                                   m.integer(m.choices.pick(0, 9)),
                                   m.real(0.5F),
                                   m.real(-0.5F),
                                   m.real(m.choices.one_of({0.F, 0.5F}))};
  return m.add({"NON_MAX_SUPPRESSION_V5", inputs, {}}, {{i32}, {f32}, {i32}})[1];
}

// The shape of the tensor is computed, and it is given that shape again.
int through_shape(Maker& m, int x) {
  const int extents = m.add("SHAPE", {x}, {}, {i32}), flat = m.reshaped(x, {-1});
  const int y = m.tensor({m.type(x), m.same(x).quantization, m.shape(x)});
  m.model.nodes.push_back({"RESHAPE", {flat, extents}, {y}});
  return y;
}

// Any operator on any operands, which is kept even if it is not valid.
int anything(Maker& m, int x) {
  Choices& c = m.choices;
  ModelNode node{std::string(c.among(abi::kBuiltinNames)), {x}, {}};
  for (Index count = c.one_of({0, 0, 1, 1, 1, 2, 2, 3, 4}); count > 0; --count) {
    const Index kind = c.pick(0, 3);
    const Dims shape = c.one_in(3) ? Dims{} : c.one_in(2) ? Dims{c.pick(0, 4)} : Dims{c.pick(1, 4), c.pick(1, 4)};
    node.inputs.push_back(kind == 0   ? c.among(m.activations)
                          : kind == 1 ? m.operand(m.same(x), shape)
                                      : m.indices(shape, c.pick(1, 5)));
  }
  if (c.one_in(3)) std::swap(node.inputs.front(), c.among(node.inputs));
  const int32_t words[] = {c.small(-1, 3), c.small(0, 3), c.small(0, 3), c.small(0, 3), 1, 1};
  node.params = Params(words).bytes;
  std::vector<Encoding> results = {c.one_in(3) ? Encoding{c.one_of({i32, i64, f32, boolean, u8})} : m.same(x)};
  if (c.one_in(8)) results.push_back({i32});
  try {
    return m.add(node, results)[0];
  } catch (const Error&) {
    if (!c.one_in(4)) throw;
  }
  for (const Encoding& result : results)
    node.outputs.push_back(m.tensor({result.type, result.quantization, m.shape(x)}));
  m.model.nodes.push_back(node);
  return x;
}

constexpr Growth kRareGrowths[] = {lstm,     lstm,           rnn,           svdf,     scatter,  scatter,  scatter,
                                   spectrum, suppress_boxes, through_shape, anything, anything, anything, anything};

}  // namespace

std::span<const Growth> rare_growths() { return kRareGrowths; }

}  // namespace slipstream::fuzz
