#include "litert/backends.h"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "kernels/table.h"

namespace slipstream::litert {
namespace {

// Hosts show no version. The tflite-runtime package, which ended at 2.14, gives XNNPACK no 8-bit operators.
Rounding rounding_for(const Options& options) {
  const auto is_that_package = [](dl_phdr_info* library, size_t, void*) -> int {
    return std::strstr(library->dlpi_name, "/tflite_runtime/") != nullptr;
  };
  if (options.rounding) return *options.rounding;
  return dl_iterate_phdr(is_that_package, nullptr) != 0 ? Rounding::fixed_point : Rounding::float32;
}

struct Maker {
  std::string_view name;
  std::unique_ptr<Backend> (*make)(const Options&);
};

constexpr Maker kMakers[] = {
    {"CpuAcc",
     [](const Options& options) {
       return make_cpu_backend({options.isa, options.half_weights, rounding_for(options)});
     }},
    {"CpuRef", [](const Options& options) { return make_reference_backend(rounding_for(options)); }},
};

}  // namespace

ChosenBackends::ChosenBackends(const Options& options, const Log& log)
    : isa_(to_string(kernels::best_table(options.isa).isa)) {
  for (const std::string& name : options.backends) {
    const auto has_name = [&](const auto& backend) { return same_name(name, backend->name()); };
    if (std::any_of(owned_.begin(), owned_.end(), has_name)) continue;
    const Maker* maker = std::find_if(std::begin(kMakers), std::end(kMakers),
                                      [&](const Maker& known) { return same_name(name, known.name); });
    if (maker == std::end(kMakers)) {
      log(Severity::warning, "Requested unknown backend ", name, ", which is dropped.");
      continue;
    }
    backends_.listed.push_back(owned_.emplace_back(maker->make(options)).get());
    log(Severity::info, "Added backend ", maker->name, '.');
  }
  if (owned_.empty()) {
    std::string known;
    for (const Maker& maker : kMakers) known += text(known.empty() ? "" : ", ", maker.name);
    fail("No known backend specified. Option 'backends' takes a list of ", known, '.');
  }
  backends_.evaluator = owned_.emplace_back(make_reference_backend()).get();
}

}  // namespace slipstream::litert
