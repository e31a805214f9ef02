#include <algorithm>

#include "base/error.h"
#include "kernels/table.h"

namespace slipstream::kernels {

// cmake/kernels.cmake defines SLIPSTREAM_BUILT_ISAS as SLIPSTREAM_BUILT(name) for each set.
#define SLIPSTREAM_BUILT(isa) \
  namespace isa {             \
  extern const Table table;   \
  }
SLIPSTREAM_BUILT_ISAS
#undef SLIPSTREAM_BUILT

namespace {

std::vector<const Table*> built_tables() {
#define SLIPSTREAM_BUILT(isa) &isa::table,  // NOLINT(bugprone-macro-parentheses)
  std::vector<const Table*> tables = {SLIPSTREAM_BUILT_ISAS};
#undef SLIPSTREAM_BUILT
  std::sort(tables.begin(), tables.end(), [](const Table* a, const Table* b) { return a->isa < b->isa; });
  return tables;
}

}  // namespace

std::vector<const Table*> available_tables() {
  std::vector<const Table*> tables = built_tables();
  std::erase_if(tables, [](const Table* table) { return !cpu_supports(table->isa); });
  return tables;
}

const Table& best_table(std::optional<Isa> cap) {
  if (cap == Isa::portable && cpu_supports(Isa::neon)) cap = Isa::neon;  // Every AArch64 core has it.
  const Table* best = nullptr;
  for (const Table* table : built_tables()) {
    const bool allowed = table->isa == Isa::emulated512 ? cap == table->isa : !cap || table->isa <= *cap;
    if (allowed && cpu_supports(table->isa)) best = table;
  }
  require(best != nullptr, "this build has no kernels for the chosen instruction set");
  return *best;
}

}  // namespace slipstream::kernels
