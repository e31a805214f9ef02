// The back ends that exist.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/engine.h"
#include "runtime/options.h"

namespace slipstream::litert {

// Those that the options name.
class ChosenBackends {
 public:
  // Throws if none of the names is known.
  ChosenBackends(const Options& options, const Log& log);

  const Backends& get() const { return backends_; }
  std::string_view isa() const { return isa_; }  // That CpuAcc uses.

 private:
  std::vector<std::unique_ptr<Backend>> owned_;
  Backends backends_;
  std::string_view isa_;
};

}  // namespace slipstream::litert
