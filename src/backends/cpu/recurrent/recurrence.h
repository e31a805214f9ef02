// The loop that all recurrent operators share. The input meets its weights for many steps at once, as one matrix
// product; only the state's product has to be made anew at each step.
#pragma once

#include <functional>
#include <optional>

#include "backends/cpu/recurrent/gate_matrix.h"
#include "graph/sequence.h"

namespace slipstream::cpu {

struct Recurrence {
  // The inputs of its step. The extra input and the cell may be absent.
  enum Operand { input, extra_input, state, cell };

  // Turns the sums of one member of the batch into its new state, or into what is projected to that.
  using Update = std::function<void(const Frame& frame, Index member, std::byte* from_input,
                                    const std::byte* from_state, std::byte* result)>;
  // Turns the projection's sums into a member's state.
  using Finish = std::function<void(const std::byte* sums, std::byte* state)>;

  SequenceRows rows;
  GateMatrix input_weights, state_weights;
  std::optional<GateMatrix> extra_weights = {}, projection = {};
  Update update = {};
  Finish finish = {};
};

// A step that lacks only its operands. Each row of its output is a copy of a member's state.
Step make_recurrent_step(const Builder& builder, std::string_view name, Recurrence recurrence);

}  // namespace slipstream::cpu
