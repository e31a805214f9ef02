#include "base/log.h"

#include <cstdio>

namespace slipstream {

std::string_view to_string(Severity severity) {
  constexpr std::string_view kNames[] = {"trace", "debug", "info", "warning", "error", "fatal"};
  return kNames[static_cast<int>(severity)];
}

void Log::write(Severity severity, const std::string& message) const {
  if (sink_) {
    const std::string line = printable(message);
    try {
      sink_(severity, line);
    } catch (...) {
      return;  // The user's own exception cannot travel through the host, and a lost message is no reason to fail.
    }
  } else {
    std::fputs(text("Slipstream ", severity, ": ", printable(message), '\n').c_str(), stderr);
  }
}

std::string printable(std::string_view raw) {
  std::string out;
  unsigned char previous = 0;
  for (const unsigned char byte : raw) {
    const bool second_control_set = previous == 0xC2 && byte >= 0x80 && byte < 0xA0;  // U+0080 to U+009F
    if (second_control_set) out.pop_back();
    if (byte < 0x20 || byte == 0x7F || second_control_set) {
      char escape[8];
      std::snprintf(escape, sizeof escape, "\\x%02x", byte);
      out += escape;
    } else {
      out += static_cast<char>(byte);
    }
    previous = byte;
  }
  return out;
}

}  // namespace slipstream
