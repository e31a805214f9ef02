#include "base/error.h"
#include "kernels/table.h"

namespace slipstream::kernels {

// clang-format off
namespace portable { extern const Table table; }
namespace emulated512 { extern const Table table; }
namespace avx2 { extern const Table table; }
namespace avxvnni { extern const Table table; }
namespace avx512 { extern const Table table; }
namespace neon { extern const Table table; }
namespace neondot { extern const Table table; }
namespace i8mm { extern const Table table; }
// clang-format on

std::vector<const Table*> available_tables() {
  std::vector<const Table*> tables = {
#ifdef SLIPSTREAM_HAS_PORTABLE
      &portable::table,
#endif
#ifdef SLIPSTREAM_HAS_EMULATED512
      &emulated512::table,
#endif
#ifdef SLIPSTREAM_HAS_AVX2
      &avx2::table,
#endif
#ifdef SLIPSTREAM_HAS_AVXVNNI
      &avxvnni::table,
#endif
#ifdef SLIPSTREAM_HAS_AVX512
      &avx512::table,
#endif
#ifdef SLIPSTREAM_HAS_NEON
      &neon::table,
#endif
#ifdef SLIPSTREAM_HAS_NEONDOT
      &neondot::table,
#endif
#ifdef SLIPSTREAM_HAS_I8MM
      &i8mm::table,
#endif
  };
  std::erase_if(tables, [](const Table* table) { return !cpu_supports(table->isa); });
  return tables;
}

const Table& best_table(std::optional<Isa> cap) {
#ifdef SLIPSTREAM_HAS_NEON
  if (cap == Isa::portable) cap = Isa::neon;  // Every AArch64 core has it.
#endif
  const Table* best = nullptr;
  for (const Table* table : available_tables()) {
    const bool allowed = table->isa == Isa::emulated512 ? cap == table->isa : !cap || table->isa <= *cap;
    if (allowed) best = table;
  }
  require(best != nullptr, "this build has no kernels for the chosen instruction set");
  return *best;
}

}  // namespace slipstream::kernels
