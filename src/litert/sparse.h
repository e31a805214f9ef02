#pragma once

#include "abi/litert.h"
#include "graph/constant.h"

namespace slipstream::litert {

// Spreads the stored values of a sparse tensor over its whole shape, with zero bytes between them.
// Throws an Error if the description is inconsistent.
ConstantPtr densify(const abi::Sparsity& sparsity, const void* values, Index bytes, DType type, const Dims& shape);

}  // namespace slipstream::litert
