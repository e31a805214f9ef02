#include "runtime/options.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "runtime/option_list.h"

namespace slipstream {
namespace {

using Text = std::string_view;

// The readers throw this, and `set_option` says what was allowed.
struct BadValue {};

char canonical(char letter) {
  if (letter == '_') return '-';
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool boolean(Text value) {
  for (const Text word : {"true", "1", "yes", "on"}) {
    if (same_name(value, word)) return true;
  }
  for (const Text word : {"false", "0", "no", "off"}) {
    if (same_name(value, word)) return false;
  }
  throw BadValue{};
}

int integer(Text value, int min, int max) {
  int number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size() || number < min || number > max) throw BadValue{};
  return number;
}

std::vector<std::string> list(Text value) {
  std::vector<std::string> items;
  for (const Text item : split_trimmed(value, ",")) items.emplace_back(item);
  return items;
}

std::optional<Severity> severity(Text value) {
  if (same_name(value, "off")) return std::nullopt;
  for (int level = 0; level <= static_cast<int>(Severity::fatal); ++level) {
    if (same_name(value, to_string(static_cast<Severity>(level)))) return static_cast<Severity>(level);
  }
  throw BadValue{};
}

std::optional<Isa> isa(Text value) {
  if (same_name(value, "auto")) return std::nullopt;
  for (const Isa candidate : kAllIsas) {
#if defined(__x86_64__)
    const bool is_native = candidate < Isa::neon;
#else
    const bool is_native = candidate <= Isa::emulated512 || candidate >= Isa::neon;
#endif
    if (is_native && same_name(value, to_string(candidate))) return candidate;
  }
  throw BadValue{};
}

std::optional<Rounding> rounding(Text value) {
  if (same_name(value, "auto")) return std::nullopt;
  if (same_name(value, "float")) return Rounding::float32;
  if (same_name(value, "fixed-point")) return Rounding::fixed_point;
  throw BadValue{};
}

GpuKernels gpu_kernels(Text value) {
  if (same_name(value, "auto")) return GpuKernels::automatic;
  if (same_name(value, "generic")) return GpuKernels::generic;
  if (same_name(value, "mobile")) return GpuKernels::mobile;
  if (same_name(value, "desktop")) return GpuKernels::desktop;
  throw BadValue{};
}

template <bool Options::*field>
void set_flag(Options& options, Text value) {
  options.*field = boolean(value);
}

template <std::string Options::*field>
void set_path(Options& options, Text value) {
  if (!value.empty()) options.*field = value;
}

void check_flag(Options&, Text value) { boolean(value); }
void check_nothing(Options&, Text) {}

struct Key {
  Text name;
  Text values;
  Text default_value;  // Empty for a key that has no effect here.
  Text meaning;        // Or why it has none.
  void (*set)(Options&, Text value);

  bool has_effect() const { return !default_value.empty(); }
};

#define SLIPSTREAM_LISTED(name, ...) ", " #name
constexpr const char* kIsaNames = "auto, portable" SLIPSTREAM_X86_ISAS(SLIPSTREAM_LISTED) " on x86-64; "
    "auto, portable" SLIPSTREAM_ARM_ISAS(SLIPSTREAM_LISTED) " on Arm64";
#undef SLIPSTREAM_LISTED

constexpr Text kFlag = "true or false";
constexpr Text kPath = "a path";

constexpr Key kKeys[] = {
    {"backends", "a list of CpuAcc, CpuRef, GpuAcc, Nnapi and names from dynamic-backends-path", "CpuAcc,CpuRef",
     "Each node goes to the first that accepts it, or else stays with the host. Unknown names are dropped with a "
     "warning.",
     [](Options& options, Text value) { options.backends = list(value); }},
    {"number-of-threads", "0 to 64", "the host's count", "CPU threads. 0 means the allowed cores, at most four.",
     [](Options& options, Text value) { options.threads = integer(value, 0, kMaxThreads); }},
    {"isa", kIsaNames, "auto", "The widest instruction set that kernels may use.",
     [](Options& options, Text value) { options.isa = isa(value); }},
    {"rounding", "auto, float or fixed-point", "auto",
     "How 8-bit results are rounded: in float as XNNPACK does, which is faster, or in fixed point as LiteRT's own "
     "kernels do. Auto is fixed-point under the tflite-runtime package, which runs those kernels, and float elsewhere.",
     [](Options& options, Text value) { options.rounding = rounding(value); }},
    {"reduce-fp32-to-fp16", kFlag, "false",
     "Allows CpuAcc to store float32 weights as float16, and GpuAcc its inner tensors too. Sums stay in float32.",
     set_flag<&Options::half_weights>},
    {"enable-fast-math", kFlag, "false",
     "Allows CpuAcc to run large float matrix products in 16-bit integers, with errors like those of float16.",
     set_flag<&Options::fast_math>},
    {"disable-tflite-runtime-fallback", kFlag, "false",
     "Fails, naming the nodes, if anything but control flow would be left to the host.",
     set_flag<&Options::require_full_delegation>},
    {"keep-tensors", "a list of tensor names, or of numbers in the main subgraph", "none",
     "Inner tensors that stay readable through the host after each invoke.",
     [](Options& options, Text value) { options.kept_tensors = list(value); }},
    {"gpu-device", "a device's number, or a part of its name or its vendor's", "the best GPU",
     "The OpenCL device that GpuAcc runs on.", [](Options& options, Text value) { options.gpu.device = value; }},
    {"gpu-library", kPath, "libOpenCL.so.1", "The OpenCL loader or driver that GpuAcc opens.",
     [](Options& options, Text value) { options.gpu.library = value; }},
    {"gpu-kernels", "auto, mobile, desktop or generic", "auto",
     "Which kernels GpuAcc prefers. Desktop ones use local memory. Generic ones are slower, but few need compiling.",
     [](Options& options, Text value) { options.gpu.kernels = gpu_kernels(value); }},
    {"gpu-tuning-level", "0 to 3", "0",
     "0 only reads the tuning file. 1 to 3 time ever more tiles and work groups for what it lacks, and write it.",
     [](Options& options, Text value) { options.gpu.tuning_level = integer(value, 0, 3); }},
    {"gpu-tuning-file", kPath, "none", "Keeps what tuning has found.",
     [](Options& options, Text value) { options.gpu.tuning_path = value; }},
    {"cached-network-filepath", kPath, "none", "A file of compiled programs, which GpuAcc then need not compile.",
     [](Options& options, Text value) { options.gpu.cache_path = value; }},
    {"save-cached-network", kFlag, "false", "Adds the programs that it lacks to that file.",
     [](Options& options, Text value) { options.gpu.saves_cache = boolean(value); }},
    {"gpu-kernel-profiling-enabled", kFlag, "false",
     "As profile, but GpuAcc's kernels are timed by the device. Printed profiles and traces then show those times.",
     [](Options& options, Text value) { options.gpu.kernel_profiling = boolean(value); }},
    {"gpu-enable-profiling", kFlag, "false", "The same.",
     [](Options& options, Text value) { options.gpu.profiling = boolean(value); }},
    {"nnapi-library", kPath, "libneuralnetworks.so", "The library that the Nnapi back end loads.",
     set_path<&Options::nnapi_library>},
    {"nnapi-device", "a device's name", "all but nnapi-reference", "The one NNAPI device to run on.",
     set_path<&Options::nnapi_device>},
    {"dynamic-backends-path", kPath, "none",
     "A folder of NNAPI libraries. Each can be listed as a back end: `libacme.so` as `acme`.",
     set_path<&Options::backends_folder>},
    {"logging-severity", "off, trace, debug, info, warning, error or fatal", "off",
     "The least severe messages to log. Info gives the reason for each node left to the host, debug every refusal.",
     [](Options& options, Text value) { options.log_threshold = severity(value); }},
    {"profile", kFlag, "false", "Times each step for the report, and prints nothing.", set_flag<&Options::profile>},
    {"enable-internal-profiling", kFlag, "false",
     "Prints each partition's steps to standard output when it is destroyed.", set_flag<&Options::print_profile>},
    {"internal-profiling-detail", "0, 1 or 2", "1", "2 prints the steps without timing them.",
     [](Options& options, Text value) { options.print_profile_times = integer(value, 0, 2) != 2; }},
    {"enable-external-profiling", kFlag, "false",
     "Writes a trace of every step, which Perfetto opens, when an interpreter is destroyed.",
     set_flag<&Options::trace>},
    {"timeline-profiling", kFlag, "false", "Writes the same trace.", set_flag<&Options::timeline>},
    {"outgoing-capture-file", kPath, "slipstream-trace.json",
     "Where the trace goes. An existing file is kept, and a number is added to the name.",
     set_path<&Options::trace_path>},
    {"debug-data", kFlag, "false", "Prints the range and first values of each step's results to standard output.",
     set_flag<&Options::debug_data>},
    {"serialize-to-dot", kPath, "none",
     "Writes each partition's steps for Graphviz after its first run. An existing file is kept, and a number is added "
     "to the name.",
     set_path<&Options::dot_path>},

    {"gpu-mlgo-tuning-file", kPath, "", "It holds heuristics for Arm's Compute Library.", check_nothing},
    {"infer-output-shape", kFlag, "", "Shapes are always inferred.", check_flag},
    {"allow-expanded-dims", kFlag, "", "The shapes stored for results are never relied on.", check_flag},
    {"memory-import", kFlag, "", "The host's inputs and outputs are always used in place.", check_flag},
    {"incoming-capture-file", kPath, "", "No profiler sends packets.", check_nothing},
    {"file-only-external-profiling", kFlag, "", "The trace only ever goes to a file.", check_flag},
    {"counter-capture-period", "a number of microseconds", "", "Steps are timed, not sampled.",
     [](Options&, Text value) { integer(value, 0, INT32_MAX); }},
    {"profiling-file-format", "binary", "", "The trace is always JSON.",
     [](Options&, Text value) {
       if (!same_name(value, "binary")) throw BadValue{};
     }},
    {"reduce-fp32-to-bf16", kFlag, "", "Arm NN has retired it too.", check_flag},
};

size_t edit_distance(Text a, Text b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (canonical(letter) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// The key that the name is a slip for, or whose last word it shares, as in `num-threads`.
const Key* likely_meant(Text name) {
  constexpr size_t kLongestSlip = 64;  // Comparing a longer name would only take time.
  if (name.size() > kLongestSlip) return nullptr;
  const Key* nearest = std::min_element(std::begin(kKeys), std::end(kKeys), [&](const Key& a, const Key& b) {
    return edit_distance(name, a.name) < edit_distance(name, b.name);
  });
  if (edit_distance(name, nearest->name) <= nearest->name.size() / 3) return nearest;
  const auto last_word = [](Text words) { return words.substr(words.find_last_of("-_") + 1); };
  for (const Key& key : kKeys) {
    if (same_name(last_word(name), last_word(key.name))) return &key;
  }
  return nullptr;
}

[[noreturn]] void fail_unknown(Text name) {
  std::string message = text("Unknown option '", printable(name), "'.");
  if (const Key* meant = likely_meant(name)) message += text(" Did you mean '", meant->name, "'?");
  message += " The options are";
  for (const Key& key : kKeys) {
    if (key.has_effect()) message += text(' ', key.name, ',');
  }
  fail(message, " and Arm NN's others.");
}

}  // namespace

bool same_name(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return canonical(x) == canonical(y); });
}

void set_option(Options& options, std::string_view key, std::string_view value) {
  const Key* found = std::find_if(std::begin(kKeys), std::end(kKeys),
                                  [&](const Key& candidate) { return same_name(trimmed(key), candidate.name); });
  if (found == std::end(kKeys)) fail_unknown(trimmed(key));
  try {
    found->set(options, trimmed(value));
  } catch (const BadValue&) {
    fail("Option '", found->name, "' cannot be '", printable(value), "'. It takes ", found->values, '.');
  }
  std::vector<Text>& noted = options.keys_without_effect;
  if (!found->has_effect() && std::find(noted.begin(), noted.end(), found->name) == noted.end()) {
    noted.push_back(found->name);
  }
}

void set_options(Options& options, std::string_view list) {
  for (const auto& [key, value] : parse_option_list(list)) set_option(options, key, value);
}

Options options_from_environment() {
  Options options;
  const char* list = std::getenv("SLIPSTREAM_OPTIONS");
  try {
    if (list != nullptr) set_options(options, list);
  } catch (const Error& error) {
    fail("In SLIPSTREAM_OPTIONS: ", error.what());
  }
  return options;
}

std::string options_help() {
  std::string effective = "| key | values | default | meaning |\n|---|---|---|---|\n";
  std::string others = "| key | values | why |\n|---|---|---|\n";
  for (const Key& key : kKeys) {
    if (key.has_effect()) {
      effective += text("| `", key.name, "` | ", key.values, " | ", key.default_value, " | ", key.meaning, " |\n");
    } else {
      others += text("| `", key.name, "` | ", key.values, " | ", key.meaning, " |\n");
    }
  }
  return text(effective, "\nThese keys of Arm NN's are accepted, and logged as having no effect:\n\n", others);
}

}  // namespace slipstream
