// Arm NN's types for delegate options, as far as applications commonly use them, over Slipstream's.
// See docs/migrating-from-arm-nn.md.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "slipstream/slipstream.hpp"

namespace armnn {

class Exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class InvalidArgumentException : public Exception {
 public:
  using Exception::Exception;
};

enum class Compute { Undefined, CpuRef, CpuAcc, GpuAcc };
enum class LogSeverity { Trace, Debug, Info, Warning, Error, Fatal };

class BackendId {
 public:
  BackendId(std::string name) : name_(std::move(name)) {}
  BackendId(const char* name) : name_(name) {}
  BackendId(Compute device) {
    constexpr const char* kNames[] = {"Unknown", "CpuRef", "CpuAcc", "GpuAcc"};
    name_ = kNames[static_cast<int>(device)];
  }

  const std::string& Get() const { return name_; }
  friend bool operator==(const BackendId& a, const BackendId& b) { return a.name_ == b.name_; }

 private:
  std::string name_;
};

// Options are global in Slipstream, so the back end's name is only a label.
class BackendOptions {
 public:
  struct BackendOption {
    template <class T>
    BackendOption(std::string option, const T& given) : name(std::move(option)) {
      if constexpr (std::is_arithmetic_v<T>) {
        value = std::to_string(given);
      } else {
        value = given;
      }
    }

    std::string name, value;
  };

  BackendOptions(const BackendId&, std::initializer_list<BackendOption> options) : options_(options) {}

  void AddOption(const BackendOption& option) { options_.push_back(option); }

  void AppendTo(slipstream::Options& target) const {
    constexpr std::pair<const char*, const char*> kKeys[] = {{"FastMathEnabled", "enable-fast-math"},
                                                             {"NumberOfThreads", "number-of-threads"},
                                                             {"TuningLevel", "gpu-tuning-level"},
                                                             {"TuningFile", "gpu-tuning-file"},
                                                             {"MLGOTuningFilePath", "gpu-mlgo-tuning-file"},
                                                             {"KernelProfilingEnabled", "gpu-kernel-profiling-enabled"},
                                                             {"SaveCachedNetwork", "save-cached-network"},
                                                             {"CachedNetworkFilePath", "cached-network-filepath"}};
    for (const BackendOption& option : options_) {
      std::string key = option.name;
      for (const auto& [theirs, ours] : kKeys) {
        if (option.name == theirs) key = ours;
      }
      target.others.emplace_back(key, option.value);
    }
  }

 private:
  std::vector<BackendOption> options_;
};

class OptimizerOptionsOpaque {
 public:
  void SetReduceFp32ToFp16(bool on) { Add("reduce-fp32-to-fp16", on); }
  void SetDebugEnabled(bool on) { Add("debug-data", on); }
  void SetImportEnabled(bool on) { Add("memory-import", on); }
  void SetExportEnabled(bool on) { Add("memory-import", on); }
  void SetAllowExpandedDims(bool on) { Add("allow-expanded-dims", on); }
  void AddModelOption(const BackendOptions& options) { groups_.push_back(options); }

  void AppendTo(slipstream::Options& target) const {
    for (const BackendOptions& group : groups_) group.AppendTo(target);
  }

 private:
  void Add(const char* key, bool on) { groups_.push_back({"CpuAcc", {{key, on}}}); }

  std::vector<BackendOptions> groups_;
};

}  // namespace armnn

namespace armnnDelegate {

class DelegateOptions {
 public:
  using Severity = std::optional<armnn::LogSeverity>;

  DelegateOptions() = default;
  DelegateOptions(const std::vector<armnn::BackendId>& backends,
                  const std::vector<armnn::BackendOptions>& backend_options = {}, Severity severity = {}) {
    SetBackends(backends);
    for (const armnn::BackendOptions& group : backend_options) AddBackendOption(group);
    if (severity) SetLoggingSeverity(*severity);
  }
  DelegateOptions(const std::vector<armnn::BackendId>& backends, const armnn::OptimizerOptionsOpaque& optimizer,
                  Severity severity = {})
      : DelegateOptions(backends, std::vector<armnn::BackendOptions>(), severity) {
    SetOptimizerOptions(optimizer);
  }
  DelegateOptions(armnn::Compute device, const std::vector<armnn::BackendOptions>& backend_options = {},
                  Severity severity = {})
      : DelegateOptions(std::vector<armnn::BackendId>(1, device), backend_options, severity) {}
  DelegateOptions(armnn::Compute device, const armnn::OptimizerOptionsOpaque& optimizer, Severity severity = {})
      : DelegateOptions(std::vector<armnn::BackendId>(1, device), optimizer, severity) {}
  // The keys are checked when a delegate is created, which throws instead of calling back.
  DelegateOptions(const char* const* keys, const char* const* values, std::size_t count, void (*)(const char*)) {
    for (std::size_t i = 0; i < count; ++i) options_.others.emplace_back(keys[i], values[i]);
  }

  std::vector<armnn::BackendId> GetBackends() const { return {options_.backends.begin(), options_.backends.end()}; }
  void SetBackends(const std::vector<armnn::BackendId>& backends) {
    options_.backends.clear();
    for (const armnn::BackendId& backend : backends) options_.backends.push_back(backend.Get());
  }

  void AddBackendOption(const armnn::BackendOptions& options) { options.AppendTo(options_); }
  void SetOptimizerOptions(const armnn::OptimizerOptionsOpaque& options) { options.AppendTo(options_); }
  void SetLoggingSeverity(armnn::LogSeverity severity) {
    options_.logging_severity = static_cast<slipstream::Severity>(severity);
  }
  void SetLoggingSeverity(const std::string& severity) { options_.others.emplace_back("logging-severity", severity); }
  void SetSerializeToDot(const std::string& path) { options_.others.emplace_back("serialize-to-dot", path); }
  void SetDynamicBackendsPath(const std::string& path) { options_.others.emplace_back("dynamic-backends-path", path); }
  void SetGpuProfilingState(bool on) { options_.others.emplace_back("gpu-enable-profiling", on ? "1" : "0"); }
  void DisableTfLiteRuntimeFallback(bool disable) { options_.disable_tflite_runtime_fallback = disable; }

  // For what Arm NN has no setter for.
  slipstream::Options& Slipstream() { return options_; }

 private:
  slipstream::Options options_;
};

}  // namespace armnnDelegate
