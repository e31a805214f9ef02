// The user's choices. One table parses them and gives the help text and docs/options.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/cpu.h"
#include "base/log.h"
#include "graph/rounding.h"

namespace slipstream {

constexpr int kMaxThreads = 64;

enum class GpuKernels { automatic, generic, mobile, desktop };

struct GpuOptions {
  std::string library;  // Empty for the system's loader.
  std::string device;
  GpuKernels kernels = GpuKernels::automatic;
  int tuning_level = 0;
  std::string tuning_path;
  std::string cache_path;
  bool saves_cache = false;
  bool profiling = false, kernel_profiling = false;  // Either of the two asks for the device's timers.
};

struct Options {
  std::vector<std::string> backends = {"CpuAcc", "CpuRef"};  // As typed; the front end knows which exist.
  std::optional<int> threads;                                // 0 stands for automatic, nothing for the host's count.
  std::optional<Isa> isa;
  std::optional<Rounding> rounding;  // Nothing for that of the host.
  bool half_weights = false;
  bool fast_math = false;
  bool require_full_delegation = false;
  std::vector<std::string> kept_tensors;

  GpuOptions gpu;

  std::string nnapi_library = "libneuralnetworks.so";
  std::string nnapi_device;
  std::string backends_folder;

  std::optional<Severity> log_threshold;
  bool profile = false;
  bool print_profile = false;
  bool print_profile_times = true;
  bool trace = false;
  bool timeline = false;  // Either of the two asks for the trace.
  std::string trace_path = "slipstream-trace.json";
  bool debug_data = false;
  std::string dot_path;

  std::vector<std::string_view> keys_without_effect;  // Given and valid, but meaningless here.
};

// Throws an Error that names the key and what is allowed.
void set_option(Options& options, std::string_view key, std::string_view value);

// Sets several: `key=value`, separated by commas or semicolons, or a flat JSON object. An item without `=` continues
// the list before it, as in `backends=CpuAcc,CpuRef`.
void set_options(Options& options, std::string_view list);

// The defaults, as SLIPSTREAM_OPTIONS changes them.
Options options_from_environment();

// Every key with its values, its default and its meaning, as Markdown tables.
std::string options_help();

// Whether two names differ only in case, or in underscores for dashes.
bool same_name(std::string_view a, std::string_view b);

}  // namespace slipstream
