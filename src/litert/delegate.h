#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "litert/backends.h"
#include "litert/host.h"
#include "litert/session.h"
#include "runtime/options.h"
#include "runtime/report.h"

namespace slipstream::litert {

// What is behind a host's delegate object. It may serve any number of interpreters, on any threads, and lives until
// the last of them has gone.
class Delegate {
 public:
  // `interface` is "classic" or "opaque". Throws an Error for options that cannot be met.
  Delegate(Options options, Log::Sink sink, std::string_view interface);

  const Options& options() const { return options_; }
  const Log& log() const { return log_; }

  // The session of the interpreter at this address, or of a dead one that had the same address, or else a new one.
  std::shared_ptr<Session> session_for(const void* interpreter, Host& host);
  void forget(const std::shared_ptr<Session>& session);

  // Of the most recent interpreter that is still alive.
  Report report() const;

 private:
  int threads(std::optional<int> host_threads) const;

  Options options_;
  Log log_;
  ChosenBackends backends_;
  std::string_view interface_;
  std::vector<std::shared_ptr<Session>> sessions_;  // The oldest first. Under the ProcessLock.
};

}  // namespace slipstream::litert
