#include "litert/backends.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "kernels/table.h"

namespace slipstream::litert {
namespace {

struct Maker {
  std::string_view name;
  std::unique_ptr<Backend> (*make)(const Options&);
};

constexpr Maker kMakers[] = {
    {"CpuAcc",
     [](const Options& options) {
       return make_cpu_backend({options.isa, options.half_weights});
     }},
    {"CpuRef", [](const Options&) { return make_reference_backend(); }},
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
