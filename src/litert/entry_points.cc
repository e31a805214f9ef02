// The library's exported functions.
#include <algorithm>
#include <cstring>

#include "litert/handles.h"

using namespace slipstream;

#pragma GCC visibility push(default)
extern "C" {

abi::Delegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values, size_t count,
                                             void (*report_error)(const char*)) {
  try {
    Options options = options_from_environment();
    // Python passes the count as an int, which leaves the upper half undefined.
    for (uint32_t i = 0; i < static_cast<uint32_t>(count); ++i) set_option(options, keys[i], values[i]);
    return litert::create_classic(std::move(options), nullptr);
  } catch (const std::exception& error) {
    if (report_error != nullptr) report_error(error.what());
    return nullptr;
  }
}

void tflite_plugin_destroy_delegate(abi::Delegate* delegate) { litert::destroy(delegate); }

size_t slipstream_delegate_report(const abi::Delegate* handle, char* buffer, size_t size) {
  try {
    const litert::Delegate* delegate = litert::delegate_behind(handle);
    const std::string json = delegate != nullptr ? to_json(delegate->report()) : "";
    if (size > 0) buffer[json.copy(buffer, size - 1)] = '\0';
    return json.size();
  } catch (const std::exception&) {
    return 0;
  }
}
}
#pragma GCC visibility pop
