#include "graph/sequence.h"
#include "graph/shapes/shaping.h"

namespace slipstream::shapes {
namespace {

using ops::Lstm;
using ops::Rnn;
using ops::Svdf;

// Passes if the operand is absent.
void expect_shape(const Shaping& s, size_t position, const Dims& shape, std::string_view role) {
  if (!s.has(position)) return;
  require(s.shape(position) == shape, "the shape of the ", role, " is ", s.shape(position), ", and should be ", shape);
}

// State may have any shape that holds the right number of values.
void expect_state(const Shaping& s, size_t position, Index batch, Index width) {
  require(s.input(position).count() == checked_multiply(batch, width), "a state of shape ", s.shape(position),
          " does not hold ", width, " values for each of a batch of ", batch);
}

// The extents of a matrix that decides the size of a cell.
const Dims& matrix(const Shaping& s, size_t position, std::string_view role) {
  const Dims& shape = s.shape_of_rank(position, 2, role);
  require(elements(shape) > 0, "the ", role, " are empty");
  return shape;
}

Dims with_width(Dims shape, Index width) {
  shape.back() = width;
  return shape;
}

SequenceRows sequence_rows(const Shaping& s, const ops::Sequence& sequence) {
  return {sequence, s.shape_of_rank(0, sequence.layout == ops::Sequence::one_step ? 2 : 3, "input")};
}

// The width of a second input, which must otherwise be like the first.
Index extra_width(const Shaping& s, size_t position) {
  if (!s.has(position)) return 0;
  const Index width = s.shape_of_rank(position, s.shape().size(), "second input").back();
  expect_shape(s, position, with_width(s.shape(), width), "second input");
  return width;
}

void infer(Shaping& s, Lstm& op) {
  const Index batch = sequence_rows(s, op.sequence).batch();
  const Index cells = matrix(s, Lstm::input_weights + 1, "input weights")[0];
  const Index outputs = s.has(Lstm::projection) ? matrix(s, Lstm::projection, "projection weights")[0] : cells;
  const Index extra_inputs = extra_width(s, Lstm::extra_input);
  for (int gate = 0; gate < Lstm::kGates; ++gate) {
    expect_shape(s, Lstm::input_weights + gate, {cells, s.shape().back()}, "input weights");
    expect_shape(s, Lstm::recurrent_weights + gate, {cells, outputs}, "recurrent weights");
    expect_shape(s, Lstm::extra_weights + gate, {cells, extra_inputs}, "second input's weights");
    expect_shape(s, Lstm::peepholes + gate, {cells}, "peephole weights");
    expect_shape(s, Lstm::biases + gate, {cells}, "bias");
    expect_shape(s, Lstm::norm_gains + gate, {cells}, "layer norm's gain");
  }
  expect_shape(s, Lstm::projection, {outputs, cells}, "projection weights");
  expect_shape(s, Lstm::projection_bias, {outputs}, "projection bias");
  expect_state(s, Lstm::output_state, batch, outputs);
  expect_state(s, Lstm::cell_state, batch, cells);
  s.set_shape(with_width(s.shape(), outputs));
}

void infer(Shaping& s, ops::BasicLstm& /*op*/) {
  const Index batch = s.shape_of_rank(0, 2, "input")[0], cells = s.shape_of_rank(1, 2, "output state")[1];
  const Index joined = s.shape()[1] + cells;
  expect_shape(s, 1, {batch, cells}, "output state");
  expect_shape(s, 2, {4 * cells, joined}, "weights");
  expect_shape(s, 3, {4 * cells}, "bias");
  expect_shape(s, 4, {batch, cells}, "cell state");
  s.set_shape({batch, cells}, 0);
  s.set_shape({batch, cells}, 1);
  s.set_shape({batch, joined}, 2);
  s.set_shape({batch, 4 * cells}, 3);
}

void infer(Shaping& s, Rnn& op) {
  const Index batch = sequence_rows(s, op.sequence).batch(), units = matrix(s, Rnn::weights, "weights")[0];
  expect_shape(s, Rnn::weights, {units, s.shape().back()}, "weights");
  expect_shape(s, Rnn::recurrent_weights, {units, units}, "recurrent weights");
  expect_shape(s, Rnn::extra_weights, {units, extra_width(s, Rnn::extra_input)}, "second input's weights");
  expect_shape(s, Rnn::bias, {units}, "bias");
  expect_state(s, Rnn::state, batch, units);
  s.set_shape(with_width(s.shape(), units));
}

void infer(Shaping& s, Svdf& op) {
  const Dims& input = s.shape_of_rank(Svdf::input, 2, "input");
  const Dims& time_weights = matrix(s, Svdf::time_weights, "time weights");
  const Index filters = time_weights[0];
  require(filters % op.rank == 0, filters, " filters cannot be grouped by a rank of ", op.rank);
  expect_shape(s, Svdf::feature_weights, {filters, input[1]}, "feature weights");
  expect_shape(s, Svdf::bias, {filters / op.rank}, "bias");
  expect_state(s, Svdf::state, input[0], elements(time_weights));
  s.set_shape({input[0], filters / op.rank});
}

constexpr Rule kRecurrentRules[] = {rule<Lstm, infer>(), rule<ops::BasicLstm, infer>(), rule<Rnn, infer>(),
                                    rule<Svdf, infer>()};

}  // namespace

std::span<const Rule> recurrent_rules() { return kRecurrentRules; }

}  // namespace slipstream::shapes
