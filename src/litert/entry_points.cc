// What the library exports: LiteRT's two plug-in interfaces, and the C API. No exception leaves these.
#include <cstdio>
#include <memory>
#include <utility>

#include "abi/litert_opaque.h"
#include "backends/cpu/peaks.h"
#include "base/float_mode.h"
#include "litert/handles.h"
#include "litert/host.h"
#include "litert/settings.h"
#include "runtime/json.h"
#include "slipstream/slipstream.h"

struct SlipstreamOptions {
  slipstream::Options options;
  slipstream::Log::Sink sink;
};

namespace slipstream::litert {
namespace {

thread_local char last_error[2048];

// Gives null, or zero, after a failure.
template <class Work>
auto recording_errors(const Work& work) noexcept -> decltype(work()) {
  const PlainFloatMode mode;
  try {
    return work();
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s", cause_of(error));
    return {};
  }
}

// For hosts that have no way to ask why creation failed.
abi::Delegate* explained(abi::Delegate* created, void (*report_error)(const char*)) {
  if (created == nullptr && report_error != nullptr) report_error(last_error);
  if (created == nullptr && report_error == nullptr) std::fprintf(stderr, "Slipstream: %s\n", last_error);
  return created;
}

template <class Make>
size_t write_text(char* buffer, size_t size, const Make& make) {
  if (size > 0) buffer[0] = '\0';
  return recording_errors([&] {
    const std::string whole = make();
    if (size > 0) buffer[whole.copy(buffer, size - 1)] = '\0';
    return whole.size();
  });
}

TfLiteDelegate* create_with(abi::Delegate* (*create)(Options, Log::Sink), const SlipstreamOptions* given) {
  return reinterpret_cast<TfLiteDelegate*>(recording_errors(
      [&] { return given != nullptr ? create(given->options, given->sink) : create(options_from_environment(), {}); }));
}

abi::Delegate* create_from_settings(const void* settings) {
  return recording_errors([&] {
    Options options = options_from_environment();
    apply_settings(options, settings);
    return create_opaque(std::move(options), {});
  });
}

abi::Delegate* create_from_pairs(const char* const* keys, const char* const* values, size_t count) {
  return recording_errors([&] {
    Options options = options_from_environment();
    require(count == 0 || (keys != nullptr && values != nullptr), "The options' keys or values are null.");
    for (size_t i = 0; i < count; ++i) set_option(options, or_empty(keys[i]), or_empty(values[i]));
    return create_classic(std::move(options), {});
  });
}

constexpr abi::DelegatePlugin kPlugin = {
    [](const void* settings) { return explained(create_from_settings(settings), nullptr); }, destroy,
    [](abi::Delegate*) { return 0; }};

}  // namespace

extern "C" {

SLIPSTREAM_API extern const abi::StableDelegate TFL_TheStableDelegate;
const abi::StableDelegate TFL_TheStableDelegate = {"1.0.0", "slipstream_delegate", SLIPSTREAM_VERSION, &kPlugin};

SLIPSTREAM_API abi::Delegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                                            size_t count, void (*report_error)(const char*)) {
  // Python passes the count as an int, which leaves the upper half undefined.
  return explained(create_from_pairs(keys, values, static_cast<uint32_t>(count)), report_error);
}

SLIPSTREAM_API void tflite_plugin_destroy_delegate(abi::Delegate* delegate) { destroy(delegate); }

}  // extern "C"
}  // namespace slipstream::litert

using namespace slipstream;
using namespace slipstream::litert;

const char* slipstream_version() { return SLIPSTREAM_VERSION; }

const char* slipstream_last_error() { return last_error; }

SlipstreamOptions* slipstream_options_create() {
  return recording_errors([] { return new SlipstreamOptions{options_from_environment(), {}}; });
}

void slipstream_options_delete(SlipstreamOptions* options) { delete options; }

bool slipstream_options_set(SlipstreamOptions* options, const char* key, const char* value) {
  return recording_errors([&] {
    require(options != nullptr, "The options are null.");
    set_option(options->options, or_empty(key), or_empty(value));
    return true;
  });
}

bool slipstream_options_set_log_callback(SlipstreamOptions* options, SlipstreamLogCallback callback, void* user_data,
                                         void (*release)(void* user_data)) {
  static_assert(static_cast<int>(Severity::fatal) == kSlipstreamFatal);
  return recording_errors([&] {
    const std::shared_ptr<void> owner(user_data, [release](void* data) {
      if (release != nullptr) release(data);
    });
    require(options != nullptr && callback != nullptr, "The options or the callback are null.");
    options->sink = [callback, owner](Severity severity, const std::string& message) {
      callback(owner.get(), static_cast<SlipstreamSeverity>(severity), message.c_str());
    };
    return true;
  });
}

size_t slipstream_options_help(char* buffer, size_t size) { return write_text(buffer, size, options_help); }

TfLiteDelegate* slipstream_delegate_create(const SlipstreamOptions* options) {
  return create_with(create_classic, options);
}

void slipstream_delegate_delete(TfLiteDelegate* delegate) { destroy(reinterpret_cast<abi::Delegate*>(delegate)); }

size_t slipstream_delegate_report(const TfLiteDelegate* delegate, char* buffer, size_t size) {
  return write_text(buffer, size, [&] {
    const auto ours = delegate_behind(reinterpret_cast<const abi::Delegate*>(delegate));
    require(ours != nullptr, "This is not a Slipstream delegate.");
    return to_json(ours->report());
  });
}

SlipstreamOpaqueDelegate* slipstream_opaque_delegate_create(const SlipstreamOptions* options) {
  return create_with(create_opaque, options);
}

SlipstreamOpaqueDelegate* slipstream_opaque_delegate_create_from_settings(const void* settings) {
  return reinterpret_cast<SlipstreamOpaqueDelegate*>(create_from_settings(settings));
}

void slipstream_opaque_delegate_delete(SlipstreamOpaqueDelegate* delegate) { slipstream_delegate_delete(delegate); }

int slipstream_opaque_delegate_errno(SlipstreamOpaqueDelegate* delegate) {
  return kPlugin.get_errno(reinterpret_cast<abi::Delegate*>(delegate));
}

const SlipstreamPlugin* slipstream_opaque_delegate_plugin() {
  return reinterpret_cast<const SlipstreamPlugin*>(&kPlugin);
}

size_t slipstream_machine_peaks(const char* isa, char* buffer, size_t size) {
  return write_text(buffer, size, [&] {
    Options options;
    if (isa != nullptr) set_option(options, "isa", isa);
    const kernels::Table& table = kernels::best_table(options.isa);
    const cpu::Peaks peaks = cpu::measure_peaks(table);
    const auto rate = [](double per_second) { return std::to_string(static_cast<Index>(per_second)); };
    return json_object({{"isa", json_string(to_string(table.isa))},
                        {"macs_per_second", json_object({{"f32", rate(peaks.f32_macs)},
                                                         {"int8", rate(peaks.int8_macs)},
                                                         {"int16", rate(peaks.int16_macs)}})},
                        {"bytes_per_second", rate(peaks.bytes)}});
  });
}
