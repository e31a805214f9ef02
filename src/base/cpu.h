// What the processor and the operating system offer.
#pragma once

#include <optional>
#include <string_view>

#include "base/index.h"

namespace slipstream {

// Instruction sets with kernels of their own, from least to most preferred within an architecture.
// `emulated512` runs the logic of the `avx512` kernels on any processor, and exists only in test builds.
enum class Isa { portable, emulated512, avx2, avxvnni, avx512, neon, neondot, i8mm };

constexpr Isa kAllIsas[] = {Isa::portable, Isa::emulated512, Isa::avx2,    Isa::avxvnni,
                            Isa::avx512,   Isa::neon,        Isa::neondot, Isa::i8mm};

std::string_view to_string(Isa isa);
std::optional<Isa> isa_named(std::string_view name);
bool cpu_supports(Isa isa);

// Bytes of data cache that one core can count on.
struct CacheSizes {
  Index level1;
  Index level2;
};
CacheSizes cache_sizes();

// The cores that this process may use, after its affinity mask and its control group's quota.
int allowed_cores();

}  // namespace slipstream
