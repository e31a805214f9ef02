// Operators that carry state from step to step. State operands (Tensor::is_state) are updated in place.
// A float input with integer weights means dynamic-range quantisation of each row that meets a matrix.
#pragma once

#include <array>
#include <cstdint>

namespace slipstream::ops {

// How the steps lie in the input and output.
struct Sequence {
  enum Layout { one_step, time_major, batch_major };  // [batch, n], [time, batch, n] or [batch, time, n]
  Layout layout = one_step;
  bool reversed = false;  // Runs from the last step to the first.
};

enum class CellActivation { none, relu, relu_n1_to_1, relu6, tanh, logistic };

// The operands that `Operand` lists -> y. Every place is there, with kNoTensor for what is absent.
// Without weights for the input gate, that gate is one minus the forget gate.
struct Lstm {
  enum Gate { input_gate, forget_gate, cell_gate, output_gate };
  static constexpr int kGates = 4;

  // A name in the plural is the first of four places, one for each gate.
  enum Operand {
    input,
    input_weights,                               // [cells, inputs]
    recurrent_weights = input_weights + kGates,  // [cells, outputs]
    peepholes = recurrent_weights + kGates,      // [cells]; the cell gate never has one.
    biases = peepholes + kGates,                 // [cells]
    norm_gains = biases + kGates,                // [cells]; if present, each gate is normalised before its bias.
    extra_weights = norm_gains + kGates,         // [cells, extra inputs]
    extra_input = extra_weights + kGates,
    projection,  // [outputs, cells]
    projection_bias,
    output_state,  // [batch, outputs]
    cell_state,    // [batch, cells]
    operand_count,
  };

  Sequence sequence = {};
  CellActivation activation = CellActivation::tanh;
  float cell_clip = 0;  // 0 for none.
  float projection_clip = 0;
  bool asymmetric_inputs = false;

  // The integer form only: the scale of each gate's sum before it is normalised, and the quantisation of the cell's
  // result before the projection.
  std::array<float, kGates> gate_scales = {};
  float hidden_scale = 0;
  int32_t hidden_zero_point = 0;
};

// x, output state, weights [4 x cells, inputs + cells], bias, cell state -> y, cell, joined inputs, gate sums
// One step. The gates lie in the order input, cell, forget, output.
struct BasicLstm {};

// The operands that `Operand` lists -> y = state = activation(weights x + recurrent_weights state + bias)
struct Rnn {
  enum Operand { input, weights, recurrent_weights, bias, state, extra_input, extra_weights, operand_count };

  Sequence sequence = {};
  CellActivation activation = CellActivation::tanh;
  bool asymmetric_inputs = false;
};

// The operands that `Operand` lists -> y [batch, filters / rank]
// Each filter keeps its last `memory` features and weighs them over time; a unit sums `rank` filters.
struct Svdf {
  enum Operand {
    input,
    feature_weights,  // [filters, inputs]
    time_weights,     // [filters, memory]
    bias,
    state,  // [batch, filters x memory]
  };

  int rank;
  CellActivation activation = CellActivation::none;
  bool asymmetric_inputs = false;
};

}  // namespace slipstream::ops
