#include <gtest/gtest.h>

#include <cmath>

#include "testing/case_stride.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

using ops::CellActivation;
using ops::Lstm;
using ops::Sequence;

enum class Form { real, hybrid, integer };

// Draws the sizes and options of a cell, and then its operands.
class RandomCell {
 public:
  RandomCell(unsigned seed, Form form) : test(seed), form_(form) {
    const bool large = seed % 20 == 0;  // Enough to be shared between threads.
    sequence = {test.one_of({Sequence::one_step, Sequence::time_major, Sequence::batch_major}), flip()};
    batch = large ? 25 : test.pick(1, 7);
    steps_ = large || form == Form::hybrid ? 2 : test.pick(1, 20);
    cells = large ? 130 : test.pick(1, 37);
  }

  bool flip() { return test.pick(0, 1) == 1; }
  bool is_integer() const { return form_ == Form::integer; }

  TensorId input(Index width) {
    const Dims shape = sequence.layout == Sequence::one_step     ? Dims{batch, width}
                       : sequence.layout == Sequence::time_major ? Dims{steps_, batch, width}
                                                                 : Dims{batch, steps_, width};
    const DType type = is_integer() ? DType::i8 : DType::f32;
    return test.input(type, shape, test.quantization(type, 1));
  }

  TensorId state(DType integer_type, Index width, const Quantization& quantization) {
    const TensorId id =
        is_integer() ? test.input(integer_type, {batch, width}, quantization) : test.input(DType::f32, {batch, width});
    test.graph[id].is_state = true;
    return id;
  }

  TensorId weights(const Dims& shape) {
    const double reach = 1 / std::sqrt(static_cast<double>(shape.back()));
    if (form_ == Form::real) return test.constant(DType::f32, shape, {}, {-reach, reach});
    const DType type = is_integer() && shape.size() == 1 ? DType::i16 : DType::i8;
    return test.constant(type, shape, {test.quantization(type, reach).scale});
  }

  TensorId bias(Index size) { return test.constant(is_integer() ? DType::i32 : DType::f32, {size}); }

  TestGraph test;
  Sequence sequence;
  Index batch, cells;

 private:
  Form form_;
  Index steps_;
};

TestGraph random_lstm(unsigned seed, Form form) {
  RandomCell cell(seed, form);
  TestGraph& test = cell.test;
  const bool coupled = cell.flip(), peeps = cell.flip(), projects = cell.flip();
  const bool normalized = cell.flip() && cell.cells > 8, has_extra = !cell.is_integer() && cell.flip();
  const Index cells = cell.cells, inputs = test.pick(1, 40), extras = test.pick(1, 9);
  const Index outputs = projects ? test.pick(1, 20) : cells;
  const DType type = cell.is_integer() ? DType::i8 : DType::f32;
  const Quantization output = test.quantization(type, 1);

  std::vector<TensorId> operands(Lstm::operand_count, kNoTensor);
  operands[Lstm::input] = cell.input(inputs);
  if (has_extra) operands[Lstm::extra_input] = cell.input(extras);
  for (int gate = coupled ? 1 : 0; gate < Lstm::kGates; ++gate) {
    operands[Lstm::input_weights + gate] = cell.weights({cells, inputs});
    operands[Lstm::recurrent_weights + gate] = cell.weights({cells, outputs});
    operands[Lstm::biases + gate] = cell.bias(cells);
    if (has_extra) operands[Lstm::extra_weights + gate] = cell.weights({cells, extras});
    if (peeps && gate != Lstm::cell_gate) operands[Lstm::peepholes + gate] = cell.weights({cells});
    if (normalized) operands[Lstm::norm_gains + gate] = cell.is_integer() ? cell.weights({cells}) : cell.bias(cells);
  }
  if (projects) operands[Lstm::projection] = cell.weights({outputs, cells});
  if (projects && cell.flip()) operands[Lstm::projection_bias] = cell.bias(outputs);
  operands[Lstm::output_state] = cell.state(DType::i8, outputs, output);
  operands[Lstm::cell_state] = cell.state(DType::i16, cells, {std::ldexp(1.0F, static_cast<int>(test.pick(-15, -9)))});

  const float unit = normalized ? 1e-4F : 0x1p-12F;
  const Lstm op{
      .sequence = cell.sequence,
      .activation = test.one_of({CellActivation::tanh, CellActivation::relu_n1_to_1, CellActivation::logistic}),
      .cell_clip = test.one_of({0.0F, 0.9F}),
      .projection_clip = test.one_of({0.0F, 0.5F}),
      .asymmetric_inputs = cell.flip(),
      .gate_scales = {unit, unit, unit, unit},
      .hidden_scale = 0.007F,
      .hidden_zero_point = static_cast<int32_t>(test.pick(-5, 5))};
  test.add(op, operands, type, output);
  return test;
}

TestGraph random_rnn(unsigned seed, Form form) {
  RandomCell cell(seed, form);
  TestGraph& test = cell.test;
  const Index units = cell.cells, inputs = test.pick(1, 40);
  const bool has_extra = cell.flip();
  const auto activation =
      test.one_of({CellActivation::none, CellActivation::relu, CellActivation::relu6, CellActivation::tanh});
  test.add(ops::Rnn{cell.sequence, activation, cell.flip()},
           {cell.input(inputs), cell.weights({units, inputs}), cell.weights({units, units}), cell.bias(units),
            cell.state(DType::f32, units, {}), has_extra ? cell.input(3) : kNoTensor,
            has_extra ? cell.weights({units, 3}) : kNoTensor});
  return test;
}

TestGraph random_svdf(unsigned seed, Form form) {
  RandomCell cell(seed, form);
  cell.sequence.layout = Sequence::one_step;
  TestGraph& test = cell.test;
  const Index rank = test.pick(1, 3), filters = rank * cell.cells, inputs = test.pick(1, 40), memory = test.pick(1, 20);
  const DType type = cell.is_integer() ? DType::i8 : DType::f32;
  // At their full range, the sums over time often leave 32 bits.
  const TensorId time_weights = cell.is_integer() ? test.constant(DType::i16, {filters, memory}, {0x1p-15F},
                                                                  test.one_of<Spread>({{}, {-1500, 1500}}))
                                                  : cell.weights({filters, memory});
  test.add(
      ops::Svdf{static_cast<int>(rank), cell.is_integer() ? CellActivation::none : CellActivation::relu, cell.flip()},
      {cell.input(inputs), cell.weights({filters, inputs}), time_weights,
       cell.flip() ? cell.bias(cell.cells) : kNoTensor, cell.state(DType::i16, filters * memory, {0x1p-15F})},
      type, test.quantization(type, 2));
  return test;
}

void check_all(TestGraph (*make)(unsigned, Form), Form form, Tolerance tolerance) {
  for (unsigned seed = 0; seed < 40; seed += case_stride()) {
    SCOPED_TRACE(seed);
    expect_matches_reference(make(seed, form), tolerance);
  }
}

constexpr Tolerance kFloat = {2e-5, 2e-5};
// A value that rounds the other way when it is quantised moves a sum by one step times one weight.
constexpr Tolerance kHybrid = {1e-2};

TEST(Lstm, FloatMatchesTheReference) { check_all(random_lstm, Form::real, kFloat); }
TEST(Lstm, HybridMatchesTheReference) { check_all(random_lstm, Form::hybrid, kHybrid); }
TEST(Lstm, IntegerMatchesTheReferenceExactly) { check_all(random_lstm, Form::integer, {}); }
TEST(Rnn, FloatMatchesTheReference) { check_all(random_rnn, Form::real, kFloat); }
TEST(Rnn, HybridMatchesTheReference) { check_all(random_rnn, Form::hybrid, kHybrid); }
TEST(Svdf, FloatMatchesTheReference) { check_all(random_svdf, Form::real, kFloat); }
TEST(Svdf, HybridMatchesTheReference) { check_all(random_svdf, Form::hybrid, kHybrid); }
TEST(Svdf, IntegerMatchesTheReferenceExactly) { check_all(random_svdf, Form::integer, {}); }

}  // namespace
}  // namespace slipstream::testing
