// Slipstream's C++ API: C++17, header only, and usable without exceptions. See docs/c-api.md.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "slipstream/slipstream.h"

namespace slipstream {
inline namespace v1 {

inline std::string version() { return slipstream_version(); }

enum class Severity { trace, debug, info, warning, error, fatal };

// What is left empty keeps its default. docs/options.md describes each.
struct Options {
  std::vector<std::string> backends;
  std::optional<int> number_of_threads;
  std::optional<std::string> isa;
  std::optional<bool> enable_fast_math;
  std::optional<bool> reduce_fp32_to_fp16;
  std::optional<bool> disable_tflite_runtime_fallback;
  std::optional<bool> profile;
  std::vector<std::string> keep_tensors;
  std::optional<Severity> logging_severity;
  std::function<void(Severity, const char* message)> log_callback;  // Must not throw.
  std::vector<std::pair<std::string, std::string>> others;          // Any key, as text. These are set last.
};

namespace detail {

inline std::string option_text(const std::string& value) { return value; }
inline std::string option_text(int value) { return std::to_string(value); }
inline std::string option_text(bool value) { return value ? "true" : "false"; }
inline std::string option_text(Severity value) {
  constexpr const char* kNames[] = {"trace", "debug", "info", "warning", "error", "fatal"};
  return kNames[static_cast<int>(value)];
}

template <class T>
bool set(SlipstreamOptions* target, const char* key, const std::optional<T>& value) {
  return !value || slipstream_options_set(target, key, option_text(*value).c_str());
}

inline bool set(SlipstreamOptions* target, const char* key, const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) list += value + ",";
  return values.empty() || slipstream_options_set(target, key, list.c_str());
}

inline bool set_all(SlipstreamOptions* target, const Options& options) {
  bool ok = set(target, "backends", options.backends) && set(target, "number-of-threads", options.number_of_threads) &&
            set(target, "isa", options.isa) && set(target, "enable-fast-math", options.enable_fast_math) &&
            set(target, "reduce-fp32-to-fp16", options.reduce_fp32_to_fp16) &&
            set(target, "disable-tflite-runtime-fallback", options.disable_tflite_runtime_fallback) &&
            set(target, "profile", options.profile) && set(target, "keep-tensors", options.keep_tensors) &&
            set(target, "logging-severity", options.logging_severity);
  for (const auto& [key, value] : options.others) ok = ok && slipstream_options_set(target, key.c_str(), value.c_str());
  if (!ok || !options.log_callback) return ok;

  using Callback = decltype(Options::log_callback);
  return slipstream_options_set_log_callback(
      target,
      [](void* callback, SlipstreamSeverity severity, const char* message) {
        (*static_cast<Callback*>(callback))(static_cast<Severity>(severity), message);
      },
      new Callback(options.log_callback), [](void* callback) { delete static_cast<Callback*>(callback); });
}

}  // namespace detail

// Owns a delegate, and should outlive the interpreters that use it. If creation failed, it is false and `error` says
// why.
template <class HostType>
class BasicDelegate {
 public:
  explicit operator bool() const { return delegate_ != nullptr; }
  const std::string& error() const { return error_; }

  HostType* get() const { return delegate_.get(); }
  HostType* release() { return delegate_.release(); }

  // What ran where and why, as JSON.
  std::string report() const {
    std::string json;
    for (size_t length = 4096; length >= json.size();) {
      json.assign(length + 1, '\0');
      length = slipstream_delegate_report(reinterpret_cast<const TfLiteDelegate*>(get()), json.data(), json.size());
    }
    json.resize(json.find('\0'));
    return json;
  }

 protected:
  BasicDelegate(const Options& options, HostType* (*create)(const SlipstreamOptions*), void (*destroy)(HostType*))
      : delegate_(nullptr, destroy) {
    const std::unique_ptr<SlipstreamOptions, void (*)(SlipstreamOptions*)> target(slipstream_options_create(),
                                                                                  slipstream_options_delete);
    if (target && detail::set_all(target.get(), options)) delegate_.reset(create(target.get()));
    if (!delegate_) error_ = slipstream_last_error();
  }

 private:
  std::unique_ptr<HostType, void (*)(HostType*)> delegate_;
  std::string error_;
};

class Delegate : public BasicDelegate<TfLiteDelegate> {
 public:
  explicit Delegate(const Options& options = {})
      : BasicDelegate(options, slipstream_delegate_create, slipstream_delegate_delete) {}
};

class OpaqueDelegate : public BasicDelegate<SlipstreamOpaqueDelegate> {
 public:
  explicit OpaqueDelegate(const Options& options = {})
      : BasicDelegate(options, slipstream_opaque_delegate_create, slipstream_opaque_delegate_delete) {}
};

}  // namespace v1
}  // namespace slipstream
