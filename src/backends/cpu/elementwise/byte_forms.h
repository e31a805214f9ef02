// Expressions that make bytes and keep their floats in registers: a sum, product, difference, its square or a PReLU,
// and several in a row that each take in one more input, as quantised normalisations do. Also minima and maxima that
// need no floats at all.
#pragma once

#include "backends/cpu/elementwise/expression.h"

namespace slipstream::cpu {

bool has_byte_form(const Expression& expression);

// As Expression::run, if the streams suit the form. Returns whether they do.
bool run_on_bytes(const Expression& expression, const Stream* streams, Index rows, Index columns, std::byte* out,
                  Index out_step, float* scratch);

}  // namespace slipstream::cpu
