#include "litert/backends.h"

#include <dirent.h>

#include <algorithm>
#include <functional>

#include "backends/cpu/cpu_backend.h"
#include "backends/nnapi/nnapi_backend.h"
#include "backends/opencl/opencl_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/scope_exit.h"
#include "kernels/table.h"

namespace slipstream::litert {
namespace {

struct Maker {
  std::string name;
  std::function<std::unique_ptr<Backend>()> make;
};

// The names of the shared libraries in a folder, in order.
std::vector<std::string> libraries_in(const std::string& folder, const Log& log) {
  std::vector<std::string> names;
  DIR* entries = opendir(folder.c_str());
  if (entries == nullptr) {
    log(Severity::warning, "The folder '", folder, "' of dynamic-backends-path cannot be read.");
    return names;
  }
  const ScopeExit close([entries] { closedir(entries); });
  while (const dirent* entry = readdir(entries)) {
    if (std::string_view(entry->d_name).ends_with(".so")) names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

// A library is loaded only when its back end is made.
std::vector<Maker> known_backends(const Options& options, const Log& log) {
  std::vector<Maker> makers = {
      {"CpuAcc",
       [&] {
         return make_cpu_backend({options.isa, options.half_weights, options.fast_math});
       }},
      {"CpuRef", make_reference_backend},
      {"GpuAcc", [&] { return make_opencl_backend(options, log); }},
  };
  const auto add_nnapi = [&](const std::string& name, const std::string& library) {
    makers.push_back(
        {name, [chosen = NnapiOptions{name, library, options.nnapi_device}] { return make_nnapi_backend(chosen); }});
  };
  add_nnapi("Nnapi", options.nnapi_library);
  if (options.backends_folder.empty()) return makers;
  for (const std::string& file : libraries_in(options.backends_folder, log)) {
    const size_t first = file.starts_with("lib") ? 3 : 0;
    add_nnapi(file.substr(first, file.rfind('.') - first), text(options.backends_folder, '/', file));
  }
  return makers;
}

Refusal why_unavailable(const Backend& backend) {
  const auto* external = dynamic_cast<const ExternalBackend*>(&backend);
  return external != nullptr ? external->unavailable() : std::nullopt;
}

}  // namespace

ChosenBackends::ChosenBackends(const Options& options, const Log& log)
    : isa_(to_string(kernels::best_table(options.isa).isa)) {
  const std::vector<Maker> makers = known_backends(options, log);
  std::string troubles;
  bool any_works = false;
  for (const std::string& name : options.backends) {
    const auto has_name = [&](const auto& backend) { return same_name(name, backend->name()); };
    if (std::any_of(owned_.begin(), owned_.end(), has_name)) continue;
    const auto maker =
        std::find_if(makers.begin(), makers.end(), [&](const Maker& known) { return same_name(name, known.name); });
    if (maker == makers.end()) {
      log(Severity::warning, "Requested unknown backend ", name, ", which is dropped.");
      continue;
    }
    // One that does not work stays in the list, so that the report says why it took nothing.
    backends_.listed.push_back(owned_.emplace_back(maker->make()).get());
    if (const Refusal trouble = why_unavailable(*owned_.back())) {
      troubles += text(' ', printable(maker->name), ": ", *trouble, '.');
      log(Severity::warning, "Backend ", maker->name, " takes no node: ", *trouble, '.');
    } else {
      any_works = true;
      log(Severity::info, "Added backend ", maker->name, '.');
    }
  }
  if (owned_.empty()) {
    std::string known;
    for (const Maker& maker : makers) known += text(known.empty() ? "" : ", ", printable(maker.name));
    fail("No known backend specified. Option 'backends' takes a list of ", known, '.');
  }
  require(any_works, "No listed backend is available.", troubles);
  backends_.evaluator = owned_.emplace_back(make_reference_backend()).get();
}

}  // namespace slipstream::litert
