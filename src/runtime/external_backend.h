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
};

// Thrown by a step of such a back end. The runtime plans again without it, and repeats the stage.
class RunFailure : public std::runtime_error {
 public:
  RunFailure(std::string backend, const char* cause) : std::runtime_error(cause), backend(std::move(backend)) {}

  std::string backend;
};

}  // namespace slipstream
