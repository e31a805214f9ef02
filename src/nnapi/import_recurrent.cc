// LSTM, RNN and SVDF. A state tensor holds the new value once the graph has run, so it serves as that output.
#include <algorithm>

#include "nnapi/import.h"

namespace slipstream::nnapi {
namespace {

using ops::Lstm;
using ops::Sequence;
using Tensors = std::vector<TensorId>;

ops::CellActivation cell_activation(const Import& m, size_t position) {
  const int32_t code = m.integer(position);
  if (code == nn::fused_sigmoid) return ops::CellActivation::logistic;
  require(code >= nn::fused_none && code <= nn::fused_tanh, "activation ", code, " is unknown");
  return static_cast<ops::CellActivation>(code);
}

Sequence sequence(bool is_time_major, bool reversed = false) {
  return {is_time_major ? Sequence::time_major : Sequence::batch_major, reversed};
}

void read_gates(Import& m, Tensors& operands, int group, size_t first) {
  for (int gate = 0; gate < Lstm::kGates; ++gate) operands[group + gate] = m.optional_in(first + gate);
}

// The 17 weights and biases from `first` on, the two states and the four gains.
Tensors lstm_operands(Import& m, size_t first, size_t first_state, size_t first_gain) {
  Tensors operands(Lstm::operand_count, kNoTensor);
  operands[Lstm::input] = m.in();
  for (int place = Lstm::input_weights; place < Lstm::norm_gains; ++place) {
    if (place != Lstm::peepholes + int{Lstm::cell_gate}) operands[place] = m.optional_in(first++);
  }
  operands[Lstm::projection] = m.optional_in(first);
  operands[Lstm::projection_bias] = m.optional_in(first + 1);
  operands[Lstm::output_state] = m.state(first_state);
  operands[Lstm::cell_state] = m.state(first_state + 1);
  read_gates(m, operands, Lstm::norm_gains, first_gain);
  return operands;
}

// Only the input gate may be missing, and then wholly. The other groups are there for all gates or for none.
void check_gates(const Tensors& operands) {
  const auto has = [&](int place) { return operands[place] != kNoTensor; };
  const auto expect_group = [&](int group, bool present) {
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      const bool exists =
          gate == Lstm::input_gate ? has(Lstm::input_weights) : gate != Lstm::cell_gate || group != Lstm::peepholes;
      require(has(group + gate) == (present && exists), "the gates do not agree on which operands are omitted");
    }
  };
  for (const int group : {Lstm::input_weights, Lstm::recurrent_weights, Lstm::biases}) expect_group(group, true);
  for (const int group : {Lstm::peepholes, Lstm::norm_gains}) expect_group(group, has(group + Lstm::forget_gate));
  expect_group(Lstm::extra_weights, has(Lstm::extra_input));
  require(has(Lstm::projection) || !has(Lstm::projection_bias), "a projection bias needs a projection");
}

TensorId apply_lstm(Import& m, const Tensors& operands, Sequence steps, size_t first_parameter) {
  check_gates(operands);
  const Lstm op{steps, cell_activation(m, first_parameter), m.real(first_parameter + 1), m.real(first_parameter + 2)};
  require(op.cell_clip >= 0 && op.projection_clip >= 0, "a clipping bound cannot be negative");
  return m.apply(op, operands);
}

void give_states(Import& m, const Tensors& operands, size_t first) {
  if (first >= m.output_count()) return;
  m.give(operands[Lstm::output_state], first);
  m.give(operands[Lstm::cell_state], first + 1);
}

void lstm(Import& m) {
  const Tensors operands = lstm_operands(m, 1, 18, 23);
  m.give(apply_lstm(m, operands, {}, 20), 3);
  give_states(m, operands, 1);
  const Index gates = operands[Lstm::input_weights] == kNoTensor ? 3 : 4;
  m.give(m.zeros({m.shape(m.in())[0], m.shape(operands[Lstm::input_weights + 1])[0] * gates}), 0);  // Scratch.
}

void sequence_lstm(Import& m) {
  const Tensors operands = lstm_operands(m, 1, 18, 24);
  m.give(apply_lstm(m, operands, sequence(m.flag(23)), 20));
  give_states(m, operands, 1);
}

// A second input with weights of its own feeds both directions. Without any, it is the backward direction's input.
void bidirectional_lstm(Import& m) {
  const bool is_merged = m.flag(51);
  const size_t sequences = is_merged ? 1 : 2;
  require(m.output_count() == sequences || m.output_count() == sequences + 4, "it has the wrong number of outputs");
  Tensors results;
  for (const size_t direction : {0, 1}) {
    Tensors operands = lstm_operands(m, 1 + 17 * direction, 35 + 2 * direction, 53 + 4 * direction);
    read_gates(m, operands, Lstm::extra_weights, 40 + 4 * direction);
    if (m.optional_in(41) != kNoTensor) {
      operands[Lstm::extra_input] = m.in(39);
    } else if (direction == 1 && m.optional_in(39) != kNoTensor) {
      operands[Lstm::input] = m.in(39);
    }
    results.push_back(apply_lstm(m, operands, sequence(m.flag(52), direction == 1), 48));
    give_states(m, operands, sequences + 2 * direction);
    if (!is_merged) m.give(results.back(), direction);
  }
  if (is_merged) m.give(ops::Concat{2}, results);
}

void rnn(Import& m) {
  const bool is_sequence = m.code() == Code::unidirectional_sequence_rnn;
  const ops::Rnn op{is_sequence ? sequence(m.integer(6) != 0) : Sequence{}, cell_activation(m, 5)};
  const TensorId state = m.state(4);
  m.give(m.apply(op, {m.in(0), m.in(1), m.in(2), m.in(3), state, kNoTensor, kNoTensor}), is_sequence ? 0 : 1);
  if (m.output_count() == 2) m.give(state, is_sequence ? 1 : 0);
}

TensorId activated(Import& m, TensorId x, size_t position) {
  if (m.integer(position) == nn::fused_tanh) return m.apply(ops::Unary{ops::Unary::tanh}, {x});
  if (m.integer(position) == nn::fused_sigmoid) return m.apply(ops::Unary{ops::Unary::logistic}, {x});
  return m.integer(position) == nn::fused_none ? x : m.apply(m.activation(position), {x});
}

// This is not the graph's Svdf, whose state lies as LiteRT's does. Here each filter's history ends with a free place,
// which takes the new feature, and it moves up after the step.
void svdf(Import& m) {
  const Dims x = m.shape(m.in(0)), time = m.shape(m.in(2));
  require(x.size() == 2 && time.size() == 2, "the input and the time weights must have 2 axes");
  require(elements(x) > 0 && elements(time) > 0, "the input or the time weights are empty");
  const Index batch = x[0], filters = time[0], memory = time[1], rank = m.positive(5), units = filters / rank;
  require(filters % rank == 0, filters, " filters cannot be grouped by a rank of ", rank);
  require(m.shape(m.in(1)) == Dims{filters, x[1]} && m.shape(m.in(4)) == Dims{batch, filters * memory},
          "the weights and the state do not fit each other");
  const auto reshaped = [&](TensorId id, const Dims& shape) { return m.apply(ops::Reshape{shape}, {id}); };

  std::vector<uint8_t> is_free(memory);
  is_free.back() = 1;
  const TensorId features = m.apply(ops::FullyConnected{}, {m.in(0), m.in(1), kNoTensor});
  const TensorId history =
      m.apply(ops::Select{},
              {m.constant(DType::boolean, {memory}, is_free.data()), reshaped(features, {batch, filters, 1}),
               reshaped(m.in(4), {batch, filters, memory})},
              m.result());
  const TensorId longer = m.apply(ops::Pad{.before = {0, 0, 0}, .after = {0, 0, 1}}, {history, kNoTensor});
  const TensorId moved = m.apply(ops::Slice{}, {longer, m.integers({0, 0, 1}), m.integers({batch, filters, memory})});
  m.give(reshaped(moved, {batch, filters * memory}), 0);

  const TensorId weighted = m.apply(ops::Binary{ops::Binary::mul}, {history, m.in(2)});
  TensorId y =
      m.apply(ops::Reduce{ops::Reduce::sum}, {reshaped(weighted, {batch, units, rank * memory}), m.integers({2})});
  if (const TensorId bias = m.optional_in(3); bias != kNoTensor) {
    require(m.shape(bias) == Dims{units}, "the bias does not fit the units");
    y = m.apply(ops::Binary{ops::Binary::add}, {y, bias});
  }
  m.give(activated(m, y, 6), 1);
}

constexpr Rule kRecurrentRules[] = {
    {Code::lstm, lstm},
    {Code::unidirectional_sequence_lstm, sequence_lstm},
    {Code::bidirectional_sequence_lstm, bidirectional_lstm},
    {Code::rnn, rnn},
    {Code::unidirectional_sequence_rnn, rnn},
    {Code::svdf, svdf},
};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

void check_states(const nn::Model& model, const nn::Operation& operation) {
  const auto check = [&](size_t first, size_t count) {
    for (const nn::OperandId id : std::span(operation.inputs).subspan(first, count)) {
      require(model.operands[id].type == nn::Type::tensor_float32, "a state must be float32");
      require(model.operands[id].value != nullptr || std::count(model.inputs.begin(), model.inputs.end(), id) > 0,
              "a state must be a constant or an input of the model");
    }
  };
  if (operation.code == Code::rnn || operation.code == Code::unidirectional_sequence_rnn) check(4, 1);
  if (operation.code == Code::lstm || operation.code == Code::unidirectional_sequence_lstm) check(18, 2);
  if (operation.code == Code::bidirectional_sequence_lstm) check(35, 4);
}

}  // namespace slipstream::nnapi
