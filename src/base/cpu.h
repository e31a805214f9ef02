// What the processor and the operating system offer.
#pragma once

#include <optional>
#include <string_view>

#include "base/index.h"
#include "base/isas.h"

namespace slipstream {

#define SLIPSTREAM_ENUMERATOR(name, ...) name,
enum class Isa { SLIPSTREAM_ALL_ISAS(SLIPSTREAM_ENUMERATOR) };
#undef SLIPSTREAM_ENUMERATOR

#define SLIPSTREAM_VALUE(name, ...) Isa::name,
constexpr Isa kAllIsas[] = {SLIPSTREAM_ALL_ISAS(SLIPSTREAM_VALUE)};
#undef SLIPSTREAM_VALUE

std::string_view to_string(Isa isa);
std::optional<Isa> isa_named(std::string_view name);
// Asking for `amx` also asks the operating system to allow it.
bool cpu_supports(Isa isa);

// Whether the core is known to take 512-bit vectors in two halves, as Zen 4 does.
bool halves_wide_vectors();
// Whether the core is known to add floats beside multiplying them at full speed, as Zen 4 and 5 do.
bool has_spare_adders();
// Whether the core is known to convert between types in the pipes that multiply, as Intel's do.
bool converts_on_multipliers();
// AVX-512's permutations of bytes.
bool has_vbmi();

// Bytes of data cache that one core can count on.
struct CacheSizes {
  Index level1;
  Index level2;
};
CacheSizes cache_sizes();

// The cores that the calling thread, and those that it starts, may run on.
int cores_in_mask();
// The same, within the quota of the process's control group.
int allowed_cores();

}  // namespace slipstream
