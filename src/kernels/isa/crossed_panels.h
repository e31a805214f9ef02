// Attention's two products as crossed ones (kernels/crossing.h). A panel is an array of [term][kCrossedPanel lanes].
#pragma once

#include "kernels/crossing.h"
#include "kernels/isa/attention_scores.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {

constexpr Index kCrossedPanel = 4 * kLanes;

// Copies keys or values to rows that lie staged_row_bytes apart, and that suit a panel of numbers up to 1. The rows
// may be there already.
void stage_for_panels(const Rows& rows, float* to);

// Copies a panel with each lane scaled to suit those rows. Two more terms follow: the lanes' crosses and their scales.
void stage_panel(const float* panel, Index terms, float* to);

// y[row] = staged row x staged panel
void multiply_staged_panel(const float* rows, Index count, Index terms, const float* panel, float* y);

// y[row] = staged row x a panel of weights from 0 to 1, plus y[row] x `keep` if that is given.
void multiply_weight_panel(const float* rows, Index count, Index terms, const float* panel, const F32* keep, float* y);

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
