// What a recurrent cell does at one step, for one member of the batch, once its matrix products are known.
//
// The sums from the input and from the state come as two rows. An LSTM's hold `cells` values for each gate, in the
// order of `Gate`. Rows of sums and of weights are read in whole vectors, so they need kColumnSlack spare entries.
#pragma once

#include <cstdint>

#include "kernels/epilogue.h"
#include "kernels/multiplier.h"

namespace slipstream::kernels {

enum Gate { kForgetGate, kCellGate, kOutputGate, kInputGate };  // A coupled cell lacks the last.

struct CellActivation {
  enum Kind { clamp, tanh, logistic };
  Kind kind = clamp;
  float min = -__builtin_inff();
  float max = __builtin_inff();
};

struct FloatLstm {
  Index cells;
  bool coupled;
  CellActivation activation;
  float clip;
  const float* peepholes = nullptr;
  const float* gains = nullptr;   // If present, each gate is normalised,
  const float* biases = nullptr;  // and only then are these added.
};

// Gates and the cell have 16 bits, and results are those of LiteRT's fixed-point functions.
struct IntegerLstm {
  struct GateScales {
    Multiplier input, recurrent, peephole, gain;
    int32_t least_variance;
  };

  Index cells;
  bool coupled;
  int cell_integer_bits;
  int32_t cell_min, cell_max;
  Multiplier hidden;
  int32_t hidden_zero;
  GateScales gates[4] = {};
  const int32_t* peepholes = nullptr;
  const int32_t* gains = nullptr;
  const int32_t* biases = nullptr;
};

struct IntegerProjection {
  Multiplier multiplier;
  int32_t zero, min, max;
};

struct RecurrentKernels {
  // Both overwrite `from_input`. The second leaves the gates there, but for the cell's, whose place its tanh takes.
  void (*float_lstm)(const FloatLstm& lstm, float* from_input, const float* from_state, float* cell, float* hidden);
  void (*integer_lstm)(const IntegerLstm& lstm, int32_t* from_input, const int32_t* from_state, int16_t* cell,
                       int8_t* hidden);
  void (*integer_projection)(const IntegerProjection& projection, const int32_t* sums, Index count, int8_t* y);
  void (*rnn)(const CellActivation& activation, const float* from_input, const float* from_state, Index count,
              float* y);
  // Both saturate. `y` may be where the sums are.
  void (*rescale_to_shorts)(Multiplier multiplier, const int32_t* sums, Index count, int16_t* y);
  // Each row of `a` times the same row of `b`, plus its bias.
  void (*dot_shorts)(const int16_t* a, const int16_t* b, const int32_t* biases, Index rows, Index length, int32_t* y);
};

}  // namespace slipstream::kernels
