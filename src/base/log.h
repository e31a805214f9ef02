#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace slipstream {

enum class Severity { trace, debug, info, warning, error, fatal };

std::string_view to_string(Severity severity);

// One delegate's messages. Without a threshold it is silent; without a sink it writes to standard error.
class Log {
 public:
  using Sink = std::function<void(Severity, const std::string&)>;

  Log() = default;
  Log(std::optional<Severity> threshold, Sink sink) : threshold_(threshold), sink_(std::move(sink)) {}

  bool wants(Severity severity) const { return threshold_ && severity >= *threshold_; }

  template <class... Parts>
  void operator()(Severity severity, const Parts&... parts) const {
    if (wants(severity)) write(severity, text(parts...));
  }

 private:
  void write(Severity severity, const std::string& message) const;

  std::optional<Severity> threshold_;
  Sink sink_;
};

// Spells out control characters, so that a name from a model cannot steer a terminal or forge a line.
std::string printable(std::string_view raw);

}  // namespace slipstream
