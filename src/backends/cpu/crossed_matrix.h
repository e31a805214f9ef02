// Float products that also use the adders (kernels/crossing.h): when they pay, and how their rows are staged.
#pragma once

#include "backends/cpu/matrix.h"

namespace slipstream::cpu {

bool gains_by_crossing(const Builder& builder, const MatrixSource& source, WeightKind kind, Index rows);

// Makes a packed float matrix a crossed one, if its weights suit that.
void balance(const kernels::CrossingKernels& crossing, PackedMatrix& matrix);

Index crossed_scratch_bytes(const kernels::Table& table, const PackedMatrix& matrix, Index rows);
// As `multiply`, for a crossed matrix.
void multiply_crossed(const kernels::Table& table, const PackedMatrix& matrix, kernels::GemmCall& call, Range columns,
                      std::byte* scratch);

}  // namespace slipstream::cpu
