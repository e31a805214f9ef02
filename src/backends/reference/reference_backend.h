#pragma once

#include <memory>

#include "runtime/backend.h"

namespace slipstream {

// CpuRef: every operator, written to be obviously right. It is the oracle for the other back ends, and the runtime
// folds constants with it, so its `compile` also takes nodes whose inputs are all constant. One step per node.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace slipstream
