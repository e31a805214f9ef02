// LSTM, RNN and SVDF. A bidirectional operator becomes one node for each direction.
#include <cmath>

#include "abi/litert_recurrent_ops.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::CellActivation;
using ops::Lstm;
using ops::Rnn;
using ops::Sequence;
using Operands = std::vector<TensorId>;

CellActivation cell_activation(abi::Activation activation) {
  switch (activation) {
    case abi::Activation::none:
      return CellActivation::none;
    case abi::Activation::relu:
      return CellActivation::relu;
    case abi::Activation::relu_n1_to_1:
      return CellActivation::relu_n1_to_1;
    case abi::Activation::relu6:
      return CellActivation::relu6;
    case abi::Activation::tanh:
      return CellActivation::tanh;
    case abi::Activation::sigmoid:
      return CellActivation::logistic;
    default:
      fail("activation ", static_cast<int>(activation), " is not supported in a recurrent cell");
  }
}

Sequence sequence(uint8_t time_major, bool reversed = false) {
  return {time_major != 0 ? Sequence::time_major : Sequence::batch_major, reversed};
}

TensorId state(const Translation& t, size_t position) {
  require(t.input(position).is_state, "input ", position, " holds state, but is not a variable tensor");
  return t.in(position);
}

void check(const Translation& t, TensorId id, DType type) {
  t.allow(id, {type});
  t.quantized_if_narrow(id);
}

// Weights for float inputs: floats, or int8 with no offset. Old converters called the same bytes uint8.
TensorId float_or_hybrid_weights(Translation& t, TensorId id, bool hybrid) {
  if (id == kNoTensor) return id;
  if (!hybrid) {
    t.allow(id, {f32});
    return id;
  }
  t.allow(id, {i8, u8});
  t.quantized_if_narrow(id);
  const Tensor given = t.graph[id];
  if (given.type == i8 && given.quantization.zero_point == 0) return id;
  require(given.constant != nullptr, "tensor ", id, " holds weights with an offset, and must be constant");
  return t.graph.add_constant(i8, given.shape, given.constant->data(), {given.quantization.scale});
}

// The results of the two directions go to one output each, or side by side to one.
template <class EmitDirection>
void both_directions(Translation& t, bool merged, const EmitDirection& emit_direction) {
  t.allow(t.out(0), {f32});
  if (!merged) t.allow(t.out(1), {f32});
  const Tensor half{f32, t.output().shape};  // Back ends that judge a node by its shapes need the rank.
  const Operands results = merged ? Operands{t.graph.add(half), t.graph.add(half)} : Operands{t.out(0), t.out(1)};
  emit_direction(false, results[0]);
  emit_direction(true, results[1]);
  if (merged) t.emit(ops::Concat{2}, results, {t.out()});
}

// The host's 17 operands from `first` on, which are weights and biases, and its two of state.
Operands lstm_operands(const Translation& t, size_t first, size_t first_state) {
  Operands operands(Lstm::operand_count, kNoTensor);
  operands[Lstm::input] = t.in(0);
  size_t next = first;
  for (const int group : {Lstm::input_weights, Lstm::recurrent_weights, Lstm::peepholes, Lstm::biases}) {
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      if (group != Lstm::peepholes || gate != Lstm::cell_gate) operands[group + gate] = t.optional_in(next++);
    }
  }
  operands[Lstm::projection] = t.optional_in(next);
  operands[Lstm::projection_bias] = t.optional_in(next + 1);
  operands[Lstm::output_state] = state(t, first_state);
  operands[Lstm::cell_state] = state(t, first_state + 1);
  return operands;
}

void add_per_gate(const Translation& t, Operands& operands, int group, size_t first) {
  for (int gate = 0; gate < Lstm::kGates; ++gate) operands[group + gate] = t.optional_in(first + gate);
}

// Each group of operands is there for every gate that has weights, or for none.
void check_gates(const Operands& operands) {
  const auto has = [&](int place) { return operands[place] != kNoTensor; };
  const auto check_group = [&](int group, bool present, std::string_view name) {
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      const bool gate_has_it =
          gate == Lstm::input_gate ? has(Lstm::input_weights) : gate != Lstm::cell_gate || group != Lstm::peepholes;
      require(has(group + gate) == (present && gate_has_it), "its gates do not agree on whether they have ", name);
    }
  };
  const auto optional_group = [&](int group, std::string_view name) {
    check_group(group, has(group + Lstm::forget_gate), name);
  };
  check_group(Lstm::input_weights, true, "input weights");
  check_group(Lstm::recurrent_weights, true, "recurrent weights");
  check_group(Lstm::biases, true, "a bias");
  check_group(Lstm::extra_weights, has(Lstm::extra_input), "weights for a second input");
  optional_group(Lstm::peepholes, "a peephole");
  optional_group(Lstm::norm_gains, "a layer norm");
  require(has(Lstm::projection) || !has(Lstm::projection_bias), "it has a projection bias but no projection");
}

void check_float_lstm(Translation& t, const Lstm& op, Operands& operands) {
  require(op.activation != CellActivation::none, "LiteRT's kernel has no defined result without an activation");
  const bool hybrid = t.graph[operands[Lstm::input_weights + 1]].type != f32;
  for (int place = 0; place < Lstm::operand_count; ++place) {
    const bool is_weights = (place >= Lstm::input_weights && place < Lstm::biases) ||
                            (place >= Lstm::extra_weights && place < Lstm::extra_input) || place == Lstm::projection;
    operands[place] = float_or_hybrid_weights(t, operands[place], hybrid && is_weights);
  }
}

const Quantization& intermediate(const Translation& t, size_t position) {
  const int id = t.host.intermediates[position];
  require(id >= 0 && std::isnormal(t.graph[id].quantization.scale) && t.graph[id].quantization.scale > 0,
          "intermediate ", position, " needs a finite, positive scale");
  return t.graph[id].quantization;
}

void check_integer_lstm(const Translation& t, Lstm& op, const Operands& operands) {
  require(t.host.intermediates.size() == 5, "only the integer form with 16-bit gates (5 intermediates) is supported");
  for (const int place : {Lstm::input, Lstm::projection, Lstm::output_state}) check(t, operands[place], i8);
  check(t, operands[Lstm::cell_state], i16);
  check(t, operands[Lstm::projection_bias], i32);
  for (int gate = 0; gate < Lstm::kGates; ++gate) {
    check(t, operands[Lstm::input_weights + gate], i8);
    check(t, operands[Lstm::recurrent_weights + gate], i8);
    check(t, operands[Lstm::peepholes + gate], i16);
    check(t, operands[Lstm::norm_gains + gate], i16);
    check(t, operands[Lstm::biases + gate], i32);
    op.gate_scales[gate] = operands[Lstm::norm_gains + gate] == kNoTensor ? 0x1p-12F : intermediate(t, gate).scale;
  }
  const float exponent = std::log2(t.graph[operands[Lstm::cell_state]].quantization.scale);
  require(std::abs(exponent - std::round(exponent)) < 1e-3F && exponent > -15.5F && exponent < -8.5F,
          "the cell state's scale must be a power of two from 2^-15 to 2^-9");
  if (operands[Lstm::projection] != kNoTensor && operands[Lstm::peepholes + 1] != kNoTensor) {
    const Dims& shape = t.graph[operands[Lstm::projection]].shape;
    require(shape.size() == 2 && shape[0] == shape[1],
            "LiteRT's integer kernel misplaces peepholes when a projection changes the width");
  }
  op.activation = CellActivation::tanh;
  op.hidden_scale = intermediate(t, 4).scale;
  op.hidden_zero_point = intermediate(t, 4).zero_point;
  require(std::abs(Index{op.hidden_zero_point}) <= 128, "the zero point of intermediate 4 is out of range");
}

template <class Params>
void emit_lstm(Translation& t, const Params& params, Sequence steps, Operands operands, TensorId output) {
  require(params.cell_clip >= 0 && params.projection_clip >= 0, "its clipping bounds must not be negative");
  Lstm op{steps, cell_activation(params.activation), params.cell_clip, params.projection_clip,
          params.asymmetric_quantize_inputs != 0};
  check_gates(operands);
  t.allow(t.in(0), {f32, i8});
  t.same_type(t.in(0), output);
  t.quantized_if_narrow(output);
  if (t.input().type == f32) {
    check_float_lstm(t, op, operands);
  } else {
    check_integer_lstm(t, op, operands);
  }
  t.emit(op, std::move(operands), {output});
}

template <class Params>
void one_way_lstm(Translation& t, const Params& params, Sequence steps) {
  t.expect(t.host.inputs.size() <= 20 ? 20 : 24);
  Operands operands = lstm_operands(t, 1, 18);
  add_per_gate(t, operands, Lstm::norm_gains, 20);
  emit_lstm(t, params, steps, std::move(operands), t.out());
}

void basic_lstm(Translation& t) {
  t.expect(5, 4);
  t.allow(t.in(0), {f32, u8});
  const bool quantized = t.input().type == u8;
  for (const TensorId id : {state(t, 1), t.in(2), t.out(0), t.out(2)}) t.same_type(id, t.in(0));
  for (const TensorId id : {state(t, 4), t.out(1), t.out(3)}) t.allow(id, {quantized ? i16 : f32});
  t.allow(t.in(3), {quantized ? i32 : f32});
  if (quantized) {
    t.quantized_if_narrow(t.in(2));
    require(std::isnormal(t.input(3).quantization.scale), "the bias needs a finite scale");
    require(std::abs(std::log2(t.output(1).quantization.scale) + 11) < 1e-3F, "the cell state's scale must be 2^-11");
  }
  t.emit(ops::BasicLstm{});
}

void lstm(Translation& t) {
  const auto& params = t.params<abi::LstmParams>();
  if (params.kernel != 0) return basic_lstm(t);
  one_way_lstm(t, params, {});
}

void sequence_lstm(Translation& t) {
  const auto& params = t.params<abi::SequenceLstmParams>();
  require(t.input(8).shape.size() != 1, "diagonal recurrent weights are not supported");
  one_way_lstm(t, params, sequence(params.time_major));
}

// A second input with weights of its own feeds both directions. Without any, it is the backward direction's input.
void bidirectional_lstm(Translation& t) {
  const auto& params = t.params<abi::BidirectionalLstmParams>();
  t.expect(48, params.merge_outputs != 0 ? 1 : 2);
  both_directions(t, params.merge_outputs != 0, [&](bool backward, TensorId output) {
    Operands operands = backward ? lstm_operands(t, 18, 37) : lstm_operands(t, 1, 35);
    add_per_gate(t, operands, Lstm::extra_weights, backward ? 44 : 40);
    if (t.optional_in(41) != kNoTensor) {
      operands[Lstm::extra_input] = t.in(39);
    } else if (backward && t.optional_in(39) != kNoTensor) {
      operands[Lstm::input] = t.in(39);
    }
    emit_lstm(t, params, sequence(params.time_major, backward), std::move(operands), output);
  });
}

// The host's weights, recurrent weights, bias and state, from `first` on.
Operands rnn_operands(const Translation& t, size_t first) {
  return {t.in(0), t.in(first), t.in(first + 1), t.in(first + 2), state(t, first + 3), kNoTensor, kNoTensor};
}

template <class Params>
void emit_rnn(Translation& t, const Params& params, Sequence steps, Operands operands, TensorId output) {
  t.allow(output, {f32});
  const bool hybrid = t.graph[operands[Rnn::weights]].type != f32;
  for (int place = 0; place < Rnn::operand_count; ++place) {
    const bool is_weights = place == Rnn::weights || place == Rnn::recurrent_weights || place == Rnn::extra_weights;
    operands[place] = float_or_hybrid_weights(t, operands[place], hybrid && is_weights);
  }
  const Rnn op{steps, cell_activation(params.activation), params.asymmetric_quantize_inputs != 0};
  t.emit(op, std::move(operands), {output});
}

void rnn(Translation& t) {
  t.expect(5);
  emit_rnn(t, t.params<abi::RnnParams>(), {}, rnn_operands(t, 1), t.out());
}

void sequence_rnn(Translation& t) {
  t.expect(5);
  const auto& params = t.params<abi::SequenceRnnParams>();
  emit_rnn(t, params, sequence(params.time_major), rnn_operands(t, 1), t.out());
}

void bidirectional_rnn(Translation& t) {
  const auto& params = t.params<abi::BidirectionalRnnParams>();
  t.expect(12, params.merge_outputs != 0 ? 1 : 2);
  both_directions(t, params.merge_outputs != 0, [&](bool backward, TensorId output) {
    Operands operands = rnn_operands(t, backward ? 5 : 1);
    if (t.optional_in(10) != kNoTensor) {
      operands[Rnn::extra_input] = t.in(9);
      operands[Rnn::extra_weights] = t.in(backward ? 11 : 10);
    } else if (backward && t.optional_in(9) != kNoTensor) {
      operands[Rnn::input] = t.in(9);
    }
    emit_rnn(t, params, sequence(params.time_major, backward), std::move(operands), output);
  });
}

void svdf(Translation& t) {
  using ops::Svdf;
  t.expect(5);
  const auto& params = t.params<abi::SvdfParams>();
  require(params.rank > 0, "its rank must be positive, not ", params.rank);
  Svdf op{params.rank, cell_activation(params.activation), params.asymmetric_quantize_inputs != 0};
  Operands operands = {t.in(0), t.in(1), t.in(2), t.optional_in(3), state(t, 4)};
  t.allow(t.in(0), {f32, i8});
  t.same_type(t.in(0), t.out());
  if (t.input().type == i8) {
    require(op.activation == CellActivation::relu, "the integer form must name ReLU as its activation");
    op.activation = CellActivation::none;  // It is the output's range that rectifies.
    for (const TensorId id : {operands[Svdf::input], operands[Svdf::feature_weights], t.out()}) check(t, id, i8);
    for (const TensorId id : {operands[Svdf::time_weights], operands[Svdf::state]}) check(t, id, i16);
    check(t, operands[Svdf::bias], i32);
  } else {
    const bool hybrid = t.input(1).type != f32;
    for (int place = 0; place < std::ssize(operands); ++place) {
      const bool is_weights = place == Svdf::feature_weights || place == Svdf::time_weights;
      operands[place] = float_or_hybrid_weights(t, operands[place], hybrid && is_weights);
    }
  }
  t.emit(op, std::move(operands), {t.out()});
}

constexpr Rule kRecurrentRules[] = {
    {"LSTM", 4, lstm},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 4, sequence_lstm},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 3, bidirectional_lstm},
    {"RNN", 3, rnn},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 3, sequence_rnn},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 3, bidirectional_rnn},
    {"SVDF", 4, svdf},
};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace slipstream::litert
