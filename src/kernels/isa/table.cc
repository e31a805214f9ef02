#include "kernels/table.h"

namespace slipstream::kernels::SLIPSTREAM_ISA {
extern const Table table;
const Table table = {.isa = Isa::SLIPSTREAM_ISA, .lanes = 8};
}  // namespace slipstream::kernels::SLIPSTREAM_ISA
