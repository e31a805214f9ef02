// The fuzz targets. Each takes any bytes, and returns whether the product accepted what they describe. A finding is a
// crash, a sanitizer's report, a hang or an exception.
#pragma once

#include <stdexcept>
#include <string_view>

#include "base/error.h"
#include "fuzz/choices.h"

namespace slipstream::fuzz {

bool fuzz_options(Input input);
bool fuzz_settings(Input input);
bool fuzz_custom_options(Input input);
bool fuzz_graphs(Input input);
bool fuzz_cache_files(Input input);
bool fuzz_nnapi(Input input);

struct Target {
  std::string_view name;
  bool (*run)(Input);
  double least_accepted;  // The share of random inputs that must get past every check, or the target tests little.
};

inline constexpr Target kTargets[] = {
    {"options", fuzz_options, 0.005},
    {"settings", fuzz_settings, 0.1},
    {"custom_options", fuzz_custom_options, 0.2},
    {"cache_files", fuzz_cache_files, 0.1},
    {"nnapi", fuzz_nnapi, 0.05},
    {"graphs", fuzz_graphs, 0.6},
};

// Throws what no handler of an Error catches.
template <class... Parts>
void verify(bool condition, const Parts&... parts) {
  if (!condition) throw std::logic_error(text(parts...));
}

}  // namespace slipstream::fuzz
