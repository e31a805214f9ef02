// The integer forms of the recurrent operators.
#pragma once

#include "backends/reference/kernel.h"

namespace slipstream::reference {

void run_integer(const ops::Lstm& op, const Operands& o);
void run_integer(const ops::BasicLstm& op, const Operands& o);
void run_integer(const ops::Svdf& op, const Operands& o);

}  // namespace slipstream::reference
