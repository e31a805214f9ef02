// Back ends that rest on someone else's library, which may be missing or may fail at any time.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "runtime/backend.h"

namespace slipstream {

class ExternalBackend : public Backend {
 public:
  // Why it refuses every node; nothing if it works.
  virtual Refusal unavailable() const = 0;

  // Why a specialised share should go to the next back end, although this one could run it. Asked only of a share that
  // is not the whole of the host's graph, and that the later back ends can take.
  virtual Refusal declines_island(const Graph& /*share*/) const { return std::nullopt; }
};

// As a step's `run`, this makes a profile take the seconds that it returns in place of the host's clock.
struct DeviceTimedRun {
  std::function<double(const Frame&)> run;

  void operator()(const Frame& frame) const { run(frame); }
};

// Thrown by a step of such a back end. The runtime plans again without it, and repeats the stage.
class RunFailure : public std::runtime_error {
 public:
  RunFailure(std::string backend, const char* cause) : std::runtime_error(cause), backend(std::move(backend)) {}

  std::string backend;
};

}  // namespace slipstream
