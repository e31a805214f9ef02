// LSTM, RNN and SVDF. NNAPI keeps no state: it takes the old value and gives the new one.
#include "backends/nnapi/lowering.h"
#include "graph/sequence.h"

namespace slipstream::nnapi_backend {
namespace {

using ops::Lstm;
using ops::Rnn;
using ops::Sequence;
using ops::Svdf;

OperandId cell_activation(Lowering& l, ops::CellActivation activation) {
  require(l.input().type == DType::f32, "only float cells are lowered");
  return l.integer(activation == ops::CellActivation::logistic ? Index{nn::fused_sigmoid}
                                                               : static_cast<Index>(activation));
}

// A second input and its weights are joined to the first's.
OperandId joined(Lowering& l, size_t first, size_t second) {
  const OperandId a = l.real_in(first);
  if (!l.node().has_input(second)) return a;
  Dims shape = l.shape(a);
  shape.back() += l.input(second).shape.back();
  return l.apply(Code::concatenation, {a, l.real_in(second), l.integer(shape.size() - 1)}, shape);
}

void emit_reversal(Lowering& l, const Sequence& sequence, OperandId x, OperandId y) {
  const int axis = sequence.layout == Sequence::time_major ? 0 : 1;
  ops::Slice slice = whole(l.shape(x));
  slice.begin[axis] = slice.extent[axis] - 1;
  slice.step[axis] = -1;
  emit_slice(l, x, slice, y);
}

// The first input and the first output are the sequences.
void emit_sequence(Lowering& l, Code code, const Sequence& sequence, OperandIds inputs, OperandIds outputs) {
  if (!sequence.reversed) return l.emit(code, inputs, outputs);
  const OperandId x = inputs[0], y = outputs[0];
  inputs[0] = l.temporary(x, l.shape(x));
  outputs[0] = l.temporary(y, l.shape(y));
  emit_reversal(l, sequence, x, inputs[0]);
  l.emit(code, inputs, outputs);
  emit_reversal(l, sequence, outputs[0], y);
}

void express(Lowering& l, const Lstm& op) {
  const OperandId activation = cell_activation(l, op.activation);
  const Index batch = SequenceRows(op.sequence, l.input().shape).batch();
  const Index cells = l.input(Lstm::input_weights + 1).shape[0];
  OperandIds inputs = {joined(l, Lstm::input, Lstm::extra_input)};
  for (int gate = 0; gate < Lstm::kGates; ++gate) {
    inputs.push_back(joined(l, Lstm::input_weights + gate, Lstm::extra_weights + gate));
  }
  for (int place = Lstm::recurrent_weights; place < Lstm::norm_gains; ++place) {
    if (place != Lstm::peepholes + int{Lstm::cell_gate}) inputs.push_back(l.real_in(place));
  }
  const auto [old_output, new_output] = l.state(Lstm::output_state, {batch, l.output().shape.back()});
  const auto [old_cell, new_cell] = l.state(Lstm::cell_state, {batch, cells});
  inputs.insert(inputs.end(), {l.real_in(Lstm::projection), l.real_in(Lstm::projection_bias), old_output, old_cell,
                               activation, l.real(op.cell_clip, old_cell), l.real(op.projection_clip, old_cell)});
  const bool is_sequence = op.sequence.layout != Sequence::one_step;
  if (is_sequence) inputs.push_back(l.flag(op.sequence.layout == Sequence::time_major));
  if (is_sequence || l.node().has_input(Lstm::norm_gains + 1)) {
    for (int gate = 0; gate < Lstm::kGates; ++gate) inputs.push_back(l.real_in(Lstm::norm_gains + gate));
  }
  if (is_sequence) {
    return emit_sequence(l, Code::unidirectional_sequence_lstm, op.sequence, inputs, {l.out(), new_output, new_cell});
  }
  const OperandId scratch = l.float_temporary({batch, cells * (l.node().has_input(Lstm::input_weights) ? 4 : 3)});
  l.emit(Code::lstm, inputs, {scratch, new_output, new_cell, l.out()});
}

void express(Lowering& l, const Rnn& op) {
  const OperandId activation = cell_activation(l, op.activation);
  const Index batch = SequenceRows(op.sequence, l.input().shape).batch();
  const auto [old_state, new_state] = l.state(Rnn::state, {batch, l.output().shape.back()});
  OperandIds inputs = {joined(l, Rnn::input, Rnn::extra_input),
                       joined(l, Rnn::weights, Rnn::extra_weights),
                       l.real_in(Rnn::recurrent_weights),
                       l.real_in(Rnn::bias),
                       old_state,
                       activation};
  if (op.sequence.layout == Sequence::one_step) return l.emit(Code::rnn, inputs, {new_state, l.out()});
  inputs.push_back(l.integer(op.sequence.layout == Sequence::time_major ? 1 : 0));
  emit_sequence(l, Code::unidirectional_sequence_rnn, op.sequence, inputs, {l.out(), new_state});
}

// Moves each filter's history by one place, towards its start or its end, and fills up with a zero.
void emit_shift(Lowering& l, OperandId x, bool towards_start, OperandId y) {
  const Index memory = l.input(Svdf::time_weights).shape[1], first = towards_start ? 1 : 0;
  const Dims rows = {elements(l.shape(x)) / memory, memory};
  const Dims margins = {0, 0, 1 - first, first};
  const OperandId longer =
      l.apply(Code::pad, {l.reshaped(x, rows), l.integers(margins, {2, 2})}, {rows[0], memory + 1});
  emit_slice(l, longer, {{0, first}, {1, 1}, rows}, y);
}

// NNAPI moves the histories up after a step, and LiteRT before it. The state is kept as LiteRT has it, so that another
// back end can carry on. Its oldest place, which no step reads, becomes 0.
void express(Lowering& l, const Svdf& op) {
  const OperandId activation = cell_activation(l, op.activation);
  const Dims shape = {l.input().shape[0], l.input(Svdf::time_weights).count()};
  const auto [old_state, new_state] = l.state(Svdf::state, shape);
  const OperandId before = l.float_temporary(shape), after = l.float_temporary(shape);
  emit_shift(l, old_state, true, before);
  l.emit(Code::svdf,
         {l.in(), l.real_in(Svdf::feature_weights), l.real_in(Svdf::time_weights), l.real_in(Svdf::bias), before,
          l.integer(op.rank), activation},
         {after, l.out()});
  emit_shift(l, after, false, new_state);
}

constexpr Rule kRecurrentRules[] = {rule<Lstm, express>(), rule<Rnn, express>(), rule<Svdf, express>()};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace slipstream::nnapi_backend
